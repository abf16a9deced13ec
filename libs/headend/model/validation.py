"""Validates streams, streamers and statuses, for the cluster file and the API alike.

Each function returns the value in its normal form, or raises InvalidError with everything that is wrong with it. A
value that is already normal is returned itself, since one Apply may hold a million of them.
"""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial

from headend.model import bounds
from headend.model.duration import format_duration
from headend.model.errors import InvalidError, Violation
from headend.model.names import (
    valid_fingerprint,
    valid_header,
    valid_key,
    valid_label,
    valid_line,
    valid_namespace,
    valid_stream_name,
    valid_streamer_name,
    valid_title,
    valid_zone,
)
from headend.model.stream import NO_CHANNEL, NO_SOURCE_OPTIONS, Channel, Dvr, SourceOptions, Stream, Transcode
from headend.model.streamer import Status, Streamer
from headend.model.urls import valid_address, valid_new_source, valid_source


class _Violations(list[Violation]):
    """Collects what is wrong with one value. Each method checks a field, so that all faults are reported at once."""

    __slots__ = ()

    def text(self, field: str, value: str, valid: Callable[[str], str]) -> str:
        try:
            return valid(value)
        except ValueError as error:
            self.append(Violation(field, str(error)))
            return value

    def texts(self, field: str, values: tuple[str, ...], valid: Callable[[str], str], most: int) -> tuple[str, ...]:
        if not self.size(field, len(values), most):
            return values
        try:
            return tuple(map(valid, values))
        except ValueError:
            return tuple(self.text(f"{field}[{index}]", value, valid) for index, value in enumerate(values))

    def labels(self, values: tuple[str, ...]) -> tuple[str, ...]:
        labels = self.texts("labels", values, valid_label, bounds.MAX_LABELS)
        return tuple(dict.fromkeys(labels)) if len(labels) > 1 else labels

    def size(self, field: str, size: int, most: int) -> bool:
        if size > most:
            self.append(Violation(field, f"has {size:,} entries; the limit is {most:,}"))
        return size <= most

    def number(self, field: str, value: float | None, least: int = 0, most: int = bounds.MAX_INT32) -> None:
        # Written so that NaN fails too.
        if value is not None and not least <= value <= most:
            self.append(Violation(field, f"must be from {least} to {most}, not {value}"))


def valid_stream(stream: Stream, stored_sources: Container[str] = ()) -> Stream:
    """`stored_sources` are those that the stream already has. A doubt about one must not block an edit of the rest.

    Inventory checks the name, title, sources, bitrate and keys apart from the other settings, in `stream_drafts`. So no
    rule may join the two groups, and a new rule for one of those five belongs there too.
    """
    found = _Violations()
    found.text("name", stream.name, valid_stream_name)
    if stream.title:
        found.text("title", stream.title, valid_title)
    namespace = stream.namespace and found.text("namespace", stream.namespace, valid_namespace)
    labels = stream.labels and found.labels(stream.labels)
    check = partial(_valid_edited_source, stored_sources) if stored_sources else valid_new_source
    sources = found.texts("sources", stream.sources, check, bounds.MAX_SOURCES)
    found.number("priority", stream.priority, bounds.MIN_INT32)
    if stream.transcode is not None:
        _check_transcode(stream.transcode, found)
    if stream.dvr is not None:
        _check_dvr(stream.dvr, found)
    found.number("bitrate_kbps", stream.bitrate_kbps)
    found.number("cpu_percent", stream.cpu_percent, 0, 100)
    if stream.play_token:
        found.text("play_token", stream.play_token, valid_key)
    if stream.publish_key:
        found.text("publish_key", stream.publish_key, valid_key)
    if stream.source_options is not NO_SOURCE_OPTIONS or stream.channel is not NO_CHANNEL:
        options, channel = _normal_options(stream.source_options, found), _normal_channel(stream.channel, found)
        if options != stream.source_options or channel != stream.channel:
            stream = replace(stream, source_options=options, channel=channel)
    if found:
        raise InvalidError(found)
    if namespace == stream.namespace and labels == stream.labels and sources == stream.sources:
        return stream
    return replace(stream, namespace=namespace, labels=labels, sources=sources)


