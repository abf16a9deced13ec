"""Takes streamers' reports and watches for silence.

A plain heartbeat is answered from memory and stored with the next sweep. A report that may be significant is stored
before it is answered, together with all the others that are waiting.
"""

import asyncio
import functools
import logging
from collections.abc import Iterable

from headend.inventory.api.report_checks import check_report
from headend.inventory.heartbeats.heartbeat_store import (
    CachedStreamer,
    ReceivedReport,
    find_overdue,
    outdated,
    read_cached,
    store_connections,
    store_heartbeats,
    store_reports,
)
from headend.inventory.heartbeats.liveness import Liveness, Timeouts
from headend.inventory.heartbeats.status import merge_reports
from headend.inventory.storage.restores import detect_restore
from headend.inventory.storage.store import Store, Write
from headend.model.deletion import DeletionReason
from headend.rpc.refusal import unavailable
from headend.sql.errors import DatabaseDownError
from headend.telemetry.metrics import DELETED_BYTES, DELETED_SEGMENTS
from headend.v1.inventory_pb2 import ReportStatusRequest, ReportStatusResponse

log = logging.getLogger(__name__)


class Reports:
    """Answers `ReportStatus` from a cache of the streamers, which each sweep brings up to date."""

    def __init__(self, store: Store, timeouts: Timeouts, liveness: Liveness | None = None) -> None:
        self.database_error = ""  # why the last sweep failed
        self.liveness = liveness or Liveness(timeouts)
        self._store = store
        self._timeouts = timeouts
        self._cache: dict[str, CachedStreamer] = {}
        self._heard: dict[str, float] = {}
        self._config_revisions: dict[str, int] = {}  # from heartbeats, and newer than the last sweep saw
        self._compared: tuple[int, dict[str, int]] | None = None  # the cluster's revision, and those known then
        self._swept = (0.0, 0)  # when the last sweep began, and the cluster's revision then
        self._waiting: list[tuple[ReceivedReport, asyncio.Future[CachedStreamer]]] = []
        self._due = asyncio.Event()
        self._answer = ReportStatusResponse()
        self._answer.report_interval.FromMilliseconds(round(timeouts.report_interval * 1000))

    async def take(self, report: ReportStatusRequest) -> ReportStatusResponse:
        """Validate one report and answer it."""
        check_report(report)
        if self.database_error:
            # The streamer must turn to a replica that can store its heartbeats.
            raise unavailable(self.database_error)
        name, now = report.streamer, self._store.clock()
        _count_deletions(report)
        known = self._cache.get(name)
        if known is not None and known.is_from_holder(report):
            self._heard[name] = now
        if known is None or not known.is_heartbeat(report):
            known = await self._store_soon(ReceivedReport(now, report))
        else:
            lists_version = known.latest.lists_version
            known.latest = merge_reports(known.latest, report)
            known.latest.lists_version = lists_version
            if report.config_revision > self._swept[1] and known.approved:
                self._config_revisions[name] = report.config_revision
        answer = ReportStatusResponse()
        answer.CopyFrom(self._answer)
        answer.approved, answer.revision = known.approved, known.record_revision
        if report.lists_version and report.lists_version != known.latest.lists_version:
            answer.resend_lists = True
        # After a pause, other replicas may have taken any number of writes.
        if now - self._swept[0] < self._timeouts.signal_lost_after:
            answer.cluster_revision = self._swept[1]
        answer.server_time.FromMicroseconds(int(self._store.clock() * 1e6))
        return answer

    def forget(self, names: Iterable[str]) -> None:
        """Make the next reports of these streamers go to the database, because their settings were edited."""
        for name in names:
            if known := self._cache.get(name):
                known.published.ClearField("connection")

    async def _store_soon(self, heard: ReceivedReport) -> CachedStreamer:
        stored: asyncio.Future[CachedStreamer] = asyncio.get_running_loop().create_future()
        self._waiting.append((heard, stored))
        self._due.set()
        return await stored

    async def keep_storing(self) -> None:
        """Store the waiting reports in one transaction and wake their callers, for ever."""
        while True:
            await self._due.wait()
            self._due.clear()
            waiting, self._waiting = self._waiting, []
            work = functools.partial(store_reports, reports=[heard for heard, _ in waiting], timeouts=self._timeouts)
            try:
                outcomes = await self._store.write(work)
            except DatabaseDownError as error:
                self.liveness.note_missed_reports()
                outcomes = [unavailable(str(error)) for _ in waiting]
            for (heard, stored), outcome in zip(waiting, outcomes, strict=True):
                if isinstance(outcome, CachedStreamer):
                    self._cache[heard.report.streamer] = outcome
                if stored.cancelled():
                    continue
                if isinstance(outcome, CachedStreamer):
                    stored.set_result(outcome)
                else:
                    stored.set_exception(outcome)

    async def sweep(self, *, can_act: bool, busy: bool = False, waited: float = 0) -> None:
        """Store recent heartbeats, update the connections of silent streamers, and refresh the cache."""
        # Silence is judged as of this moment, however long the write then waits for its turn.
        now, heard, self._heard = self._store.clock(), self._heard, {}
        reported, self._config_revisions = self._config_revisions, {}
        heartbeats = [
            (name, when, known.latest.SerializeToString(), known.record_revision)
            for name, when in heard.items()
            if (known := self._cache.get(name))
        ]
        revisions = {name: known.record_revision for name, known in self._cache.items()}

        def work(write: Write) -> tuple[int, dict[str, CachedStreamer | None]]:
            detect_restore(write, reported.values())
            store_heartbeats(write, heartbeats)
            last_reports, punctual = find_overdue(write, now - self._timeouts.overdue_after)
            connections = self.liveness.sweep(
                last_reports, now, punctual=punctual, can_act=can_act, busy=busy, waited=waited
            )
            store_connections(write, connections)
            # The comparison reads every row, so it is made only when either side has changed.
            same = self._compared == (write.cluster.revision, revisions)
            return write.cluster.revision, read_cached(
                write, {*connections, *(() if same else outdated(write, revisions))}
            )

        try:
            revision, changed = await self._store.write(work)
        except DatabaseDownError as error:
            if not self.database_error:
                log.warning("%s", error)
            self.database_error = str(error)
            self.liveness.note_missed_reports()
            return
        if self.database_error:
            log.info("the database answers again")
        self.database_error, self._compared = "", (revision, revisions)
        self._swept = now, revision
        for name, known in changed.items():
            if known is None:
                self._cache.pop(name, None)
            else:
                self._cache[name] = known


def _count_deletions(report: ReportStatusRequest) -> None:
    """Move a report's new deletions into the metrics. A reason of another release counts as `other`."""
    for each in report.new_deletions:
        labels = {"reason": each.reason if each.reason in set(DeletionReason) else "other"}
        DELETED_SEGMENTS.add(each.segments, labels)
        DELETED_BYTES.add(each.size_bytes, labels)
    report.ClearField("new_deletions")
