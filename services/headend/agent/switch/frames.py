"""Gathers one track's RTP packets into whole frames, and relates their time stamps to the clock. Pure."""

import math
import struct
from dataclasses import dataclass

from headend.agent.switch.tracks import Track
from headend.agent.video.rtp import is_keyframe

HEADING = 4  # the bytes before an interleaved packet
_STAMP = struct.Struct("!I")
_WRAP = 1 << 32
_MOST_PACKETS = 8192  # of one frame, which is more than MediaMTX would pass on
_LEAP_BACK_SECONDS = 2.0  # B-frames go back by less
_WINDOW_SECONDS = 2.0
_BURST_SECONDS = 0.01  # packets of sound that come closer together were sent at once


@dataclass(slots=True)
class Frame:
    """The packets of one picture, or one packet of sound or data, each with its heading."""

    track: int
    ticks: int  # its time stamp, which does not wrap
    time: float  # when its first packet came
    key: bool
    packets: list[bytearray]


class TrackClock:
    """Follows the time stamps of one track."""

    def __init__(self, track: Track) -> None:
        self.rate, self._is_video = track.rate, bool(track.video_codec)
        self.highest: int | None = None
        self._steps = (0, 0)
        self._leads = (-math.inf, -math.inf)  # the greatest in the window before, and in this one
        self._window_end = self._last_time = -math.inf
        # Those of the last two keyframes. For sound, the greatest in each window of a packet that begins a burst.
        self._first_leads = (-math.inf, -math.inf)

    @property
    def step(self) -> int:
        """The usual ticks between two frames. One long pause does not count."""
        return min(self._steps)

    @property
    def lead(self) -> float:
        """By how many ticks the time stamps are ahead of the clock, in the recent frame that was delayed least."""
        return max(self._leads)

    def offset_from(self, other: "TrackClock") -> int:
        """Return what to add to another clock's ticks so that they are in step with these.

        A picture that B-frames refer to is sent early. So if the other has had only a keyframe, keyframes are compared.
        MPEG-TS brings sound in bursts, whose first packet is the latest, so those are compared in the same way.
        """
        by_firsts = max(self._first_leads) - max(other._first_leads)
        return round(min(self.lead - other.lead, by_firsts if math.isfinite(by_firsts) else math.inf))

    def note(self, ticks: int, time: float, *, key: bool) -> None:
        if self.highest is None or ticks < self.highest - _LEAP_BACK_SECONDS * self.rate:
            self.highest = ticks
            self._leads = self._first_leads = (-math.inf, -math.inf)
        elif ticks > self.highest:
            self.highest, self._steps = ticks, (self._steps[1], ticks - self.highest)
        lead = ticks - time * self.rate
        if not self._is_video:
            first = lead if time - self._last_time > _BURST_SECONDS else -math.inf
            before, present = self._first_leads
            self._first_leads = (present, first) if time >= self._window_end else (before, max(present, first))
            self._last_time = time
        elif key:
            self._first_leads = self._first_leads[1], lead
        if time >= self._window_end:
            self._leads, self._window_end = (self._leads[1], lead), time + _WINDOW_SECONDS
        elif lead > self._leads[1]:
            self._leads = self._leads[0], lead


class FrameAssembler:
    """Holds a picture's packets until its last has come, so that a peer that dies leaves no half of one."""

    def __init__(self, index: int, track: Track) -> None:
        self.clock = TrackClock(track)
        self._index, self._codec = index, track.video_codec
        self._packets: list[bytearray] = []
        self._stamp = self._ticks = 0
        self._time = 0.0

    def add(self, packet: bytearray, now: float) -> tuple[Frame, ...]:
        """Return the frames that a packet ends. Some cameras mark no ends, so a new time stamp ends one too."""
        (stamp,) = _STAMP.unpack_from(packet, HEADING + 4)
        ended = (self._take(),) if self._packets and stamp != self._stamp else ()
        if not self._packets:
            self._ticks += (stamp - self._stamp + _WRAP // 2) % _WRAP - _WRAP // 2
            self._stamp, self._time = stamp, now
        self._packets.append(packet)
        if packet[HEADING + 1] & 0x80 or not self._codec or len(self._packets) >= _MOST_PACKETS:
            return (*ended, self._take())
        return ended

    def _take(self) -> Frame:
        packets, self._packets = self._packets, []
        key = not self._codec or is_keyframe(self._codec, (bytes(packet[HEADING:]) for packet in packets))
        self.clock.note(self._ticks, self._time, key=key)
        return Frame(self._index, self._ticks, self._time, key, packets)
