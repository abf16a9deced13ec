"""Calls to the renderer. The rows are printed, so they hold no secret."""

from collections.abc import AsyncIterator

from google.protobuf.json_format import MessageToDict

from headend.access.redaction import SECRET_FIELDS
from headend.cli.remote.client import ServiceClient
from headend.cli.remote.enum_names import enum_name
from headend.cli.terminal.output import Row
from headend.client.config import retention_of
from headend.model.duration import format_duration
from headend.model.names import HIDDEN
from headend.model.urls import redacted_referer, redacted_source
from headend.v1.renderer_pb2 import StreamConfig, WatchConfigRequest
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from headend.wire.layout import ROLE_FROM_PROTO
from headend.wire.streams import source_options_from_proto, transcode_from_proto


async def config_updates(client: ServiceClient, streamer: str) -> AsyncIterator[Row]:
    """Yields a streamer's config as a snapshot and then as differences. After a break it resumes from the last one."""
    stub = RendererServiceStub(client.channel)
    request = WatchConfigRequest(streamer=streamer, knows_standby=True)
    streams: list[Row] = []
    removed: list[str] = []
    async for chunk in client.follow(lambda: stub.WatchConfig(request)):
        if chunk is not None:
            streams += map(_config, chunk.streams)
            removed += chunk.removed
            if not chunk.last_chunk:
                continue
            request.version = chunk.version
            if chunk.snapshot or streams or removed:
                heading = {"snapshot": chunk.snapshot, "revision": chunk.revision, "version": chunk.version}
                yield {**heading, "streams": streams, "removed": removed}
        streams, removed = [], []


def _config(config: StreamConfig) -> Row:
    row = MessageToDict(config, preserving_proto_field_name=True)
    row["role"] = enum_name(ROLE_FROM_PROTO, config.role)
    if config.sources:
        row["sources"] = [redacted_source(source) for source in config.sources]
    row |= dict.fromkeys(row.keys() & SECRET_FIELDS, HIDDEN)
    if config.HasField("transcode"):
        transcode = transcode_from_proto(config.transcode)
        row["transcode"] |= {"device": transcode.device, "video_codec": transcode.video_codec}
    options = source_options_from_proto(config.source_options)
    if options.referer:
        row["source_options"]["referer"] = redacted_referer(options.referer)
    if options.rtsp_transport:
        row["source_options"]["rtsp_transport"] = options.rtsp_transport
    if (retention := retention_of(config)).HasField("max_age"):
        shown = row["retention"].get("outside_holds", row["retention"])
        shown["max_age"] = format_duration(retention.max_age.ToTimedelta())
    return row
