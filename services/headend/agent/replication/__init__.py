"""Copies footage from other machines' archives, to heal a stream's copies and to empty a machine that is retired.

`copier` compares a peer's spans with this machine's, by the arithmetic in `ranges`, and fetches what lacks through
`peer`, a piece at a time. `pieces` turns each into a segment. `healing` does this in the background for streams with
backups, and `moving` when `headend drain --with-archive` asks. `component` connects both to the agent.

Footage is fetched as `/v1/video` plays it, and not file by file. So a released agent can be a peer, only the time that
lacks is sent, an open segment need not be waited for, and the leaps of a source's clock have been taken out by the
machine that has the files' times and neighbours.

Invariants:

- A copy lies in `NAME/_from-PEER/`, where no recorder writes. No file is replaced, and nothing is deleted.
- A segment appears whole, verified and synced, or not at all.
- What lacks is worked out from the disks each time, so a crash or an interruption loses no state.
"""
