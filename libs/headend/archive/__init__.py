"""One stream's recordings across machines: `read_timeline` says what there is, and `export_clip` makes one MP4 of it.

Both take the renderer's `LocateArchiveResponse`.
"""

from headend.archive.errors import ExportError, NoRecordingError
from headend.archive.export import LONGEST_CLIP, Clip, check_clip_range, export_clip
from headend.archive.machines import read_timeline
from headend.archive.timeline import Span, Stretch, Timeline

__all__ = [
    "LONGEST_CLIP",
    "Clip",
    "ExportError",
    "NoRecordingError",
    "Span",
    "Stretch",
    "Timeline",
    "check_clip_range",
    "export_clip",
    "read_timeline",
]
