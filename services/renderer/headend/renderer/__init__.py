"""Turns settings and layout into each streamer's config. It keeps nothing durable.

`pairing`, `facts`, `entries`, `config`, `fleet` and `responses` are the pure core; `feed` and `service` are the shell.
"""
