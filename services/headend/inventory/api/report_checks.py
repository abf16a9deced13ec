"""Refuses a report that is malformed or too large, naming the field."""

import re

from headend.model import bounds
from headend.model.names import valid_stream_name, valid_streamer_name
from headend.model.urls import valid_address
from headend.rpc.refusal import checked, exhausted, invalid
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.layout_pb2 import Role
from headend.v1.streamer_pb2 import Hardware, Load, Media, StreamState, StreamStatus

# With the limits on a report's lists, these stay below `status.MAX_STATUS_BYTES`.
MAX_ENDPOINTS_BYTES = 4_000
MAX_TAG_LENGTH = 128
MAX_REVISION = 2**53
MAX_COUNT = 2**62
MAX_DELETION_REASONS = 16
MAX_REASON_LENGTH = 20

_LAST_SECOND = 253_402_300_799  # of the year 9999, after which a time cannot be shown
_ROLES = frozenset(Role.values()) - {0}
_STATES = frozenset(StreamState.values())
_WARNING_CODE = re.compile(f"[a-z0-9_]{{1,{bounds.MAX_WARNING_CODE_LENGTH}}}")


def check_report(report: ReportStatusRequest) -> None:
    """Refuse a bad report, and put a good one in its normal form in place."""
    report.DiscardUnknownFields()
    checked("streamer", report.streamer, valid_streamer_name)
    for field in ("lists_version", "config_version", "cluster_id", "instance_id"):
        _length(field, getattr(report, field), MAX_TAG_LENGTH)
    _number("config_revision", report.config_revision, MAX_REVISION)
    _length("config_error", report.config_error, bounds.MAX_ERROR_LENGTH)
    if report.HasField("load"):
        check_load(report.load)
    if report.HasField("hardware"):
        _number("hardware.gpus", report.hardware.gpus)
        _number("hardware.archive_disks", report.hardware.archive_disks)
        _number("hardware.archive_gb", report.hardware.archive_gb)
        _check_disks(report.hardware)
    if report.HasField("endpoints"):
        for descriptor, url in report.endpoints.ListFields():
            setattr(report.endpoints, descriptor.name, checked(f"endpoints.{descriptor.name}", url, valid_address))
        _size("endpoints", report.endpoints.ByteSize(), MAX_ENDPOINTS_BYTES)
    if report.HasField("cleanup") or report.new_deletions:
        _check_cleanup(report)
    if report.HasField("archives"):
        _size("archives", report.archives.ByteSize(), bounds.MAX_REPORTED_ARCHIVES_BYTES)
        for index, name in enumerate(report.archives.names):
            checked(f"archives.names[{index}]", name, valid_stream_name)
    if report.HasField("streams"):
        _check_streams(report)


def check_load(load: Load) -> None:
    _number("load.cpu_percent", load.cpu_percent, 100)
    _number("load.network_kbps", load.network_kbps)
    _number("load.dvr_percent", load.dvr_percent, 100)


def _check_cleanup(report: ReportStatusRequest) -> None:
    _number("cleanup.clock_skew_seconds", abs(report.cleanup.clock_skew_seconds), MAX_COUNT)
    for place, counts in (("cleanup.deletions", report.cleanup.deletions), ("new_deletions", report.new_deletions)):
        if len(counts) > MAX_DELETION_REASONS:
            raise exhausted(f"{place}: has {len(counts):,} entries; the limit is {MAX_DELETION_REASONS}")
        for index, count in enumerate(counts):
            _length(f"{place}[{index}].reason", count.reason, MAX_REASON_LENGTH)
            _number(f"{place}[{index}].segments", count.segments, MAX_COUNT)
            _number(f"{place}[{index}].size_bytes", count.size_bytes, MAX_COUNT)


def _check_disks(hardware: Hardware) -> None:
    _size("hardware", hardware.ByteSize(), bounds.MAX_REPORTED_HARDWARE_BYTES)
    for index, problem in enumerate(hardware.disk_problems):
        place = f"hardware.disk_problems[{index}]"
        _number(f"{place}.stream_count", problem.stream_count)
        for field in ("start_time", "end_time"):
            _number(f"{place}.{field}.seconds", getattr(problem, field).seconds, _LAST_SECOND)
            _number(f"{place}.{field}.nanos", getattr(problem, field).nanos, 999_999_999)


def _check_streams(report: ReportStatusRequest) -> None:
    _size("streams", report.streams.ByteSize(), bounds.MAX_REPORTED_STREAMS_BYTES)
    seen = set()
    for index, entry in enumerate(report.streams.entries):
        place = f"streams.entries[{index}]"
        checked(f"{place}.name", entry.name, valid_stream_name)
        if entry.name in seen:
            raise invalid(f"{place}.name", f"{entry.name!r} is listed twice")
        seen.add(entry.name)
        if entry.role not in _ROLES:
            raise invalid(f"{place}.role", "must be one of the six roles")
        if entry.state not in _STATES:
            raise invalid(f"{place}.state", "is not a known state")
        _length(f"{place}.ingest", entry.ingest, bounds.MAX_NAME_LENGTH)
        _length(f"{place}.error", entry.error, bounds.MAX_ERROR_LENGTH)
        _number(f"{place}.bitrate_kbps", entry.bitrate_kbps)
        _number(f"{place}.viewers", entry.viewers)
        if entry.HasField("media"):
            _check_media(f"{place}.media", entry.media)
        if entry.warnings:
            _check_warnings(f"{place}.warnings", entry)
        if converted := entry.processing.converted_audio_tracks:
            _number(f"{place}.processing.converted_audio_tracks", converted)


def _check_media(place: str, media: Media) -> None:
    _length(f"{place}.video.codec", media.video.codec, bounds.MAX_CODEC_LENGTH)
    for figure in ("width", "height", "fps", "keyframe_interval_seconds"):
        _number(f"{place}.video.{figure}", getattr(media.video, figure))
    _count(f"{place}.audio", len(media.audio), bounds.MAX_AUDIO_TRACKS)
    for index, track in enumerate(media.audio):
        _length(f"{place}.audio[{index}].codec", track.codec, bounds.MAX_CODEC_LENGTH)
        _length(f"{place}.audio[{index}].language", track.language, bounds.MAX_CODEC_LENGTH)


def _check_warnings(place: str, entry: StreamStatus) -> None:
    _count(place, len(entry.warnings), bounds.MAX_WARNINGS)
    for index, warning in enumerate(entry.warnings):
        if not _WARNING_CODE.fullmatch(warning.code):
            rule = f"must be 1 to {bounds.MAX_WARNING_CODE_LENGTH} lower-case letters, digits and underscores"
            raise invalid(f"{place}[{index}].code", rule)
        _length(f"{place}[{index}].message", warning.message, bounds.MAX_ERROR_LENGTH)
        _length(f"{place}[{index}].cure", warning.cure, bounds.MAX_ERROR_LENGTH)


def _count(field: str, count: int, most: int) -> None:
    if count > most:
        raise invalid(field, f"must have at most {most} entries, not {count}")


def _length(field: str, value: str, most: int) -> None:
    if len(value) > most:
        raise invalid(field, f"must be at most {most} characters")


def _number(field: str, value: float, most: int = bounds.MAX_INT32) -> None:
    if not 0 <= value <= most:
        raise invalid(field, f"must be from 0 to {most}, not {value}")


def _size(field: str, size: int, most: int) -> None:
    if size > most:
        raise exhausted(f"{field}: takes {size:,} bytes; the limit is {most:,}")
