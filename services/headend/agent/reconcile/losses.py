"""What is lost of a stream whose video arrives: why it is not recorded, and the warnings with their cures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from headend.agent.reconcile.codecs import CODECS, Output, video_codec
from headend.agent.reconcile.errors import Cause, ErrorKind, MediaError
from headend.agent.reconcile.paths import NO_FRAME_SECONDS, ObservedPath

FIRST_WRITE_SECONDS = 30.0  # a recording begins at a keyframe
_RESTART_SECONDS = 2.0  # after an error, MediaMTX's recorder writes what it holds and then pauses for this long
_TRANSCODE = "set transcode on the stream"


@dataclass(frozen=True, slots=True)
class Loss:
    """One warning. `code` is for programs and metrics."""

    code: str
    message: str
    cure: str = ""


def recording_failure(seen: ObservedPath, error: MediaError | None) -> str:
    """Return why the frames of a path that records do not reach the disk, or "" if they do or still may."""
    video, codec = seen.video, CODECS.get(video_codec(seen.tracks))
    if error is not None and not error.repeated and (video.written_time or 0.0) > error.time + _RESTART_SECONDS:
        error = None
    patience = FIRST_WRITE_SECONDS if video.awaits_disk else NO_FRAME_SECONDS + video.keyframe_seconds
    # Frames that stop altogether stop being written first, and that is no fault of the recording.
    overdue = video.unwritten_seconds >= patience and video.silent_seconds < video.unwritten_seconds / 2
    if codec is not None and Output.ARCHIVE not in codec.outputs and (error or overdue or video.awaits_disk):
        return f"cannot record: the archive cannot hold {codec.name} video: {_TRANSCODE}"
    if error is not None and error.cause is Cause.TIME_STAMPS and "MPEG-1/2 Audio" in seen.tracks:
        return f"cannot record: MP2 and MP3 sound break the recording: have the source send AAC, or {_TRANSCODE}"
    if error is not None:
        return error.text
    if overdue and video.awaits_disk:
        advice = f"a recording begins at a keyframe, so have the source send them more often, or {_TRANSCODE}"
        return f"cannot record: frames arrive, but none has reached the disk: {advice}"
    return "cannot record: frames arrive, but they have stopped reaching the disk" if overdue else ""


@lru_cache(maxsize=1024)
def codec_losses(tracks: tuple[str, ...], outputs: frozenset[Output]) -> tuple[Loss, ...]:
    """Return which of `tracks` do not reach which of `outputs`."""
    losses = []
    for track in dict.fromkeys(tracks):
        codec = CODECS.get(track)
        if codec is None:  # such as a camera's events. Nobody expects them in a player
            if Output.ARCHIVE in outputs:
                message = "a track that holds data, or is in an unknown codec, is not recorded"
                losses.append(Loss("track_not_recorded", message, "if it is sound, have the source send AAC"))
            continue
        what, lost = f"the {codec.name} {'video' if codec.video else 'sound'}", outputs - codec.outputs
        cure = _TRANSCODE if codec.video else f"have the source send AAC, or {_TRANSCODE}"
        if Output.ARCHIVE in lost:
            losses.append(Loss("track_not_recorded", f"{what} cannot be recorded", cure))
        if protocols := [output for output in Output if output in lost and output is not Output.ARCHIVE]:
            listed = " or ".join(filter(None, [", ".join(protocols[:-1]), protocols[-1]]))
            losses.append(Loss("track_not_played", f"{what} does not play over {listed}", cure))
    return tuple(losses)


def logged_losses(warnings: Iterable[MediaError]) -> Iterator[Loss]:
    """Yield the loss that each of MediaMTX's warnings stands for, unless `codec_losses` says it or nothing is lost."""
    for warning in warnings:
        match warning.kind, warning.cause:
            case ErrorKind.SOURCE, Cause.SKIPPED_TRACK:
                yield Loss("track_skipped", warning.text, "have the source send it as H.264, H.265 or AAC")
            case _, Cause.SKIPPED_TRACK | Cause.UNSUPPORTED_CODEC | Cause.OVERSIZED_PACKETS:
                pass
            case ErrorKind.HLS, _:
                yield Loss("hls_failing", f"HLS fails: {warning.text}", f"if it goes on, {_TRANSCODE}")
            case ErrorKind.RECORDING, Cause.SLOW_READER:
                message = "frames are missing from the recording, because the disk is too slow"
                yield Loss("slow_disk", message, "record fewer streams on this disk")
            case _, Cause.SLOW_READER:
                message = "frames are dropped for a viewer or a streamer that reads too slowly"
                yield Loss("slow_reader", message, "check its network, or lower the bitrate with transcode")
            case _, Cause.PACKETS_LOST:
                cure = "check the network, and for RTSP set source_options.rtsp_transport to tcp"
                yield Loss("packets_lost", warning.text, cure)
            case _, Cause.LATE_SAMPLES | Cause.TRACK_DISCARDED:
                yield Loss("packets_lost", warning.text, "check the network and the source's clock")
            case _, Cause.UNDECODABLE:
                yield Loss("undecodable_packets", warning.text, "check the network and the source's encoder")
            case _:
                yield Loss("media_server", f"MediaMTX warns: {warning.text}")
