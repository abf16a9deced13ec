"""Renumbers the packets of one feed after another, so that they form one RTP session. Pure."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from headend.agent.switch.frames import HEADING, Frame, TrackClock
from headend.agent.switch.tracks import Track, lead_track
from headend.agent.video.rtp import begins_open_group

_NUMBERS = struct.Struct("!HII")  # the sequence number, the time stamp and the source's identifier
# An aggregation packet with that unit and a delimiter. The unit has two bytes, and ffmpeg drops a packet that short.
_H265_END_OF_SEQUENCE = bytes.fromhex("6001 0002 4801 0003 460150")
_REORDERING_SECONDS = 1.0  # how long after a keyframe a picture may come that is shown before it
_SAME_KEYFRAME_SECONDS = 0.5  # a still picture may give equal keyframes, but not this close together
_MOST_REPEATED_PICTURES = 128


class _Output:
    """One track as MediaMTX gets it."""

    def __init__(self, track: Track, channel: int) -> None:
        self.payload_type, self.channel = track.payload_type, channel
        self.clock = TrackClock(track)
        self.next_number = 0
        self.is_video = bool(track.video_codec)
        self.keyframe: Sequence[bytearray] = ()  # the latest
        self.since_keyframe: list[int] = []  # its ticks, and those of the pictures just after it

    def note(self, frame: Frame, ticks: int) -> None:
        key = frame.key and self.is_video
        self.clock.note(ticks, frame.time, key=key)
        if key:
            self.keyframe, self.since_keyframe = frame.packets, [ticks]
        elif 0 < len(self.since_keyframe) < _MOST_REPEATED_PICTURES:
            self.since_keyframe.append(ticks)


@dataclass(slots=True)
class _Link:
    """How a track of the present feed continues an output."""

    output: _Output
    clock: TrackClock  # the feed's
    offset: int | None = None  # added to its ticks
    shift: int | None = None  # added to its sequence numbers, which keeps the gaps that show a loss
    sent: set[int] = field(default_factory=set)  # the ticks of the output whose pictures are not to be sent again
    floor: int | None = None  # the least ticks of the output that may be sent
    floor_end: float = 0.0  # when that stops to hold, so that a clock that is set back later is passed on


class Splicer:
    """Writes the tracks that MediaMTX was offered. `channels` has the channel of each that it has asked for."""

    def __init__(self, tracks: Sequence[Track], channels: Mapping[int, int]) -> None:
        self._outputs = {index: _Output(tracks[index], channel) for index, channel in channels.items()}
        self._links: dict[int, _Link] = {}
        self._advance = 0.0  # the seconds by which the present feed was put later, to follow what was already sent

    def turn(
        self, tracks: Sequence[Track], clocks: Sequence[TrackClock], pairs: Mapping[int, int], first: Frame | None
    ) -> bytes:
        """Go on with another feed, whose lead track begins with `first`. Return what to send before that frame."""
        self._links = {
            index: _Link(self._outputs[other], clocks[index])
            for index, other in pairs.items()
            if other in self._outputs
        }
        self._advance = 0.0
        link = self._links.get(lead_track(tracks))
        if link is None or first is None or (highest := link.output.clock.highest) is None:
            return b""
        clock, track = link.output.clock, tracks[first.track]
        ticks, sent = first.ticks + clock.offset_from(link.clock), link.output.since_keyframe
        is_recent = sent and max(ticks, highest) - sent[0] < _SAME_KEYFRAME_SECONDS * clock.rate
        if is_recent and _payloads(first.packets) == _payloads(link.output.keyframe):
            # Both pass one camera through, and this very keyframe has just been sent. Nothing at all is lost.
            link.offset, link.sent = sent[0] - first.ticks, set(sent)
            return b""
        start = max(ticks, highest + max(clock.step, 1))
        self._advance = (start - ticks) / clock.rate
        # Pictures that are shown before the keyframe refer to others that were never sent.
        link.offset, link.floor, link.floor_end = start - first.ticks, start, first.time + _REORDERING_SECONDS
        units = track.parameter_sets
        if track.video_codec == "H265" and begins_open_group(bytes(each[HEADING:]) for each in first.packets):
            units.insert(0, _H265_END_OF_SEQUENCE)  # or a decoder would go on counting pictures from those before
        return b"".join(_made_packet(link.output, start, unit) for unit in units)

    def rewrite(self, frame: Frame) -> bytes:
        """Return a frame of the present feed as it is to be sent, or nothing if it is left out."""
        if (link := self._links.get(frame.track)) is None:
            return b""
        output = link.output
        if link.offset is None:
            link.offset = self._begin(link, frame.time)
        ticks = frame.ticks + link.offset
        if ticks in link.sent:
            return b""
        if link.floor is not None and ticks < link.floor and frame.time < link.floor_end:
            link.shift = None
            return b""
        output.note(frame, ticks)
        if link.shift is None:
            link.shift = output.next_number - int.from_bytes(frame.packets[0][HEADING + 2 : HEADING + 4])
        stamp, shift, channel, payload_type = ticks & 0xFFFFFFFF, link.shift, output.channel, output.payload_type
        for packet in frame.packets:
            number = ((packet[HEADING + 2] << 8 | packet[HEADING + 3]) + shift) & 0xFFFF
            packet[1], packet[HEADING + 1] = channel, packet[HEADING + 1] & 0x80 | payload_type
            _NUMBERS.pack_into(packet, HEADING + 2, number, stamp, channel + 1)
        output.next_number = (number + 1) & 0xFFFF
        return b"".join(frame.packets)

    def keepalive(self) -> bytes:
        """Return an empty RTCP report. MediaMTX ends a pull on which no packet has come for 10 s."""
        outputs = list(self._outputs.values())[:1]
        return b"".join(struct.pack("!cBHBBHI", b"$", each.channel + 1, 8, 0x80, 201, 1, 0) for each in outputs)

    def _begin(self, link: _Link, now: float) -> int:
        """Return the offset of a track at its first frame. Sound that overlaps what was sent is left out."""
        clock = link.output.clock
        if clock.highest is None:
            return 0
        link.floor, link.floor_end = clock.highest + max(clock.step, 1), now + _REORDERING_SECONDS + self._advance
        return clock.offset_from(link.clock) + round(self._advance * clock.rate)


def _payloads(packets: Sequence[bytearray]) -> list[bytearray]:
    return [packet[HEADING + 12 :] for packet in packets]


def _made_packet(output: _Output, ticks: int, unit: bytes) -> bytes:
    heading = struct.pack("!cBHBB", b"$", output.channel, 12 + len(unit), 0x80, output.payload_type)
    numbers = _NUMBERS.pack(output.next_number, ticks & 0xFFFFFFFF, output.channel + 1)
    output.next_number = (output.next_number + 1) & 0xFFFF
    return heading + numbers + unit
