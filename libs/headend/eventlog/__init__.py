"""Carries ordered, compacted topics between the services, on Kafka or in one SQLite file.

`log` is the interface, which `kafka` and `sqlite` implement. A writer wins an election, fences all earlier writers, and
appends. A reader replays the topic from its start, then follows it. `handoff` passes an append to the readers in the
writer's process from memory. `headend.events` gives the records meaning.

Invariants:

- A topic has one order and one writer at a time. A fenced writer can append nothing.
- An append is atomic and durable, and a read that begins after it sees it.
- A reader that may have missed records gets a `LogError`, never a silent gap.
"""
