"""Turns settings and layout into each streamer's config. It keeps nothing durable.

`feed` and `service` are the shell. The rest is the pure core.
"""
