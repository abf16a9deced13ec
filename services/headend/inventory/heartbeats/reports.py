"""Takes streamers' reports and watches for silence.

A plain heartbeat is answered from memory and stored with the next sweep. If its streamer is not in memory, it waits for
a read, and never for the lock that writes take. A report that may be significant is stored before it is answered,
together with others that are waiting.
"""

import functools
import logging
from collections.abc import Iterable, Sequence

from headend.inventory.api.report_checks import check_report
from headend.inventory.heartbeats.batches import Batches
from headend.inventory.heartbeats.cached_streamer import CachedStreamer
from headend.inventory.heartbeats.heartbeat_store import (
    ReceivedReport,
    find_overdue,
    read_cached,
    read_revisions,
    store_connections,
    store_heartbeats,
    store_reports,
)
from headend.inventory.heartbeats.liveness import Liveness, Timeouts
from headend.inventory.storage.restores import detect_restore
from headend.inventory.storage.store import Store, Write
from headend.model.deletion import DeletionReason
from headend.model.streamer import Connection
from headend.rpc.refusal import RefusalError, unavailable
from headend.sql.errors import DatabaseDownError
from headend.tasks.supervision import race
from headend.telemetry.metrics import DELETED_BYTES, DELETED_SEGMENTS
from headend.v1.inventory_pb2 import ReportStatusRequest, ReportStatusResponse

log = logging.getLogger(__name__)

_PAUSE_RATIO = 4  # so a busy fleet holds the lock, which an operator's write needs too, for a fifth of the time
_NO_REVISION = -1  # no row has it, so only the heartbeat's time is stored


class Reports:
    """Answers reports from a cache of the streamers, from which each sweep drops those that have changed."""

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
        self._reads = Batches(self._read_streamers)
        self._writes = Batches(self._store_reports, _PAUSE_RATIO)
        self._answer = ReportStatusResponse()
        self._answer.report_interval.FromMilliseconds(round(timeouts.report_interval * 1000))

    async def take(self, report: ReportStatusRequest) -> ReportStatusResponse:
        """Validate one report and answer it. The report is used up."""
        name, now = report.streamer, self._store.clock()
        known = self._cache.get(name)
        if known is not None and not self.database_error and known.take_repeated(report):
            self._note_heartbeat(known, report, now)
        else:
            known = await self._take_new(ReceivedReport(now, report))
        answer = ReportStatusResponse()
        answer.CopyFrom(self._answer)
        answer.approved, answer.revision = known.approved, known.record_revision
        if (lists_version := report.lists_version) and lists_version != known.latest.lists_version:
            answer.resend_lists = True
        # After a pause, other replicas may have taken any number of writes.
        if now - self._swept[0] < self._timeouts.signal_lost_after:
            answer.cluster_revision = self._swept[1]
        server_time = answer.server_time
        server_time.seconds, server_time.nanos = divmod(int(self._store.clock() * 1e6) * 1_000, 10**9)
        return answer

    async def _take_new(self, heard: ReceivedReport) -> CachedStreamer:
        """Take a report that is not known to repeat the one before."""
        now, report = heard
        check_report(report)
        if self.database_error:
            # The streamer must turn to a replica that can store its heartbeats.
            raise unavailable(self.database_error)
        _count_deletions(report)
        if known := self._cache.get(report.streamer) or await self._reads.submit(report.streamer):
            if known.take_heartbeat(report):
                self._note_heartbeat(known, report, now)
                return known
            if known.is_from_holder(report):
                self._heard[report.streamer] = now
        return await self._writes.submit(heard)

    def _note_heartbeat(self, known: CachedStreamer, report: ReportStatusRequest, now: float) -> None:
        self._heard[known.name] = now
        if report.config_revision > self._swept[1] and known.approved:
            self._config_revisions[known.name] = report.config_revision

    def forget(self, names: Iterable[str]) -> None:
        """Make the next reports of these streamers read the database, because their rows have changed."""
        for name in names:
            self._cache.pop(name, None)

    async def keep_storing(self) -> None:
        """Serve the reports that wait for the database, for ever."""
        await race(self._reads.run(), self._writes.run())

    async def _read_streamers(self, names: list[str]) -> Sequence[CachedStreamer | RefusalError | None]:
        try:
            found = await self._store.database.read(functools.partial(read_cached, names=names))
        except DatabaseDownError as error:
            return self._refusals(error, len(names))
        for known in found:
            self._cache.setdefault(known.name, known)  # one that was stored meanwhile is newer
        return [self._cache.get(name) for name in names]

    async def _store_reports(self, reports: list[ReceivedReport]) -> Sequence[CachedStreamer | RefusalError]:
        try:
            outcomes = await self._store.write(
                functools.partial(store_reports, reports=reports, timeouts=self._timeouts)
            )
        except DatabaseDownError as error:
            return self._refusals(error, len(reports))
        self._cache.update((each.name, each) for each in outcomes if isinstance(each, CachedStreamer))
        return outcomes

    def _refusals(self, error: DatabaseDownError, count: int) -> list[RefusalError]:
        self.liveness.note_missed_reports()
        return [unavailable(str(error)) for _ in range(count)]

    async def sweep(self, *, can_act: bool, busy: bool = False, waited: float = 0) -> None:
        """Store recent heartbeats, update the connections of silent streamers, and drop what is outdated."""
        # Silence is judged as of this moment, however long the write then waits for its turn.
        now, heard, self._heard = self._store.clock(), self._heard, {}
        reported, self._config_revisions = self._config_revisions, {}
        heartbeats = [
            (name, when, known.latest.SerializeToString(), known.record_revision)
            if (known := self._cache.get(name))
            else (name, when, b"", _NO_REVISION)
            for name, when in heard.items()
        ]

        def work(write: Write) -> tuple[int, dict[str, Connection]]:
            detect_restore(write, reported.values())
            store_heartbeats(write, heartbeats)
            last_reports, punctual = find_overdue(write, now - self._timeouts.overdue_after)
            connections = self.liveness.sweep(
                last_reports, now, punctual=punctual, can_act=can_act, busy=busy, waited=waited
            )
            store_connections(write, connections)
            return write.cluster.revision, connections

        try:
            revision, connections = await self._store.write(work)
            self.forget(connections)
            await self._forget_outdated(revision)
        except DatabaseDownError as error:
            if not self.database_error:
                log.warning("%s", error)
            self.database_error = str(error)
            self.liveness.note_missed_reports()
            return
        if self.database_error:
            log.info("the database answers again")
        self.database_error, self._swept = "", (now, revision)

    async def _forget_outdated(self, cluster_revision: int) -> None:
        """Drop the streamers that others have changed. That reads every row, so only if either side has changed."""
        revisions = {name: known.record_revision for name, known in self._cache.items()}
        if revisions and self._compared != (cluster_revision, revisions):
            stored = await self._store.database.read(read_revisions)
            self.forget(
                [
                    name
                    for name, revision in revisions.items()
                    if stored.get(name) != revision
                    and (known := self._cache.get(name))
                    and known.record_revision == revision  # or it has been replaced meanwhile
                ]
            )
        self._compared = cluster_revision, revisions


def _count_deletions(report: ReportStatusRequest) -> None:
    """Move a report's new deletions into the metrics. A reason of another release counts as `other`."""
    for each in report.new_deletions:
        labels = {"reason": each.reason if each.reason in set(DeletionReason) else "other"}
        DELETED_SEGMENTS.add(each.segments, labels)
        DELETED_BYTES.add(each.size_bytes, labels)
    report.ClearField("new_deletions")
