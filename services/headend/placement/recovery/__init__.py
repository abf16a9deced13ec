"""Keeps a lost or unreadable record from moving a stream or deleting an archive.

If a layout is lost, `adoption` rebuilds it from what the streamers report running. If inventory's record of a stream or
a streamer cannot be read and no earlier one is known, `quarantine` hides that from the planner until it can be read.

Invariants:

- An unreadable record never counts as a deletion.
- Adoption gives a streamer only roles that it reports running or holds the archive for.
"""
