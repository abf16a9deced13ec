"""Answers `GetCapacity`, and the same questions about a cluster file.

`calls` copies the planner's inputs under its lock. `asking` checks the question, and runs `worker` as a process at low
priority, in which `answer` puts it to `planner.capacity`.

An answer takes many runs of the planner. On a thread they would take the interpreter's lock from a failover, and could
not be stopped. A process competes only for the processor, and is killed when its time is up or its caller leaves.
"""
