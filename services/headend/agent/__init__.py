"""Makes one machine a streamer: runs MediaMTX and ffmpeg as its config says, and reports what they do.

The agent is a list of components (`component`), which `service` connects and starts. `loop` makes a pass once a second,
sooner when something changes, and less often on a calm machine with many streams:

1. Each component adds what it sees to the `Observations`.
2. The `reconcile` package turns the desired streams and those observations into a `Plan`.
3. Each component applies its part of the plan.
4. The streams' statuses go into the next report to inventory.

`control` talks to the control plane, `mediamtx` runs MediaMTX, `remux` runs ffmpeg, and `archive` looks after the
recordings. `replication` copies them from other machines, and `video` sees whether frames arrive and reach the disk.
`snapshots` makes pictures, and tests sources. `switch` turns between a stream's ingest and its standby.

To add a part, write a `Component` in a file of its own and list it in `service`. What it sees is a field of
`Observations`, what it must run is a field of `Plan`, and the decision between them belongs in `reconcile`.

Invariants:

- Streams keep running without the control plane, and a restarted agent starts from its saved config.
- The agent reports nothing until MediaMTX runs, and reports a config as applied only once MediaMTX has it.
- An agent whose name another agent holds runs and deletes nothing.
- No source's password appears in a log, a report or a command line.
- An unexpected error in a background task ends the agent, and no child process outlives it.
"""