def valid_streamer(streamer: Streamer) -> Streamer:
    found = _Violations()
    found.text("name", streamer.name, valid_streamer_name)
    normal = replace(
        streamer,
        namespace=found.text("namespace", streamer.namespace, valid_namespace),
        labels=found.labels(streamer.labels),
        private_url=found.text("private_url", streamer.private_url, valid_address),
        public_url=found.text("public_url", streamer.public_url, valid_address),
        zone=streamer.zone and found.text("zone", streamer.zone, valid_zone),
    )
    found.number("limits.streams", streamer.limits.streams)
    found.number("limits.network_kbps", streamer.limits.network_kbps)
    found.number("limits.dvr_percent", streamer.limits.dvr_percent, 0, 100)
    found.number("limits.cpu_percent", streamer.limits.cpu_percent, 0, 100)
    if found:
        raise InvalidError(found)
    return streamer if normal == streamer else normal


def valid_status(status: Status) -> Status:
    found = _Violations()
    found.number("gpus", status.gpus)
    found.number("archive_disks", status.archive_disks)
    found.number("archive_gb", status.archive_gb)
    found.number("cpu_percent", status.cpu_percent, 0, 100)
    found.number("network_kbps", status.network_kbps)
    found.number("dvr_percent", status.dvr_percent, 0, 100)
    for field, names in (("archives", status.archives), ("running", status.running or ())):
        if found.size(field, len(names), bounds.MAX_ARCHIVES):
            for name in sorted(names):
                found.text(field, name, valid_stream_name)
    if found:
        raise InvalidError(found[: bounds.MAX_REPORTED_VIOLATIONS])
    return status


def _valid_edited_source(stored_sources: Container[str], url: str) -> str:
    return valid_source(url) if url in stored_sources else valid_new_source(url)


def _normal_options(options: SourceOptions, found: _Violations) -> SourceOptions:
    found.number("source_options.program", options.program, 1, bounds.MAX_PROGRAM)
    return replace(
        options,
        user_agent=found.text("source_options.user_agent", options.user_agent, valid_header),
        referer=found.text("source_options.referer", options.referer, valid_header),
        tls_fingerprint=found.text("source_options.tls_fingerprint", options.tls_fingerprint, valid_fingerprint),
    )


def _normal_channel(channel: Channel, found: _Violations) -> Channel:
    return Channel(
        id=found.text("channel.id", channel.id, valid_line),
        number=found.text("channel.number", channel.number, valid_line),
        logo_url=found.text("channel.logo_url", channel.logo_url, partial(valid_line, most=bounds.MAX_URL_LENGTH)),
        group=found.text("channel.group", channel.group, valid_line),
    )


def _check_transcode(transcode: Transcode, found: _Violations) -> None:
    found.number("transcode.video_kbps", transcode.video_kbps, 1)
    found.number("transcode.width", transcode.width, 1, bounds.MAX_PIXELS)
    found.number("transcode.height", transcode.height, 1, bounds.MAX_PIXELS)
    found.number("transcode.fps", transcode.fps, 1, bounds.MAX_FPS)
    found.number("transcode.audio_kbps", transcode.audio_kbps, 1)
    if transcode.renditions and found.size("transcode.renditions", len(transcode.renditions), bounds.MAX_RENDITIONS):
        _check_renditions(transcode, found)


def _check_renditions(transcode: Transcode, found: _Violations) -> None:
    for field in ("video_kbps", "width", "height"):
        if getattr(transcode, field) is not None:
            found.append(
                Violation(f"transcode.{field}", "cannot be set together with renditions, which have their own")
            )
    for index, rendition in enumerate(transcode.renditions):
        place = f"transcode.renditions[{index}]"
        found.number(f"{place}.height", rendition.height, 1, bounds.MAX_PIXELS)
        found.number(f"{place}.video_kbps", rendition.video_kbps, 1, bounds.MAX_RENDITION_KBPS)
        if rendition in transcode.renditions[:index]:
            found.append(Violation(place, "is the same as an earlier rendition"))


def _check_dvr(dvr: Dvr, found: _Violations) -> None:
    if not bounds.MIN_RETENTION <= dvr.retention <= bounds.MAX_RETENTION:
        least, most, given = map(format_duration, (bounds.MIN_RETENTION, bounds.MAX_RETENTION, dvr.retention))
        found.append(Violation("dvr.retention", f"must be from {least} to {most}, not {given}"))
    found.number("dvr.backups", dvr.backups, 0, bounds.MAX_BACKUPS)
