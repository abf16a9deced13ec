"""Turns settings and layouts into each streamer's config, and says where streams can be watched.

The renderer stores nothing. It rebuilds its state from the two topics, in this order:

- `step_reader` reads the topics, and `pairing` matches each layout with the settings for which it was planned.
- `fleet` applies each pair to `records` and `layouts`, and finds the streams that changed.
- `entries` renders a stream's entries, from the serialized `fields`. That happens only for the streamers whose config
  this replica has been asked for: for all of a streamer's streams at the first call, and then in each step's `edits`.
- `config` keeps each streamer's entries, a version, and a short history of changes.
- `service` sends each watcher the difference from its version, or a snapshot, and answers through `locating`.

`step_reader`, `watches` and `service` do I/O or read the clock. The rest is pure. These always hold:

- A layout is never rendered before its settings, and a step is seen whole or not at all.
- Within one cluster, the revision that is served never goes back.
- Equal input gives equal configs, versions and keys on every replica, whenever a config is first asked for.
- An unreadable record leaves the last readable one in force, and never causes a deletion.
"""
