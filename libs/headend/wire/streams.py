"""A stream's settings, to and from protobuf. The etag and the times are the inventory's, and are left alone."""

from collections.abc import Container
from datetime import timedelta
from functools import lru_cache

from headend.model import bounds
from headend.model.errors import InvalidError, Violation
from headend.model.stream import (
    NO_CHANNEL,
    NO_SOURCE_OPTIONS,
    Channel,
    Device,
    Dvr,
    Preemption,
    Rendition,
    RtspTransport,
    SourceOptions,
    Stream,
    Transcode,
    VideoCodec,
    WhenFull,
)
from headend.model.validation import valid_stream
from headend.v1 import stream_pb2
from headend.wire.enums import paired, unknown_value
from headend.wire.kept import stated

DEVICE_TO_PROTO, DEVICE_FROM_PROTO = paired(Device, stream_pb2.Device.Value, "DEVICE")
VIDEO_CODEC_TO_PROTO, VIDEO_CODEC_FROM_PROTO = paired(VideoCodec, stream_pb2.VideoCodec.Value, "VIDEO_CODEC")
TRANSPORT_TO_PROTO, TRANSPORT_FROM_PROTO = paired(RtspTransport, stream_pb2.RtspTransport.Value, "RTSP_TRANSPORT")
WHEN_FULL_TO_PROTO, WHEN_FULL_FROM_PROTO = paired(WhenFull, stream_pb2.WhenFull.Value, "WHEN_FULL")
PREEMPTION_TO_PROTO, PREEMPTION_FROM_PROTO = paired(Preemption, stream_pb2.Preemption.Value, "PREEMPTION")

_STREAM = Stream(name="")
_TRANSCODE = Transcode()
_DVR = Dvr()
# What a timedelta can hold. A retention beyond it is clamped, and then refused as too long.
_MAX_SECONDS = 999_999_990 * 86_400
# Most streams have the same few labels, transcodes and retentions. So many of each are decoded once and shared.
_SHARED_VALUES = 1024
_LONGEST_SHARED = 512  # bytes or characters. Input that is not validated yet may be of any size.


def stream_to_proto(stream: Stream) -> stream_pb2.Stream:
    """Writes every default out. `cpu_percent` stays absent, because its default follows the transcoding."""
    message = stream_pb2.Stream()  # setting its fields is several times faster than keyword arguments
    message.name, message.title, message.namespace = stream.name, stream.title, stream.namespace
    message.disabled, message.priority, message.bitrate_kbps = stream.disabled, stream.priority, stream.bitrate_kbps
    message.play_token, message.publish_key = stream.play_token, stream.publish_key
    message.sources.extend(stream.sources)
    if stream.labels:
        message.labels.extend(stream.labels)
    if stream.transcode is not None:
        message.transcode.CopyFrom(transcode_to_proto(stream.transcode))
    if stream.cpu_percent is not None:
        message.cpu_percent = stream.cpu_percent
    # These three stay absent at their defaults, so that other streams keep their stored bytes.
    if stream.private:
        message.private = True
    if stream.standby:
        message.standby = True
    if stream.preemption is not _STREAM.preemption:
        message.preemption = PREEMPTION_TO_PROTO[stream.preemption]
    if stream.dvr is not None:
        dvr = message.dvr
        dvr.retention.FromTimedelta(stream.dvr.retention)
        dvr.backups = stream.dvr.backups
        if stream.dvr.when_full is not _DVR.when_full:  # so that other streams keep their stored bytes
            dvr.when_full = WHEN_FULL_TO_PROTO[stream.dvr.when_full]
    # These two stay absent when empty, so that a stream without them keeps its stored bytes and its config's version.
    if (options := stream.source_options) is not NO_SOURCE_OPTIONS and options != NO_SOURCE_OPTIONS:
        message.source_options.CopyFrom(source_options_to_proto(options))
    if (channel := stream.channel) is not NO_CHANNEL and channel != NO_CHANNEL:
        message.channel.CopyFrom(
            stream_pb2.Channel(id=channel.id, number=channel.number, logo_url=channel.logo_url, group=channel.group)
        )
    return message


def stream_to_apply(stream: Stream) -> stream_pb2.Stream:
    """Writes a stream for an apply, which clears the source options and the channel only if they are there, empty."""
    message = stream_to_proto(stream)
    message.source_options.SetInParent()
    message.channel.SetInParent()
    message.private = stream.private  # absent would keep the stored value
    if stream.dvr is not None:
        message.dvr.when_full = WHEN_FULL_TO_PROTO[stream.dvr.when_full]  # unspecified would keep the stored value
    return stated(message)


def stream_from_proto(message: stream_pb2.Stream) -> Stream:
    """Reads a message that Headend wrote itself. Anyone else's goes through `checked_stream`."""
    has = message.HasField
    labels = message.labels[:]  # slicing a repeated field is several times faster than iterating over it
    return Stream(
        message.name,
        message.title,
        message.namespace,
        _labels(labels) if labels else (),
        tuple(message.sources[:]),
        message.disabled,
        message.priority,
        _shared_transcode(message.transcode) if has("transcode") else None,
        _shared_dvr(message.dvr) if has("dvr") else None,
        message.bitrate_kbps or (0 if has("bitrate_kbps") else _STREAM.bitrate_kbps),
        message.cpu_percent if has("cpu_percent") else None,
        message.play_token,
        message.publish_key,
        source_options_from_proto(message.source_options) if has("source_options") else NO_SOURCE_OPTIONS,
        _channel_from_proto(message.channel) if has("channel") else NO_CHANNEL,
        message.private,
        message.standby,
        PREEMPTION_FROM_PROTO.get(message.preemption, _STREAM.preemption),
    )


