"""Publishes inventory's committed writes to the event log. `relay` describes how a new leader resumes.

Invariants:

- Writes are published in revision order, each once, and every append ends with a checkpoint.
- A topic that belongs to another cluster is never written to.
"""
