"""Reads one stream's recordings across machines: `read_timeline` lists them, and `export_clip` makes one MP4.

Both take the renderer's `LocateArchiveResponse`, and ask all of its machines at once for their spans. The timeline
takes each moment from the best machine that has it, and stays with that machine while it has more (`timeline`). An
export downloads one stretch at a time, measures what arrived and plans the rest again (`export`). It cuts overlapping
pieces at a keyframe that they share (`pieces`), and ffmpeg writes the final file (`ffmpeg`).
`read_gaps` does for a whole fleet what `read_timeline` does for one stream, with one request to each machine.

Invariants:

- A machine that cannot be read is named as unreachable. It is never taken for one without a recording.
- No frame shows twice in a clip, and video is re-encoded only if its format changes within the range.
- The output is written whole or not at all, also when the export is cancelled.
- No error message holds a key.
"""

from headend.archive.errors import ExportError, NoRecordingError
from headend.archive.export import LONGEST_CLIP, Clip, check_clip_range, export_clip
from headend.archive.fleet_gaps import StreamGaps, read_gaps
from headend.archive.machines import read_timeline
from headend.archive.timeline import Span, Stretch, Timeline

__all__ = [
    "LONGEST_CLIP",
    "Clip",
    "ExportError",
    "NoRecordingError",
    "Span",
    "StreamGaps",
    "Stretch",
    "Timeline",
    "check_clip_range",
    "export_clip",
    "read_gaps",
    "read_timeline",
]
