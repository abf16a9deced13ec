"""Stores tokens, lets new streamers join, and feeds inventory's own keyring from the database.

Who may call what is decided in `headend.access`.

Invariants:

- Only a token's hash is stored or published.
- A revoked token keeps its row, so it can never be added again.
- A revocation holds on the replica that stored it before the call is answered, and on the others at their next poll.
"""
