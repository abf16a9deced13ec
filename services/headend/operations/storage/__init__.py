"""Keeps operations, responses, webhooks and locators in SQL. Callers pass and get the frozen records of `records`.

`operation_store` locks an operation's row, checks the lease and applies a `Change`. In the same transaction `outbox`
stores its responses and queues them for delivery. `queries`, `webhooks` and `locators` are functions that take a
connection, so the caller decides what shares a transaction.

Invariants: a change of state and its responses are stored together or not at all. A state changes only as
`protocol.NEXT` allows. A request's data, which can hold a password, is erased when its operation ends. No row leaves
this package, and it knows nothing of handlers.
"""
