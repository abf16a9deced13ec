"""Publishes inventory's committed writes to the event log. `relay` describes how a new leader resumes.

`rows` reads the outbox in pages. `backlog` compacts it while the event log is down, and says when it is full.

Invariants:

- Writes are published in revision order, each once, and every append ends with a checkpoint.
- A topic that belongs to another cluster is never written to.
"""
