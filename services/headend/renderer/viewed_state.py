"""Says how a stream is doing, in words for its viewers. Pure.

A streamer's error may name the source's address or a folder, so a viewer gets only the fixed words of its kind.
"""

import re

from headend.model.stream import PUBLISH_SOURCE, Dvr
from headend.renderer.entries import RenderContext
from headend.renderer.inputs import Layout
from headend.renderer.locating import online_ingests
from headend.v1 import health_pb2 as pb
from headend.v1.clients_pb2 import ViewedStream
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import STREAM_STATE_FAILING
from headend.wire.health import has_video

_SEE_WHY = "An operator sees the details with `headend explain`."
# The first row that matches counts.
_FAILURES = [
    (
        r"refused the pass|forbids access",
        "The source refuses the login.",
        "An operator must correct the password in the stream's source.",
    ),
    (
        r"has no stream at|refused the request",
        "The source has no video at the address that is set for it.",
        "An operator must correct the stream's source.",
    ),
    (
        r"certificate",
        "The source's certificate is not trusted.",
        "An operator must renew it, or set the stream's TLS fingerprint.",
    ),
    (
        r"nothing listens|cannot be (resolved|reached)|it may be off",
        "The source cannot be reached.",
        "Check that the camera or encoder is on and connected. The picture then returns by itself.",
    ),
    (
        r"codec|cannot be decoded",
        "The source sends video that cannot be read.",
        "An operator must set the source to H.264, or have the stream transcoded.",
    ),
    (r"MediaMTX|not applied", "The server that takes in the stream has a fault.", _SEE_WHY),
    (r"", "The source sends no video.", f"Check the camera or encoder. {_SEE_WHY}"),
]
_NO_ENCODER = "No encoder is sending the stream.", "The picture starts by itself when one does."


def viewed_stream(stream: Stream, layout: Layout, context: RenderContext) -> ViewedStream:
    """Returns the stream's title, state, tracks and retention."""
    viewed = ViewedStream(title=stream.title)
    if stream.HasField("dvr"):
        viewed.retention.FromTimedelta(stream.dvr.retention.ToTimedelta() or Dvr().retention)
    ingests = [context.machines[name].reports for name in online_ingests(stream, layout, context)]
    entries = [entry for reports in ingests if (entry := reports.of(stream.name))]
    flowing = next((entry for entry in entries if has_video(entry)), None)
    if stream.disabled:
        state, words = pb.HEALTH_STATE_DISABLED, ("The stream is turned off.", "An operator can enable it.")
    elif not stream.sources:
        state, words = pb.HEALTH_STATE_IDLE, ("The stream has no source.", "An operator can give it one.")
    elif not ingests:
        cure = f"It returns by itself when a server can take it. {_SEE_WHY}"
        state, words = pb.HEALTH_STATE_OFF_AIR, ("No server is taking in the stream.", cure)
    elif flowing:
        state, words = pb.HEALTH_STATE_LIVE, ("", "")
        if flowing.HasField("media"):
            viewed.media.CopyFrom(flowing.media)
    elif not any(reports.given for reports in ingests):
        state, words = pb.HEALTH_STATE_UNKNOWN, ("", "")
    elif entries and entries[0].state == STREAM_STATE_FAILING:
        state, words = pb.HEALTH_STATE_FAILING, _failure_words(stream, entries[0].error)
    else:
        waiting = "The stream has no video yet.", "The picture starts by itself."
        state, words = pb.HEALTH_STATE_STARTING, _NO_ENCODER if _is_only_pushed(stream) else waiting
    viewed.state, (viewed.cause, viewed.cure) = state, words
    return viewed


def _failure_words(stream: Stream, error: str) -> tuple[str, str]:
    pattern, cause, cure = next(row for row in _FAILURES if re.search(row[0], error))
    return _NO_ENCODER if not pattern and _is_only_pushed(stream) else (cause, cure)


def _is_only_pushed(stream: Stream) -> bool:
    return stream.sources[:] == [PUBLISH_SOURCE]
