"""Defines the product's terms as plain values: streams, streamers, roles, assignments and demands.

`stream`, `streamer`, `layout` and `cluster` hold the values, and `roles` is the table of what each role means.
`validation` checks a value, using `names`, `urls` and the limits in `bounds`, and returns it in its normal form.

Values are immutable. Nothing here does I/O or knows protobuf, so every other package may import it. The cluster file
and the API share the same checks, and no error message repeats a source, a token or a key.
"""
