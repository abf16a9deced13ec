"""Runs the process behind `headend up` and `headend serve`.

`process` checks the security flags, builds the services (`assembly`), connects them to each other (`upstreams`), opens
the gRPC port and the web port (`web_port`), and runs until a signal. `memory` keeps it small. Importing it loads gRPC.

Invariants:

- The security flags are checked before any port or file is opened.
- An error that leaves a service's `run` ends the process.
- After a signal, calls in flight may finish, and the process ends within 30 s.
"""
