"""Decides what the agent runs and reports, from the desired streams, the observations and the time.

`reconciler.Reconciler.plan` gives each stream to a state machine of its own: `ingest` chooses among an ingest's
sources, and `pull` follows the ingest for a recorder, a backup or an edge. Their results are merged into one `Plan`.
`losses` says what is lost of a stream that has video, by the table in `codecs`.
The other modules hold the rules for access, URLs, measurements and deletion.

Invariants:

- Nothing here reads a clock, a file or a socket. Time is an argument.
- Streams share no state, so one stream's failure cannot change the plan for another.
- A recorder keeps a working pull from the old ingest until it records from the new one, or the overlap times out.
- Decisions use an error's presence, kind and time, never its text.
"""
