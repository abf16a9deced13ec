"""Takes streamers' reports and watches for silence.

A mere heartbeat is answered from memory and stored with the next sweep. A report that may be news is stored before it
is answered, together with all the others that are waiting.
"""

import asyncio
import functools
import logging
from collections.abc import Iterable

from headend.inventory.api.report_checks import check_report
from headend.inventory.heartbeats.heartbeat_store import (
    Heard,
    Known,
    call_roll,
    outdated,
    read_known,
    store_heartbeats,
    store_reports,
    store_verdicts,
)
from headend.inventory.heartbeats.liveness import Liveness, Timeouts
from headend.inventory.heartbeats.status import combined
from headend.inventory.storage.restores import heed_claims
from headend.inventory.storage.store import Store, Write
from headend.rpc.refusal import unavailable
from headend.sql.database import DatabaseDownError
from headend.v1.inventory_pb2 import ReportStatusRequest, ReportStatusResponse

log = logging.getLogger(__name__)


class Reports:
    def __init__(self, store: Store, timeouts: Timeouts, liveness: Liveness | None = None) -> None:
        self.trouble = ""  # why the last sweep failed
        self.liveness = liveness or Liveness(timeouts)
        self._store = store
        self._timeouts = timeouts
        self._known: dict[str, Known] = {}
        self._heard: dict[str, float] = {}
        self._claims: dict[str, int] = {}  # heartbeats' config revisions that the last sweep had not seen
        self._compared: tuple[int, dict[str, int]] | None = None  # the cluster's revision, and those known then
        self._swept = (0.0, 0)  # when the last sweep began, and the cluster's revision then
        self._waiting: list[tuple[Heard, asyncio.Future[Known]]] = []
        self._due = asyncio.Event()
        self._answer = ReportStatusResponse()
        self._answer.report_interval.FromMilliseconds(round(timeouts.report_interval * 1000))

    async def take(self, report: ReportStatusRequest) -> ReportStatusResponse:
        check_report(report)
        if self.trouble:
            # The streamer must turn to a replica that can store its heartbeats.
            raise unavailable(self.trouble)
        name, now = report.streamer, self._store.clock()
        known = self._known.get(name)
        if known is not None and known.is_from_holder(report):
            self._heard[name] = now
        if known is None or not known.is_heartbeat(report):
            known = await self._store_soon(Heard(now, report))
        else:
            lists_version = known.latest.lists_version
            known.latest = combined(known.latest, report)
            known.latest.lists_version = lists_version
            if report.config_revision > self._swept[1] and known.approved:
                self._claims[name] = report.config_revision
        answer = ReportStatusResponse()
        answer.CopyFrom(self._answer)
        answer.approved, answer.revision = known.approved, known.record_revision
        if report.lists_version and report.lists_version != known.latest.lists_version:
            answer.resend_lists = True
        # After a pause, other replicas may have taken any number of writes.
        if now - self._swept[0] < self._timeouts.signal_lost_after:
            answer.cluster_revision = self._swept[1]
        return answer

    def forget(self, names: Iterable[str]) -> None:
        """These streamers were edited, so their next reports must not be answered from memory."""
        for name in names:
            if known := self._known.get(name):
                known.published.ClearField("connection")

    async def _store_soon(self, heard: Heard) -> Known:
        stored: asyncio.Future[Known] = asyncio.get_running_loop().create_future()
        self._waiting.append((heard, stored))
        self._due.set()
        return await stored

    async def keep_storing(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            waiting, self._waiting = self._waiting, []
            work = functools.partial(store_reports, reports=[heard for heard, _ in waiting], timeouts=self._timeouts)
            try:
                outcomes = await self._store.write(work)
            except DatabaseDownError as error:
                self.liveness.deaf()
                outcomes = [unavailable(str(error)) for _ in waiting]
            for (heard, stored), outcome in zip(waiting, outcomes, strict=True):
                if isinstance(outcome, Known):
                    self._known[heard.report.streamer] = outcome
                if stored.cancelled():
                    continue
                if isinstance(outcome, Known):
                    stored.set_result(outcome)
                else:
                    stored.set_exception(outcome)

    async def sweep(self, *, can_act: bool, busy: bool = False) -> None:
        # Silence is judged as of this moment, however long the write then waits for its turn.
        now, heard, self._heard = self._store.clock(), self._heard, {}
        claims, self._claims = self._claims, {}
        heartbeats = [
            (name, when, known.latest.SerializeToString(), known.record_revision)
            for name, when in heard.items()
            if (known := self._known.get(name))
        ]
        revisions = {name: known.record_revision for name, known in self._known.items()}

        def work(write: Write) -> tuple[int, dict[str, Known | None]]:
            heed_claims(write, claims.values())
            store_heartbeats(write, heartbeats)
            pulses, punctual = call_roll(write, now - self._timeouts.overdue_after)
            verdicts = self.liveness.sweep(pulses, now, punctual=punctual, can_act=can_act, busy=busy)
            store_verdicts(write, verdicts)
            # The comparison reads every row, so it is made only when either side has changed.
            same = self._compared == (write.cluster.revision, revisions)
            return write.cluster.revision, read_known(write, {*verdicts, *(() if same else outdated(write, revisions))})

        try:
            revision, changed = await self._store.write(work)
        except DatabaseDownError as error:
            if not self.trouble:
                log.warning("%s", error)
            self.trouble = str(error)
            self.liveness.deaf()
            return
        self.trouble, self._compared = "", (revision, revisions)
        self._swept = now, revision
        for name, known in changed.items():
            if known is None:
                self._known.pop(name, None)
            else:
                self._known[name] = known
