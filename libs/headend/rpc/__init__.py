"""Holds what gRPC clients and servers share: channels, TLS, the text of tokens, and refusals.

A client opens a `channel.Target` with `channel.open_channel`. A service calls others through `upstream`. A handler
refuses a call by raising `refusal.RefusalError`. The server itself is in `headend.serving`.

Invariants:

- `channel.Target`, `channel.Tls`, `channel.open_channel` and `access` are released names, and stay.
- A token's text appears in no error and no `repr`.
"""
