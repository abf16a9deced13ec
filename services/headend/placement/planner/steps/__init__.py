"""Holds the steps of one run, which change the layout.

`review` comes first and `changes` last. Between them, `order` runs the most urgent step that has work until none has:
`excess` for stream limits, `placing` and `matching` for open demands, `preemption` for ingests that ask for room,
`relief` for network and CPU limits, and `draining` within the `move_limit`.

Ingests are placed before any other role. Relief and draining move a role only when it has a place, so they never stop a
stream. Every role that ends is given its cause at that moment.
"""
