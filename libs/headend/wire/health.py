"""Reads what streamers report of their streams, and gives a stream's health as the commands and the console show it."""

from functools import lru_cache
from typing import Any

from headend.model import bounds
from headend.model.wording import counted
from headend.v1.health_pb2 import HealthState, StandbyHealth, StandbyState, StreamHealth
from headend.v1.streamer_pb2 import (
    STREAM_STATE_FAILING,
    STREAM_STATE_LIVE,
    StreamStatus,
    StreamStatuses,
)
from headend.wire.layout import ROLE_FROM_PROTO

# The code of the warning that a copy of an archive lacks footage which another machine has.
COPY_INCOMPLETE = "copy_incomplete"

_LONGEST_BARE_ENTRY_BYTES = 2 * bounds.MAX_NAME_LENGTH + 100


def has_video(entry: StreamStatus) -> bool:
    """Tells whether video flows and can be watched or pulled, even if it is not recorded."""
    return entry.state == STREAM_STATE_LIVE or (entry.state == STREAM_STATE_FAILING and entry.not_recording)


def is_complete(statuses: StreamStatuses) -> bool:
    """Tells whether the list has room for more. A full one may leave out streams that the machine does run."""
    return statuses.ByteSize() + _LONGEST_BARE_ENTRY_BYTES < bounds.MAX_REPORTED_STREAMS_BYTES


@lru_cache(maxsize=32)
def state_name(state: int) -> str:
    """Returns a state as JSON and metrics spell it. One that a newer server adds is `unknown`."""
    known = HealthState.DESCRIPTOR.values_by_number.get(state)
    return known.name.removeprefix("HEALTH_STATE_").lower() if known else "unknown"


def standby_state_name(state: int) -> str:
    known = StandbyState.DESCRIPTOR.values_by_number.get(state)
    return known.name.removeprefix("STANDBY_STATE_").lower() if known else "unknown"


def standby_to_json(standby: StandbyHealth) -> dict[str, Any]:
    state, streamer = standby_state_name(standby.state), standby.streamer or None
    return {"stream": standby.stream, "state": state, "streamer": streamer, "detail": standby.detail}


def health_to_json(health: StreamHealth) -> dict[str, Any]:
    """Returns the health as plain values. A figure that is not known is None. Few streams have a `standby`."""
    video, processing = health.media.video, health.processing
    picture = {
        "codec": video.codec,
        "width": video.width or None,
        "height": video.height or None,
        "fps": round(video.fps, 2) or None,
        "keyframe_interval_seconds": round(video.keyframe_interval_seconds, 2) or None,
    }
    return {
        "stream": health.stream,
        "state": state_name(health.state),
        "detail": health.detail,
        "ingest": health.ingest or None,
        "viewers": health.viewers,
        **({"standby": standby_to_json(health.standby)} if health.HasField("standby") else {}),
        "video": picture if health.media.HasField("video") else None,
        "audio": [{"codec": track.codec, "language": track.language} for track in health.media.audio],
        "remuxed": processing.remuxed,
        "converted_audio_tracks": processing.converted_audio_tracks,
        "failures": [
            {"streamer": each.streamer, "role": _role(each.role), "error": each.error} for each in health.failures
        ],
        "warnings": [
            {
                "streamer": each.streamer,
                "role": _role(each.role),
                "code": each.warning.code,
                "message": each.warning.message or each.warning.code.replace("_", " "),
                "cure": each.warning.cure,
            }
            for each in health.warnings
        ],
    }


def media_in_words(health: dict[str, Any]) -> dict[str, str]:
    """Describes the `video`, the `sound` and the `processing` of a `health_to_json`. What is not known is empty."""
    video, converted = health["video"] or {}, health["converted_audio_tracks"]
    picture = [
        video.get("codec"),
        video.get("width") and video["height"] and f"{video['width']}x{video['height']}",
        video.get("fps") and f"{video['fps']:g} fps",
        (interval := video.get("keyframe_interval_seconds")) and f"a keyframe every {interval:g} s",
    ]
    tracks = [track["codec"] + (track["language"] and f" ({track['language']})") for track in health["audio"]]
    work = [health["remuxed"] and "remuxed", converted and f"{counted(converted, 'sound track')} converted to AAC"]
    return {
        "video": ", ".join(filter(None, picture)),
        "sound": ", ".join(tracks) or ("none" if video else ""),
        "processing": ", ".join(filter(None, work)),
    }


def _role(number: int) -> str:
    return str(ROLE_FROM_PROTO.get(number, f"unknown_{number}"))
