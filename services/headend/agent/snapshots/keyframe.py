"""Takes the newest keyframe out of the segment that is being written, which needs no wait and no work of MediaMTX."""

import os
import time
from dataclasses import replace
from typing import NamedTuple

from headend.archive.fmp4 import SECOND, fragment, read_fragments, read_header


class Keyframe(NamedTuple):
    """A keyframe as an MP4 of its own."""

    mp4: bytes
    age_seconds: float


def newest_keyframe(segment: str) -> Keyframe | None:
    """Return the segment's last keyframe, or None if it has none or cannot be read. It blocks on the disk."""
    try:
        file = os.open(segment, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return _newest(file)
        finally:
            os.close(file)
    except OSError:
        return None


def _newest(file: int) -> Keyframe | None:
    header, status = read_header(file), os.fstat(file)
    if header is None:
        return None
    end = None
    for position in reversed(_fragment_positions(file, header.size, status.st_size)):
        samples = next(read_fragments(file, replace(header, size=position)), [])
        frames = [sample for sample in samples if sample.track == header.lead]
        end = frames[-1].end if frames and end is None else end
        if end is not None and (keys := [index for index, frame in enumerate(frames) if frame.key]):
            taken = frames[keys[-1] : keys[-1] + 2]  # of interlaced video, the next may be the second field
            age = max(time.time() - status.st_mtime, 0) + max(end - taken[0].start, 0) / SECOND
            return Keyframe(header.opening + fragment(1, header, taken, file), age)
    return None


def _fragment_positions(file: int, position: int, length: int) -> list[int]:
    positions = []
    while position + 8 <= length and (size := int.from_bytes((box := os.pread(file, 8, position))[:4])) >= 8:
        if box[4:] == b"moof":
            positions.append(position)
        position += size
    return positions
