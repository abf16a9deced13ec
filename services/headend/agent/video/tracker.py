"""Turns the frames that are seen of one path into its `Video`. Pure: time is an argument."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from headend.agent.reconcile.paths import Video

_LEAP_AHEAD_SECONDS = 5.0  # beyond this, MediaMTX's recorder starts again
_LEAP_BACK_SECONDS = 2.0  # B-frames go back by less
_SAME_LEAP_SECONDS = 3.0  # the log, the disk and a sample may each show one leap
_KEPT_LEAPS = 16
_SHORTEST_MEASUREMENT_SECONDS = 2.0
_LONGEST_MEASUREMENT_SECONDS = 30.0
_MEASUREMENT_PAUSE_SECONDS = 120.0
_NOTICEABLE_SHARE = 0.1  # each change of a figure resends the machine's list of streams

_Origin = Literal["disk", "sample"]


class Frame(NamedTuple):
    """One video frame."""

    stamp: float  # its time stamp, in seconds
    key: bool


class _Measurement:
    """Counts the frames from one keyframe to a later one."""

    def __init__(self, first: Frame) -> None:
        self._first, self._frames, self._keyframes = first, 0, 0

    def add(self, frame: Frame) -> tuple[float, float] | None:
        """Return the frame rate and the keyframe interval once they are known. Without keyframes the interval is 0."""
        seconds = frame.stamp - self._first.stamp
        if (frame.key and not self._first.key) or seconds < -_LEAP_BACK_SECONDS:
            self._first, self._frames, self._keyframes = frame, 0, 0
            return None
        self._frames += 1
        self._keyframes += frame.key
        if seconds < (_SHORTEST_MEASUREMENT_SECONDS if frame.key else _LONGEST_MEASUREMENT_SECONDS):
            return None
        return self._frames / seconds, seconds / self._keyframes if self._keyframes else 0.0


class VideoTracker:
    """What is known of the video of one connection of one path."""

    def __init__(self) -> None:
        self.frame_time: float | None = None
        self.written_time: float | None = None
        self.silent_seconds = 0.0
        self.unwritten_seconds = 0.0
        self.size = (0, 0)
        self._leaps: tuple[float, ...] = ()
        self._frame_rate = self._keyframe_seconds = 0.0
        # Kept apart, since a slow camera's recording grows so seldom that it is sampled in between.
        self._measurements: dict[_Origin, _Measurement] = {}
        self._measured_time = -math.inf
        self._stamp: float | None = None  # of the last sampled frame
        self._lead = 0.0  # the most by which a sampled time stamp has been ahead of the clock

    def video(self, records: bool) -> Video:
        return Video(
            self.frame_time,
            self.silent_seconds,
            self._leaps,
            *self.size,
            self._frame_rate,
            self._keyframe_seconds,
            awaits_disk=records and self.written_time is None,
            written_time=self.written_time,
            unwritten_seconds=self.unwritten_seconds,
        )

    def wants_measurement(self, now: float) -> bool:
        """Return whether it needs an unbroken run of frames, to measure their rate and the keyframe interval."""
        return now - self._measured_time >= _MEASUREMENT_PAUSE_SECONDS

    def interrupt(self, origin: _Origin) -> None:
        """Note that the next frame from there does not follow the last."""
        self._measurements.pop(origin, None)

    def sampled(self, frame: Frame, now: float) -> None:
        """Take in a frame that has just arrived. Time stamps go on from one sample to the next."""
        # A delay, in the network or in the agent, only lowers the lead. So a lead above the highest is a leap.
        lead = frame.stamp - now
        if self._stamp is None:
            self._lead = lead
        elif frame.stamp < self._stamp - _LEAP_BACK_SECONDS or lead > self._lead + _LEAP_AHEAD_SECONDS:
            self.leapt(now)
            self._lead = lead
        self._stamp, self._lead = frame.stamp, max(self._lead, lead)
        self.frame_time, self.silent_seconds = now, 0.0
        self._measure("sample", [frame], now)

    def heard(self, now: float) -> None:
        """Note that sound has arrived on a path that has no video."""
        self.frame_time, self.silent_seconds = now, 0.0

    def written(self, frames: Iterable[Frame], now: float) -> None:
        """Take in frames that have reached the disk."""
        self.frame_time = self.written_time = now
        self.silent_seconds = self.unwritten_seconds = 0.0
        self._stamp = None  # the recorder logs the leaps from here on
        self._measure("disk", frames, now)

    def leapt(self, time: float) -> None:
        """Note a leap of the time stamps, unless it is known."""
        if not self._leaps or time - self._leaps[-1] >= _SAME_LEAP_SECONDS:
            self._leaps = (*self._leaps, time)[-_KEPT_LEAPS:]
        self._measurements.clear()

    def _measure(self, origin: _Origin, frames: Iterable[Frame], now: float) -> None:
        if not self.wants_measurement(now):
            return
        for frame in frames:
            if origin not in self._measurements:
                self._measurements[origin] = _Measurement(frame)
            elif figures := self._measurements[origin].add(frame):
                self._frame_rate = _steadied(self._frame_rate, figures[0])
                self._keyframe_seconds = _steadied(self._keyframe_seconds, figures[1])
                self._measurements, self._measured_time = {}, now
                return


def _steadied(known: float, measured: float) -> float:
    return round(measured, 2) if abs(measured - known) > _NOTICEABLE_SHARE * known else known
