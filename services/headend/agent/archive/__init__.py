"""Looks after the recordings on a streamer's disks: finds them, serves them, and deletes them when they are due.

Twice a second, `archives` scans each `disk` for folders of segments. `cleanup` then asks `retention` what may go, and
has `deletion` remove it. `server` answers HTTP requests: `segments` joins files into spans, and `playback` turns a
range into one fragmented MP4. All of them see a segment's times as `leaps` corrects them. `component` connects all this
to the agent's loop.

Invariants:

- Nothing is deleted without an instruction in the config, and a whole archive only by a config that is confirmed
  current.
- A segment goes only when all of it is due, and never while it may still be written.
- A folder that lacks its disk's mark is neither read nor written. `disk_monitor` checks that around each scan.
- A full disk deletes only what `dvr.when_full: overwrite` allows. Nothing that is on hold is ever deleted.
- Nothing is deleted while the machine's clock disagrees with the server's.
- If orphans that no delete accounts for are most of the archive, they are kept until an operator approves.
- No segment is ever changed. The leaps of a source's clock are taken out as it is read.
- No link below a disk's root is followed, and no file but a segment is deleted.
"""

from headend.agent.archive.archives import Archives
from headend.agent.archive.retention import segment_duration

__all__ = ["Archives", "segment_duration"]
