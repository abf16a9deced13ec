"""Reduces a stream's health to what the summary and the metrics count. Pure."""

from functools import lru_cache
from typing import NamedTuple

from headend.placement.api.health import Health, Standby
from headend.v1.health_pb2 import HealthState, StandbyState
from headend.v1.streamer_pb2 import StreamStatus

HEIGHTS = (360, 576, 720, 1080, 1440, 2160)
FRAME_RATES = (5, 15, 30, 60)
KEYFRAME_SECONDS = (1, 2, 4, 10)

_TOLERANCE = 1.05  # a measured 30.2 frames a second is a stream of 30


class Tracks(NamedTuple):
    """What a stream with video holds. A figure is given as its class, and is "" if it is not known."""

    video_codec: str
    audio_codecs: frozenset[str]
    height: str
    frame_rate: str
    keyframe_seconds: str
    remuxed: bool
    converts_audio: bool


class Tally(NamedTuple):
    """How one stream counts. Most streams have the same as many others."""

    state: HealthState.ValueType
    standby: StandbyState.ValueType | None
    short_of_copies: bool
    troubled: bool  # it has a failure or a warning
    warnings: frozenset[str]  # their codes
    tracks: Tracks | None


def tally_of(health: Health, standby: Standby | None, short_of_copies: bool) -> Tally:
    codes = frozenset(warning.code for _, _, entry in health.warners for warning in entry.warnings)
    troubled = bool(health.failures or health.warners)
    state = standby.state if standby else None
    return Tally(health.state, state, short_of_copies, troubled, codes, tracks_of(health.entry))


def tracks_of(entry: StreamStatus | None) -> Tracks | None:
    if entry is None:
        return None
    media, processing = entry.media, entry.processing
    video, audio = media.video, frozenset([track.codec for track in media.audio])
    figures = video.height, video.fps, video.keyframe_interval_seconds
    return _tracks(video.codec, audio, *figures, processing.remuxed, bool(processing.converted_audio_tracks))


@lru_cache(maxsize=1024)
def _tracks(
    codec: str, audio: frozenset[str], height: int, fps: float, keyframes: float, remuxed: bool, converts: bool
) -> Tracks:
    classes = _class_of(height, HEIGHTS), _class_of(fps, FRAME_RATES), _class_of(keyframes, KEYFRAME_SECONDS)
    return Tracks(codec, audio, *classes, remuxed, converts)


def _class_of(figure: float, classes: tuple[int, ...]) -> str:
    """Return the lowest class that holds the figure, or "" if the figure is not known."""
    if figure:
        for most in classes:
            if figure <= most * _TOLERANCE:
                return str(most)
    return "+Inf" if figure else ""
