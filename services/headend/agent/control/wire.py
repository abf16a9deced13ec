"""Converts between the API's messages and the values of `reconcile`."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path

from headend.agent.archive import segment_duration
from headend.agent.reconcile.codecs import CODECS, video_codec
from headend.agent.reconcile.desired import DesiredStream, Recording
from headend.agent.reconcile.paths import State
from headend.agent.reconcile.reconciler import Details, Status
from headend.agent.settings import Settings, address
from headend.client.config import retention_of
from headend.model import bounds
from headend.model.names import valid_stream_name
from headend.model.roles import SOURCE_ROLES
from headend.model.stream import Dvr
from headend.v1.renderer_pb2 import StreamConfig
from headend.v1.streamer_pb2 import (
    AudioTrack,
    Endpoints,
    Media,
    Processing,
    StreamState,
    StreamStatus,
    StreamWarning,
    VideoTrack,
)
from headend.wire.enums import paired
from headend.wire.layout import ROLE_FROM_PROTO, ROLE_TO_PROTO
from headend.wire.streams import source_options_from_proto, transcode_from_proto

_FRAMING_BYTES = 3
_STATE_TO_PROTO, _ = paired(State, StreamState.Value, "STREAM_STATE")


def desired_stream_from_proto(stream: StreamConfig, folder_for: Callable[[str], Path] | None) -> DesiredStream:
    """Convert a stream's config. `folder_for` is None on a machine without an archive disk.

    Raises ValueError for a name or role that could not even be reported.
    """
    if stream.role not in ROLE_FROM_PROTO:
        raise ValueError(f"its role, {stream.role}, is unknown to this version")
    name, recording, config_error = valid_stream_name(stream.name), None, ""
    records = stream.record or stream.record_when_standing_in
    if records and folder_for is None:
        config_error = "cannot record: the agent was started without --archive"
    elif records and folder_for is not None:
        retention = timedelta(seconds=retention_of(stream).max_age.seconds) or Dvr().retention
        try:
            recording = Recording(str(folder_for(name)), segment_duration(retention).total_seconds())
        except LookupError as error:
            config_error = f"cannot record: {error}"
    return DesiredStream(
        name=name,
        role=ROLE_FROM_PROTO[stream.role],
        sources=tuple(stream.sources),
        transcode=transcode_from_proto(stream.transcode) if stream.HasField("transcode") else None,
        ingest=stream.ingest.streamer,
        ingest_url=stream.ingest.rtsp_url,
        ingest_hls_url=stream.ingest.hls_url,
        standby_wanted=stream.standby_wanted,
        standby=stream.standby.streamer,
        standby_url=stream.standby.rtsp_url,
        standby_hls_url=stream.standby.hls_url,
        recording=recording if stream.record else None,
        stand_in_recording=None if stream.record else recording,
        play_token=stream.play_token,
        publish_key=stream.publish_key,
        other_publish_keys=tuple(stream.other_publish_keys),
        peer_key=stream.peer_key,
        link_keys=tuple(stream.link_keys),
        recorded_elsewhere=bool(stream.archive_peers),
        config_error=config_error,
        source_options=source_options_from_proto(stream.source_options),
    )


def statuses_to_proto(statuses: Mapping[str, Status]) -> list[StreamStatus]:
    """Convert as many statuses as fit one report.

    Errors are shortened before any stream is left out, and edges are left out first. Media and warnings do not
    count here, because the reporter cuts them down to the room that is left.
    """
    reported = {name: status for name, status in statuses.items() if status.state is not State.IDLE or status.error}
    entries = [
        StreamStatus(
            name=name,
            role=ROLE_TO_PROTO[status.role],
            state=_STATE_TO_PROTO[status.state],
            error=status.error,
            bitrate_kbps=status.bitrate_kbps,
            ingest=status.ingest,
            not_recording=status.not_recording,
            viewers=status.viewers,
            unnoticed_seconds=status.unnoticed_seconds,
            processing=_processing(status),
        )
        for name, status in reported.items()
    ]
    entries = _fitted(entries)
    for entry in entries:
        status = reported[entry.name]
        entry.warnings.extend(StreamWarning(code=w.code, message=w.message, cure=w.cure) for w in status.warnings)
        if status.details is not None:
            entry.media.CopyFrom(media_to_proto(status.details))
    return entries


def _processing(status: Status) -> Processing | None:
    if status.details is None or status.role not in SOURCE_ROLES:
        return None
    return Processing(remuxed=status.details.remuxed, converted_audio_tracks=status.details.converted_sound_tracks)


def media_to_proto(details: Details) -> Media:
    codecs = [CODECS[track] for track in details.tracks if track in CODECS]
    media = Media(audio=[AudioTrack(codec=codec.name) for codec in codecs if not codec.video])
    if track := video_codec(details.tracks):
        media.video.CopyFrom(
            VideoTrack(
                codec=CODECS[track].name,
                width=details.width,
                height=details.height,
                fps=details.frame_rate,
                keyframe_interval_seconds=details.keyframe_seconds,
            )
        )
    return media


def _fitted(entries: list[StreamStatus]) -> list[StreamStatus]:
    for longest in (bounds.MAX_ERROR_LENGTH, 120, 30, 1):
        for entry in entries:
            if len(entry.error) > longest:
                entry.error = entry.error[: longest - 1] + "…"
        if (size := sum(entry.ByteSize() + _FRAMING_BYTES for entry in entries)) <= bounds.MAX_REPORTED_STREAMS_BYTES:
            return entries
    entries.sort(key=lambda entry: (entry.role, entry.name))
    while size > bounds.MAX_REPORTED_STREAMS_BYTES:
        size -= entries.pop().ByteSize() + _FRAMING_BYTES
    return entries


def archives_to_report(names: Iterable[str]) -> list[str]:
    """Return as many names as fit one report. An archive that is left out gets no instruction, and so is kept."""
    reported, size = [], 0
    for name in sorted(names):
        if (size := size + len(name) + _FRAMING_BYTES) > bounds.MAX_REPORTED_ARCHIVES_BYTES:
            break
        reported.append(name)
    return reported


def endpoints(settings: Settings) -> Endpoints:
    """Return the URLs at which others reach this machine."""
    host, ports = settings.advertise, settings.ports
    return Endpoints(
        rtsp_url=settings.url("rtsp", ports.rtsp),
        hls_url=settings.url("http", ports.hls),
        rtmp_url=settings.url("rtmp", ports.rtmp),
        srt_url=f"srt://{address(host, ports.srt)}",
        whep_url=settings.url("http", ports.webrtc) if settings.webrtc else "",
        archive_url=settings.url("http", ports.archive),
        view_url=settings.url("http", ports.archive),
    )
