"""Decides who a caller is, what it may call, how much, and what it may see.

`keyring` turns a token into one of `callers`, and `token_feed` keeps the keyring up to date. `rules` lists the roles
that may use each RPC and route. `throttle` bounds what a caller may ask, `redaction` removes secrets from answers, and
`viewer_answers` lists what a viewer gets of one. `headend.serving` and `headend.web` apply them to every request.
`oidc` turns the token of a sign-in provider into a caller.

Invariants:

- A call that has no rule is denied, even to an admin.
- Tokens are known only by their hashes, and checking one needs no I/O.
- A process that may not know all tokens answers an unknown one with UNAVAILABLE, never UNAUTHENTICATED.
- A process that has long been cut off from revocations accepts only streamers' tokens and its own admin token.
"""
