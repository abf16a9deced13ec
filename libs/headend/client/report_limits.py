"""Cuts the details of a report down to inventory's limits. Pure.

Media and warnings describe what a source sends, so a streamer does not choose their size. If they had the whole list
refused, one odd source would hide the state of every stream on the machine.
"""

from headend.model import bounds
from headend.v1.streamer_pb2 import Media, StreamStatus, StreamStatuses


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def fit_details(statuses: StreamStatuses) -> None:
    """Bring each stream's media and warnings within their limits, and then the whole list, in place.

    A list that is too long loses its media first, then the words of its warnings, then their codes.
    """
    for entry in statuses.entries:
        if entry.HasField("media"):
            _fit_media(entry.media)
        del entry.warnings[bounds.MAX_WARNINGS :]
        for warning in entry.warnings:
            warning.message = shortened(warning.message, bounds.MAX_ERROR_LENGTH)
            warning.cure = shortened(warning.cure, bounds.MAX_ERROR_LENGTH)
    excess = statuses.ByteSize() - bounds.MAX_REPORTED_STREAMS_BYTES
    for drop in (_drop_media, _drop_words, _drop_warnings):
        for entry in reversed(statuses.entries):
            if excess <= 0:
                return
            before = entry.ByteSize()
            drop(entry)
            excess -= before - entry.ByteSize()


def _fit_media(media: Media) -> None:
    del media.audio[bounds.MAX_AUDIO_TRACKS :]
    for track in media.audio:
        track.codec = shortened(track.codec, bounds.MAX_CODEC_LENGTH)
        track.language = shortened(track.language, bounds.MAX_CODEC_LENGTH)
    if media.HasField("video"):
        video = media.video
        video.codec = shortened(video.codec, bounds.MAX_CODEC_LENGTH)
        for figure in ("width", "height", "fps", "keyframe_interval_seconds"):
            if not 0 <= getattr(video, figure) <= bounds.MAX_INT32:
                video.ClearField(figure)


def _drop_media(entry: StreamStatus) -> None:
    entry.ClearField("media")


def _drop_words(entry: StreamStatus) -> None:
    for warning in entry.warnings:
        warning.message = warning.cure = ""


def _drop_warnings(entry: StreamStatus) -> None:
    entry.ClearField("warnings")
