"""What a replica remembers of a streamer, and the reports that it can take with that alone."""

from dataclasses import dataclass

from headend.inventory.api.report_checks import check_load
from headend.inventory.heartbeats.duplicate_detection import is_contested
from headend.inventory.heartbeats.status import has_lists, is_significant, load_changed, merge_reports
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.streamer_pb2 import Limits, StreamerStatus


@dataclass(slots=True)
class CachedStreamer:
    """Holds enough of a streamer to tell, without the database, that a report is only a heartbeat.

    When the streamer's row changes, the whole entry is replaced.
    """

    name: str
    record_revision: int
    approved: bool
    limits: Limits
    published: StreamerStatus  # without its lists
    latest: ReportStatusRequest  # without its lists
    last_heartbeat: bytes | None = None  # serialized without its load

    def is_from_holder(self, report: ReportStatusRequest) -> bool:
        return report.instance_id in ("", self.published.instance_id) and self._is_of_cluster(report)

    def take_heartbeat(self, report: ReportStatusRequest) -> bool:
        """If a checked report is only a heartbeat, merge it into `latest`, clear its load and return True."""
        if (
            has_lists(report)
            or is_contested(self.published, report.instance_id)
            or not self._is_of_cluster(report)
            or is_significant(self.published, report, self.limits)
        ):
            return False
        lists_version = self.latest.lists_version
        self.latest = merge_reports(self.latest, report)
        self.latest.lists_version = lists_version
        report.ClearField("load")
        self.last_heartbeat = report.SerializeToString()
        return True

    def take_repeated(self, report: ReportStatusRequest) -> bool:
        """Like `take_heartbeat`, for an unchecked report that differs from the last heartbeat in its load at most.

        Nearly all do. The rest of such a report has been checked, judged and merged before.
        """
        if self.last_heartbeat is None:
            return False
        report.DiscardUnknownFields()
        if not report.HasField("load"):
            return report.SerializeToString() == self.last_heartbeat
        load = report.load
        report.ClearField("load")
        if report.SerializeToString() == self.last_heartbeat:
            check_load(load)
            if not load_changed(self.published, load, self.limits):
                self.latest.load.CopyFrom(load)
                return True
        report.load.CopyFrom(load)
        return False

    def _is_of_cluster(self, report: ReportStatusRequest) -> bool:
        return report.cluster_id in ("", self.latest.cluster_id)
