"""Finds the frames, the keyframes and the picture's size in the RTP packets of a video track. Pure."""

import struct
from collections.abc import Callable, Iterable, Iterator

from headend.agent.video.tracker import Frame

_CLOCK_RATE = 90_000  # of every video codec
_WRAP = 1 << 32
_H265_CRA = 21


class FrameFinder:
    """Follows one track from sample to sample. `codec` is MediaMTX's name for it."""

    def __init__(self, codec: str) -> None:
        self.size = (0, 0)  # known only for the codecs whose size MediaMTX does not list
        self._is_key, self._size_in = _IS_KEY[codec], _SIZE_IN.get(codec)
        self._ticks: int | None = None
        self._ended = True

    def read(self, packet: bytes) -> Frame | None:
        """Return the frame that a packet begins to show, if it does. Damaged packets show none."""
        try:
            second, stamp = struct.unpack_from("!xB2xI", packet)
            payload = _payload(packet)
            key = self._is_key(payload)
            if key and self._size_in is not None:
                self.size = self._size_in(payload) or self.size
        except (struct.error, IndexError):
            return None
        if key is None:
            return None
        last = stamp if self._ticks is None else self._ticks
        ticks = last + (stamp - last + _WRAP // 2) % _WRAP - _WRAP // 2
        begins = self._ended or ticks != last
        self._ticks, self._ended = ticks, bool(second & 0x80)
        return Frame(ticks / _CLOCK_RATE, key) if begins else None


def is_keyframe(codec: str, packets: Iterable[bytes]) -> bool:
    """Return whether the packets of one frame are those of a keyframe. Damaged ones are not."""
    try:
        return next((key for packet in packets if (key := _IS_KEY[codec](_payload(packet))) is not None), False)
    except (struct.error, IndexError):
        return False


def begins_open_group(packets: Iterable[bytes]) -> bool:
    """Return whether the packets of an H.265 frame hold a keyframe that does not reset a decoder, a CRA picture."""
    try:
        return any(_h265_kind(_payload(packet)) == _H265_CRA for packet in packets)
    except (struct.error, IndexError):
        return False


def _payload(packet: bytes) -> bytes:
    start = 12 + 4 * (packet[0] & 0x0F)
    if packet[0] & 0x10:
        start += 4 + 4 * struct.unpack_from("!2xH", packet, start)[0]
    return packet[start:]


def _aggregated(payload: bytes, position: int) -> Iterator[int]:
    """Yield the first byte of each unit in an aggregation packet."""
    while position + 2 < len(payload):
        yield payload[position + 2]
        position += 2 + int.from_bytes(payload[position : position + 2])


def _h264(payload: bytes) -> bool | None:
    kind = payload[0] & 0x1F
    heads = _aggregated(payload, 1) if kind == 24 else payload[1:2] if kind == 28 else payload[:1]
    return next((head & 0x1F == 5 for head in heads if 1 <= head & 0x1F <= 5), None)


def _h265_kind(payload: bytes) -> int:
    kind = payload[0] >> 1 & 0x3F
    if kind == 48:
        return min((head >> 1 & 0x3F for head in _aggregated(payload, 2)), default=kind)
    return payload[2] & 0x3F if kind == 49 else kind


def _h265(payload: bytes) -> bool | None:
    kind = _h265_kind(payload)
    return kind >= 16 if kind < 32 else None


def _vp8_frame(payload: bytes) -> bytes:
    """Return what follows the payload descriptor."""
    start = 1
    if payload[0] & 0x80:
        present, start = payload[1], 2
        if present & 0x80:
            start += 2 if payload[start] & 0x80 else 1
        start += bool(present & 0x40) + bool(present & 0x30)
    return payload[start:]


def _vp8_size(payload: bytes) -> tuple[int, int]:
    width, height = struct.unpack_from("<6xHH", _vp8_frame(payload))
    return width & 0x3FFF, height & 0x3FFF


def _mpeg2_size(payload: bytes) -> tuple[int, int] | None:
    _, found, rest = payload.partition(b"\0\0\1\xb3")
    return divmod(int.from_bytes(rest[:3]), 1 << 12) if found else None


def _mpeg4(payload: bytes) -> bool | None:
    _, found, rest = payload.partition(b"\0\0\1\xb6")
    return rest[0] >> 6 == 0 if found else None


# Whether a payload is part of a keyframe, or None if it holds no picture, as with parameter sets alone.
_IS_KEY: dict[str, Callable[[bytes], bool | None]] = {
    "H264": _h264,
    "H265": _h265,
    "AV1": lambda payload: bool(payload[0] & 0x08),
    "VP9": lambda payload: not payload[0] & 0x40,
    "VP8": lambda payload: payload[0] & 0x17 == 0x10 and not _vp8_frame(payload)[0] & 1,
    "MPEG-4 Video": _mpeg4,
    "MPEG-1/2 Video": lambda payload: payload[2] & 0x07 == 1 or b"\0\0\1\xb3" in payload,
    "M-JPEG": lambda _: True,
}
_SIZE_IN: dict[str, Callable[[bytes], tuple[int, int] | None]] = {
    "VP8": _vp8_size,
    "MPEG-1/2 Video": _mpeg2_size,
    "M-JPEG": lambda payload: (8 * payload[6], 8 * payload[7]),
}
