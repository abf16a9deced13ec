"""Merges a report into a streamer's status, and decides whether the change is worth publishing. Pure."""

from headend.model import bounds
from headend.v1 import streamer_pb2
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.layout_pb2 import ROLE_UNSPECIFIED
from headend.v1.streamer_pb2 import Limits, Load, Media, StreamerStatus, StreamStatus, StreamStatuses

# With the largest settings, a status of this size still fits one record of the event log.
MAX_STATUS_BYTES = 758_000

CPU_STEP = 5.0
DVR_STEP = 2.0
NETWORK_STEP_KBPS = 2_000
NETWORK_STEP_SHARE = 0.1
BITRATE_STEP_SHARE = 0.2
FPS_STEP_SHARE = 0.15
KEYFRAME_STEP_SHARE = 0.5


LISTS = ("archives", "streams")
_PARTS = ("load", "hardware", "endpoints", "cleanup", *LISTS)


def merge_report(status: StreamerStatus, report: ReportStatusRequest) -> StreamerStatus:
    """Return the status with the parts that the report holds. A part that it leaves out keeps its value."""
    result = StreamerStatus()
    result.CopyFrom(status)
    for part in _PARTS:
        if report.HasField(part):  # type: ignore[arg-type]
            getattr(result, part).CopyFrom(getattr(report, part))
    result.config_version = report.config_version or status.config_version
    result.config_error = report.config_error
    return result


def next_status(published: StreamerStatus, latest: ReportStatusRequest, report: ReportStatusRequest) -> StreamerStatus:
    """Return the status to publish for a significant report.

    A load stays tied to the roles under which it was measured, through `changed_since_load`.
    """
    status = merge_report(merge_report(published, latest), report)
    status.connection = streamer_pb2.CONNECTION_ONLINE
    status.ClearField("silence_start_time")
    status.viewers = min(sum(entry.viewers for entry in status.streams.entries), bounds.MAX_INT32)
    status.ClearField("changed_since_load")
    if status.HasField("load") and not report.HasField("load"):
        then = {entry.name: entry.role for entry in (*published.streams.entries, *published.changed_since_load)}
        now = {entry.name: entry.role for entry in status.streams.entries}
        for name in sorted(then.keys() | now.keys()):
            if (role := then.get(name, ROLE_UNSPECIFIED)) != now.get(name, ROLE_UNSPECIFIED):
                status.changed_since_load.add(name=name, role=role)
    if status.ByteSize() > MAX_STATUS_BYTES:
        # So much has changed that the load says nothing any more.
        status.ClearField("changed_since_load")
        status.load.cpu_percent = status.load.network_kbps = 0
    return status


def merge_reports(earlier: ReportStatusRequest, later: ReportStatusRequest) -> ReportStatusRequest:
    """Return one report with the fields of both. Where both have a field, the later one wins."""
    result = ReportStatusRequest()
    result.CopyFrom(earlier)
    for field, _ in later.ListFields():
        result.ClearField(field.name)  # type: ignore[arg-type]
    result.MergeFrom(later)
    result.config_error = later.config_error  # a report without one takes it back
    return result


def has_lists(report: ReportStatusRequest) -> bool:
    return report.HasField("archives") or report.HasField("streams")


def is_significant(published: StreamerStatus, report: ReportStatusRequest, limits: Limits) -> bool:
    """Tell whether the report must be published. A heartbeat or a small change of load is not."""
    return (
        published.connection != streamer_pb2.CONNECTION_ONLINE
        or report.config_error != published.config_error
        or (report.HasField("hardware") and report.hardware != published.hardware)
        or (report.HasField("endpoints") and report.endpoints != published.endpoints)
        or (report.HasField("load") and load_changed(published, report.load, limits))
        or (report.HasField("archives") and set(report.archives.names) != set(published.archives.names))
        or (
            report.HasField("streams")
            and (not published.HasField("streams") or _differ(published.streams, report.streams))
        )
    )


def load_changed(published: StreamerStatus, new: Load, limits: Limits) -> bool:
    """Tell whether the load has moved by a whole step, or across one of the streamer's limits."""
    if published.changed_since_load or not published.HasField("load"):
        return True
    old = published.load
    network_step = max(NETWORK_STEP_KBPS, NETWORK_STEP_SHARE * old.network_kbps)
    network_limit = limits.network_kbps if limits.HasField("network_kbps") else float("inf")
    return (
        abs(new.cpu_percent - old.cpu_percent) >= CPU_STEP
        or abs(new.dvr_percent - old.dvr_percent) >= DVR_STEP
        or abs(new.network_kbps - old.network_kbps) >= network_step
        or (new.cpu_percent > limits.cpu_percent) != (old.cpu_percent > limits.cpu_percent)
        or (new.dvr_percent >= limits.dvr_percent) != (old.dvr_percent >= limits.dvr_percent)
        or (new.network_kbps > network_limit) != (old.network_kbps > network_limit)
    )


def _differ(old: StreamStatuses, new: StreamStatuses) -> bool:
    before = {entry.name: entry for entry in old.entries}
    return len(before) != len(new.entries) or any(
        (was := before.get(entry.name)) is None or (was != entry and _entry_changed(was, entry))
        for entry in new.entries
    )


def _entry_changed(old: StreamStatus, new: StreamStatus) -> bool:
    """Tell whether a fact has changed, or a measured figure has moved by a whole step."""
    return (
        _facts(old) != _facts(new)
        or old.viewers != new.viewers  # a streamer paces these changes itself
        or abs(new.bitrate_kbps - old.bitrate_kbps) > BITRATE_STEP_SHARE * old.bitrate_kbps
        or _media_changed(old.media, new.media)
    )


def _facts(entry: StreamStatus) -> tuple[object, ...]:
    warnings = sorted((warning.code, warning.message, warning.cure) for warning in entry.warnings)
    processing = entry.processing if entry.HasField("processing") else None
    return entry.role, entry.state, entry.error, entry.ingest, entry.not_recording, processing, warnings


def _media_changed(old: Media, new: Media) -> bool:
    was, now = old.video, new.video
    return (
        (was.codec, was.width, was.height, old.audio) != (now.codec, now.width, now.height, new.audio)
        or _stepped(was.fps, now.fps, FPS_STEP_SHARE)
        or _stepped(was.keyframe_interval_seconds, now.keyframe_interval_seconds, KEYFRAME_STEP_SHARE)
    )


def _stepped(old: float, new: float, share: float) -> bool:
    """Tell whether a figure has become known or unknown, or has moved by more than `share` and by more than 1."""
    return bool(old) != bool(new) or abs(new - old) > max(share * min(old, new), 1)
