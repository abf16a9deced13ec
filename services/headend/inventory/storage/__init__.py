"""Keeps inventory's state in SQLite or PostgreSQL.

`store` runs a transaction: it locks the one cluster row, does the work, and adds the records that the work produced to
the outbox. `streams` and `streamers` are the two repositories, over `tables`. `restores` detects a restored backup.
`edit_log` keeps the earlier values of settings, and `former_names` says when a renamed stream's old name is free.
`stream_drafts` checks a stream before the lock is taken, and `comparing` finds those that an apply leaves unchanged.

Invariants:

- A transaction takes a revision only if it has records to publish.
- After a restore no archive is deleted until an operator approves.
- A change to `tables` comes with a step in `migrations`.
"""
