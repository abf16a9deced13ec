"""What a media file holds, as ffprobe tells it."""

import asyncio
import json
from dataclasses import dataclass
from fractions import Fraction

from headend.operations.errors import Code, OperationError
from headend.operations.media.ffmpeg import Workspace, reading
from headend.operations.media.hdr import HLG, PQ
from headend.operations.media.languages import Label, label_of
from headend.operations.protocol import Json

_REPORT = "report.json"
_MAX_REPORT_BYTES = 16 * 2**20
# The others' length is an estimate, from the bitrate or from timestamps that can jump.
_STATE_THEIR_LENGTH = {"mov", "matroska", "mxf"}
_USUAL_RATE = Fraction(25)
_MAX_PLAUSIBLE_RATE = 240
_NEAR_START_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Picture:
    """A file's video track."""

    index: int
    codec: str
    end: float
    width: int  # as it is shown: turned, and in square pixels
    height: int
    rate: Fraction
    names_its_colours: bool
    start: float
    hdr: str  # its transfer function if that is PQ or HLG, and otherwise empty
    needs_dolby_vision: bool  # its colours mean nothing without it


@dataclass(frozen=True, slots=True)
class Sound:
    """A file's audio track."""

    index: int
    codec: str
    end: float
    start: float
    channels: int
    layout: str  # as ffprobe names it, or empty
    label: Label
    default: bool


@dataclass(frozen=True, slots=True)
class Text:
    """A file's subtitle track."""

    index: int
    codec: str
    label: Label


@dataclass(frozen=True, slots=True)
class Media:
    """A file in the workspace, with its first video track, and its tracks of sound and subtitles."""

    name: str
    uri: str  # what messages call it
    origin: float  # its first timestamp, from which every other time here counts
    seconds: float
    length_is_stated: bool  # by its header
    picture: Picture | None
    sounds: tuple[Sound, ...]
    texts: tuple[Text, ...]
    unreadable_sounds: int  # tracks that the file lists, but in which no sound was found

    @property
    def sound(self) -> Sound | None:
        return self.sounds[0] if self.sounds else None


async def analyse(workspace: Workspace, name: str, uri: str) -> Json:
    """Returns ffprobe's whole report, with `uri` in place of the file's name."""
    report = await _report(workspace, name, uri, "-show_format", "-show_streams", "-show_chapters")
    report["format"]["filename"] = uri
    return report


async def examine(workspace: Workspace, name: str, uri: str) -> Media:
    """Returns the tracks and the length of a file. Raises OperationError if it has no usable media."""
    report = await analyse(workspace, name, uri)
    streams = [each for each in report["streams"] if not each["disposition"].get("attached_pic")]
    video = next((each for each in streams if each.get("codec_type") == "video" and each.get("width")), None)
    listed = [each for each in streams if each.get("codec_type") == "audio"]
    audio = [each for each in listed if each.get("channels")]
    if not (used := [each for each in (video, *audio) if each]):
        raise OperationError(Code.BAD_MEDIA, f"{uri} has neither picture nor sound")
    whole = report["format"]
    origin = float(whole.get("start_time", 0))
    # The file's own length can be that of its subtitles, or count from before its first frame.
    fitting = len(used) == len(streams) and origin < _NEAR_START_SECONDS
    seconds = max(_end(each, origin, float(whole.get("duration", 0)) if fitting else 0) for each in used)
    stated = seconds > 0 and whole["format_name"].partition(",")[0] in _STATE_THEIR_LENGTH
    if seconds <= 0:
        maps = [word for each in used for word in ("-map", f"0:{each['index']}")]
        seconds = await workspace.ffmpeg(
            *reading(name), *maps, "-c", "copy", "-f", "null", "-", failure=_unreadable(uri)
        )
    if seconds <= 0:
        raise OperationError(Code.BAD_MEDIA, f"{uri} has no length")
    picture = _picture(video, origin, seconds) if video else None
    sounds = tuple(_sound(each, origin, seconds) for each in audio)
    texts = tuple(
        Text(each["index"], each.get("codec_name", "unknown"), label_of(each))
        for each in streams
        if each.get("codec_type") == "subtitle"
    )
    return Media(name, uri, origin, seconds, stated, picture, sounds, texts, len(listed) - len(audio))


async def keyframe_before(workspace: Workspace, media: Media, seconds: float) -> float:
    """The time of the last keyframe that is not after `seconds`."""
    if media.picture is None:
        return seconds
    asked = ["-select_streams", str(media.picture.index), "-read_intervals", f"{media.origin + seconds:.6f}%+#1"]
    report = await _report(workspace, media.name, media.uri, *asked, "-show_entries", "packet=pts_time")
    return next((float(each["pts_time"]) - media.origin for each in report["packets"] if "pts_time" in each), seconds)


async def _report(workspace: Workspace, name: str, uri: str, *asked: str) -> Json:
    await workspace.ffprobe(*reading(name), *asked, "-of", "json", "-o", _REPORT, failure=_unreadable(uri))
    if (file := workspace.folder / _REPORT).stat().st_size > _MAX_REPORT_BYTES:
        raise OperationError(Code.UNSUPPORTED, f"{uri} has more than {_MAX_REPORT_BYTES // 2**20} MiB of metadata")
    report: Json = json.loads(await asyncio.to_thread(file.read_text, "utf-8", "replace"))
    return report


def _unreadable(uri: str) -> str:
    return f"{uri} cannot be read as media"


def _end(stream: Json, origin: float, otherwise: float) -> float:
    if "duration" not in stream:
        return otherwise
    return _start(stream, origin) + float(stream["duration"])


def _start(stream: Json, origin: float) -> float:
    return float(stream.get("start_time", origin)) - origin


def _track(stream: Json, origin: float, seconds: float) -> tuple[int, str, float]:
    return stream["index"], stream.get("codec_name", "unknown"), _end(stream, origin, seconds)


def _sound(stream: Json, origin: float, seconds: float) -> Sound:
    layout, default = stream.get("channel_layout", "").removeprefix("unknown"), bool(stream["disposition"]["default"])
    track = _track(stream, origin, seconds)
    return Sound(*track, _start(stream, origin), stream["channels"], layout, label_of(stream), default)


def _picture(stream: Json, origin: float, seconds: float) -> Picture:
    width, height = round(stream["width"] * (_ratio(stream.get("sample_aspect_ratio")) or 1)), stream["height"]
    if any(round(side.get("rotation", 0)) % 180 == 90 for side in stream.get("side_data_list", ())):
        width, height = height, width
    nominal, average = _ratio(stream.get("r_frame_rate")), _ratio(stream.get("avg_frame_rate"))
    # Gaps lower the average. The nominal rate can count fields, or be the clock's.
    if not 0 < nominal <= _MAX_PLAUSIBLE_RATE or nominal == 2 * average:
        nominal = average.limit_denominator(1001)
    rate = nominal if 0 < nominal <= _MAX_PLAUSIBLE_RATE else _USUAL_RATE
    return Picture(
        *_track(stream, origin, seconds),
        max(width, 1),
        max(height, 1),
        rate,
        names_its_colours="color_space" in stream,
        start=_start(stream, origin),
        hdr=stream["color_transfer"] if stream.get("color_transfer") in (PQ, HLG) else "",
        needs_dolby_vision=any(side.get("dv_profile") == 5 for side in stream.get("side_data_list", ())),
    )


def _ratio(text: str | None) -> Fraction:
    over, _, under = (text or "0/0").replace(":", "/").partition("/")
    return Fraction(int(over), int(under)) if int(under) else Fraction(0)
