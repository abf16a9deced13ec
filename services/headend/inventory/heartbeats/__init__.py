"""Takes streamers' reports and decides who is online.

`reports` answers a plain heartbeat from memory (`cached_streamer`), and stores a report that may be significant
(`status`) before it answers, with others in one transaction (`batches`).

A periodic sweep stores the heartbeats, finds the overdue streamers (`heartbeat_store`) and asks `liveness` whose
connection changes. `duplicate_detection` tells a restart from a second process under one name.

Invariants:

- A plain heartbeat takes no revision, publishes no record and waits for no write.
- Reports are stored in the order in which they are found significant.
- Silence counts only while inventory could have received a report and acted on it.
- `liveness`, `status` and `duplicate_detection` do no I/O and read no clock.
"""
