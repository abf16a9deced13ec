"""Decodes one frame with PyAV and encodes it as a JPEG. Only the worker process imports this."""

import io
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import dropwhile, islice, takewhile
from typing import Any, NamedTuple

import av
from av.video.reformatter import ColorRange, Colorspace

# Opening an input would otherwise decode frames to learn their format, which doubles the cost of a picture.
_NO_PROBING = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0", "skip_frame": "all"}
_RTSP = {"rtsp_transport": "tcp", "allowed_media_types": "video"}
_QUANTIZER = "4"
_LONGEST_SIDE = 8192


class NoFrameError(Exception):
    """No frame can be had. The message is a clause that names the cause."""


class Frame(NamedTuple):
    """A decoded frame."""

    pixels: av.VideoFrame
    pixel_shape: Fraction  # broadcasts have pixels that are not square


def live_frame(url: str, seconds: float) -> Frame:
    """Wait for the next keyframe at an RTSP URL."""
    deadline = time.monotonic() + seconds
    try:
        with av.open(url, format="rtsp", options=_NO_PROBING | _RTSP, timeout=seconds) as container:
            video = _video_of(container)
            # A reader can join in the middle of a frame, so the first one does not count.
            packets = islice(_until(deadline, container.demux(video)), 1, None)
            for frame in _frames(video, dropwhile(lambda packet: not packet.is_keyframe, packets)):
                return frame
    except av.ExitError:
        pass
    except av.FFmpegError:  # its text holds the URL, and so the key
        raise NoFrameError("its video stopped before a keyframe came") from None
    raise NoFrameError(f"no keyframe that can be decoded came in {seconds:g} s")


def recorded_frame(mp4: bytes, seconds: float, *, last: bool) -> Frame:
    """Return the first or the last frame of a fragmented MP4."""
    deadline, found = time.monotonic() + seconds, None
    try:
        with av.open(io.BytesIO(mp4), "r", format="mp4", options=_NO_PROBING) as container:
            video = _video_of(container)
            for found in _frames(video, _until(deadline, container.demux(video))):
                if not last:
                    return found
    except av.FFmpegError:
        found = None
    if time.monotonic() >= deadline:
        raise NoFrameError(f"decoding it took over {seconds:g} s")
    if found is None:
        raise NoFrameError("its video cannot be decoded")
    return found


def encoded(decoded: Frame, width: int, *, enlarge: bool) -> bytes:
    """Return a JPEG with square pixels. A `width` of 0 keeps the frame's height."""
    frame = decoded.pixels
    shown = min(max(1, round(frame.width * decoded.pixel_shape)), _LONGEST_SIDE)
    width = shown if not width or (width > shown and not enlarge) else width
    height = min(max(1, round(frame.height * width / shown)), _LONGEST_SIDE)
    picture = frame.reformat(
        width,
        height,
        "yuvj420p",
        dst_colorspace=Colorspace.ITU601,
        dst_color_range=ColorRange.JPEG,
        interpolation="AREA" if width < shown else "BICUBIC",
        threads=1,
    )
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_count = width, height, "yuvj420p", 1
    encoder.time_base, picture.pts = Fraction(1), None
    encoder.options = {"qmin": _QUANTIZER, "qmax": _QUANTIZER}
    return b"".join(map(bytes, [*encoder.encode(picture), *encoder.encode(None)]))


def _video_of(container: av.container.InputContainer) -> av.VideoStream:
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise NoFrameError("it has no video in a codec that can be decoded")
    return container.streams.video[0]


def _until(deadline: float, packets: Iterable[Any]) -> Iterator[Any]:
    return takewhile(lambda _: time.monotonic() < deadline, packets)


def _frames(video: av.VideoStream, packets: Iterable[Any]) -> Iterator[Frame]:
    """Yield the whole frames in `packets`."""
    decoder = video.codec_context
    decoder.thread_count, decoder.options = 1, {}
    for packet in packets:
        try:
            frames = decoder.decode(packet)
        except av.InvalidDataError:
            continue
        for frame in frames:
            if not frame.is_corrupt:
                yield Frame(frame, Fraction(decoder.sample_aspect_ratio or 1))
