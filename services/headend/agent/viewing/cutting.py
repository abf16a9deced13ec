"""Cuts one HLS segment out of downloaded video. It blocks on the disk; times are in microseconds.

A segment has the picture and the first sound track, since a browser's buffer takes no more.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from headend.agent.archive.segments import ROUNDING
from headend.agent.viewing.listing import SKEW, Cut
from headend.agent.viewing.playlist import SegmentAddress
from headend.archive.fmp4 import SECOND, Header, Sample, fragment, read_fragments, read_header


class Selection(NamedTuple):
    """The samples of one segment, with the ticks of the playlist's media time."""

    header: Header
    frames: list[Sample]  # of the lead track
    sound: list[Sample]  # from the first frame on, and past the last one as far as it was downloaded
    end_tick: int  # of the lead track
    missing: int  # how much of the range this copy does not have

    def ticks(self, track: int) -> range:
        """Return the segment's extent in a track's own ticks."""
        scale, own = self.header.tracks[self.header.lead].scale, self.header.tracks[track].scale
        return range(self.frames[0].tick * own // scale, self.end_tick * own // scale)


def sound_track(header: Header) -> int | None:
    """Return the track that is played beside the lead."""
    sounds = [number for number, track in header.tracks.items() if track.kind == b"soun"]
    return sounds[0] if sounds and header.lead not in sounds else None


def select(file: int, address: SegmentAddress) -> Selection | None:
    """Choose a segment's samples from a download that begins at the keyframe before it. None if it has none."""
    if not (header := read_header(file)):
        return None
    samples = [sample for fragment in read_fragments(file, header) for sample in fragment]
    frames = [sample for sample in samples if sample.track == header.lead]
    first, last = 0 if address.opens else _place(frames, address.start), _place(frames, address.end)
    if not frames or frames[-1].end <= address.start.time + ROUNDING:
        return None
    if first >= last:  # the camera stalled, and a player needs a frame in every segment
        first, last = max(0, last - 1), max(1, last)
    late, early = frames[0].start - address.start.time, address.end.time - frames[-1].end
    scale, sound = header.tracks[header.lead].scale, sound_track(header)
    shift = max(0, round((frames[first].start - address.origin) * scale / SECOND)) - frames[first].tick

    def moved(track: int, samples: Sequence[Sample]) -> list[Sample]:
        by = shift * header.tracks[track].scale // scale
        return [sample._replace(tick=sample.tick + by) for sample in samples]

    since = frames[first].tick * header.tracks[sound or header.lead].scale // scale
    shown = moved(header.lead, frames[first:last])
    end_tick = shift + (frames[last].tick if last < len(frames) else frames[-1].tick + frames[-1].ticks)
    if last < len(frames):
        shown, end_tick = _fitted(shown, end_tick, round((frames[last].start - address.origin) * scale / SECOND))
    return Selection(
        header,
        shown,
        moved(sound, [s for s in samples if s.track == sound and s.tick >= since]) if sound else [],
        end_tick,
        sum(lack for lack in (late, early) if lack > SKEW),
    )


def write_segment(header: Header, tracks: Sequence[Sequence[Sample]], file: int) -> bytes:
    """Return one fragment, in which each sample lasts until the next, as players expect of a track."""
    samples = []
    for track in filter(None, tracks):
        tick = track[0].tick
        for sample, following in pairwise([*track, track[-1]._replace(tick=track[-1].tick + track[-1].ticks)]):
            samples.append(sample._replace(tick=tick, ticks=max(0, following.tick - tick)))
            tick += samples[-1].ticks
    return fragment(1 + samples[0].start // SECOND % (1 << 31), header, samples, file)


def _fitted(frames: list[Sample], end: int, following: int) -> tuple[list[Sample], int]:
    """Return the frames and their end, retimed to end at the tick with which the following segment begins.

    Each segment is placed by the wall clock, which steps a little against the frames' own at each recorded file.
    """
    start = frames[0].tick
    if not (end - start) // 2 < following - start < 2 * (end - start):
        return frames, end

    def fit(tick: int) -> int:
        return start + (tick - start) * (following - start) // (end - start)

    times = [(fit(each.tick), fit(each.tick + each.ticks), fit(each.tick + each.delay)) for each in frames]
    return [
        frame._replace(tick=tick, ticks=until - tick, delay=shown - tick)
        for frame, (tick, until, shown) in zip(frames, times, strict=True)
    ], following


def _place(frames: Sequence[Sample], cut: Cut) -> int:
    """Return the number of the first frame after a cut."""
    near = [n for n, frame in enumerate(frames) if frame.key and -cut.reach < frame.start - cut.time <= cut.ahead]
    if near:
        return min(near, key=lambda number: abs(frames[number].start - cut.time))
    return next((n for n, frame in enumerate(frames) if frame.start >= cut.time - ROUNDING), len(frames))
