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

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.highest: int | None = None
        self._steps = (0, 0)
        self._leads = (-math.inf, -math.inf)  # the greatest in the window before, and in this one
        self._window_end = -math.inf
        self._key_leads = (-math.inf, -math.inf)  # those of the last two keyframes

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
        """
        by_keyframes = max(self._key_leads) - max(other._key_leads)
        return round(min(self.lead - other.lead, by_keyframes if math.isfinite(by_keyframes) else math.inf))

    def note(self, ticks: int, time: float, *, key: bool) -> None:
        if self.highest is None or ticks < self.highest - _LEAP_BACK_SECONDS * self.rate:
            self.highest = ticks
            self._leads = self._key_leads = (-math.inf, -math.inf)
        elif ticks > self.highest:
            self.highest, self._steps = ticks, (self._steps[1], ticks - self.highest)
        lead = ticks - time * self.rate
        if key:
            self._key_leads = self._key_leads[1], lead
        if time >= self._window_end:
            self._leads, self._window_end = (self._leads[1], lead), time + _WINDOW_SECONDS
        elif lead > self._leads[1]:
            self._leads = self._leads[0], lead


class FrameAssembler:
    """Holds a picture's packets until its last has come, so that a peer that dies leaves no half of one."""

    def __init__(self, index: int, track: Track) -> None:
        self.clock = TrackClock(track.rate)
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
        self.clock.note(self._ticks, self._time, key=key and bool(self._codec))
        return Frame(self._index, self._ticks, self._time, key, packets)