def checked_stream(message: stream_pb2.Stream, stored_sources: Container[str] = ()) -> Stream:
    """Reads and validates a stream. Raises InvalidError, whose fields are paths within the message."""
    stream = stream_from_proto(message)
    violations = unknown_value("preemption", message.preemption, PREEMPTION_FROM_PROTO)
    if stream.transcode is not None:
        violations += unknown_value("transcode.device", message.transcode.device, DEVICE_FROM_PROTO)
        violations += unknown_value("transcode.video_codec", message.transcode.video_codec, VIDEO_CODEC_FROM_PROTO)
    if stream.source_options is not NO_SOURCE_OPTIONS:
        transport = message.source_options.rtsp_transport
        violations += unknown_value("source_options.rtsp_transport", transport, TRANSPORT_FROM_PROTO)
    if stream.dvr is not None:
        violations += unknown_value("dvr.when_full", message.dvr.when_full, WHEN_FULL_FROM_PROTO)
    if stream.dvr is not None and not 0 <= message.dvr.retention.nanos < 10**9:
        violations.append(Violation("dvr.retention", "must have from 0 to 999,999,999 nanos"))
    try:
        stream = valid_stream(stream, stored_sources)
    except InvalidError as error:
        violations += error.violations
    if violations:
        raise InvalidError(violations[: bounds.MAX_REPORTED_VIOLATIONS])
    return stream


def transcode_to_proto(transcode: Transcode) -> stream_pb2.Transcode:
    return stream_pb2.Transcode(
        device=DEVICE_TO_PROTO[transcode.device],
        video_codec=VIDEO_CODEC_TO_PROTO[transcode.video_codec],
        video_kbps=transcode.video_kbps,
        width=transcode.width,
        height=transcode.height,
        fps=transcode.fps,
        audio_kbps=transcode.audio_kbps,
        renditions=[stream_pb2.Rendition(height=r.height, video_kbps=r.video_kbps) for r in transcode.renditions],
    )


def transcode_from_proto(message: stream_pb2.Transcode) -> Transcode:
    has = message.HasField
    return Transcode(
        device=DEVICE_FROM_PROTO.get(message.device, _TRANSCODE.device),
        video_codec=VIDEO_CODEC_FROM_PROTO.get(message.video_codec, _TRANSCODE.video_codec),
        video_kbps=message.video_kbps if has("video_kbps") else None,
        width=message.width if has("width") else None,
        height=message.height if has("height") else None,
        fps=message.fps if has("fps") else None,
        audio_kbps=message.audio_kbps if has("audio_kbps") else None,
        renditions=tuple(Rendition(each.height, each.video_kbps) for each in message.renditions),
    )


def source_options_to_proto(options: SourceOptions) -> stream_pb2.SourceOptions:
    transport = options.rtsp_transport
    return stream_pb2.SourceOptions(
        user_agent=options.user_agent,
        referer=options.referer,
        rtsp_transport=TRANSPORT_TO_PROTO[transport] if transport else stream_pb2.RTSP_TRANSPORT_UNSPECIFIED,
        program=options.program,
        tls_fingerprint=options.tls_fingerprint,
    )


def source_options_from_proto(message: stream_pb2.SourceOptions) -> SourceOptions:
    if not message.ByteSize():  # as in most streams of an apply: the shared value spares them all later checks
        return NO_SOURCE_OPTIONS
    return SourceOptions(
        user_agent=message.user_agent,
        referer=message.referer,
        rtsp_transport=TRANSPORT_FROM_PROTO.get(message.rtsp_transport),
        program=message.program if message.HasField("program") else None,
        tls_fingerprint=message.tls_fingerprint,
    )


def _labels(labels: list[str]) -> tuple[str, ...]:
    return _shared_labels(*labels) if len("".join(labels)) + len(labels) <= _LONGEST_SHARED else tuple(labels)


@lru_cache(_SHARED_VALUES)
def _shared_labels(*labels: str) -> tuple[str, ...]:
    return labels


def _shared_transcode(message: stream_pb2.Transcode) -> Transcode:
    value = message.SerializeToString()
    return _transcode_in(value) if len(value) <= _LONGEST_SHARED else transcode_from_proto(message)


@lru_cache(_SHARED_VALUES)
def _transcode_in(value: bytes) -> Transcode:
    return transcode_from_proto(stream_pb2.Transcode.FromString(value))


def _shared_dvr(message: stream_pb2.Dvr) -> Dvr:
    value = message.SerializeToString()
    return _dvr_in(value) if len(value) <= _LONGEST_SHARED else _dvr_from_proto(message)


@lru_cache(_SHARED_VALUES)
def _dvr_in(value: bytes) -> Dvr:
    return _dvr_from_proto(stream_pb2.Dvr.FromString(value))


def _channel_from_proto(message: stream_pb2.Channel) -> Channel:
    return Channel(message.id, message.number, message.logo_url, message.group) if message.ByteSize() else NO_CHANNEL


def _dvr_from_proto(message: stream_pb2.Dvr) -> Dvr:
    when_full = WHEN_FULL_FROM_PROTO.get(message.when_full, _DVR.when_full)
    if not message.HasField("retention"):
        return Dvr(_DVR.retention, message.backups, when_full)
    retention = message.retention
    seconds = retention.seconds
    if abs(seconds) > _MAX_SECONDS:
        seconds = _MAX_SECONDS if seconds > 0 else -_MAX_SECONDS
    return Dvr(timedelta(0, seconds, retention.nanos // 1000), message.backups, when_full)
