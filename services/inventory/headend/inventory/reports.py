"""Takes streamers' reports and watches for silence.

A mere heartbeat is answered from memory and stored with the next sweep. A report that may be news is stored before it
is answered, together with all the others that are waiting.
"""

import asyncio
import functools
import logging
import time
from collections.abc import Iterable

import grpc

from headend.inventory.liveness import Liveness, Timeouts
from headend.inventory.report_checks import check_report
from headend.inventory.roll import MAX_UNAPPROVED, Heard, Known, call_roll, store_reports
from headend.inventory.status import combined, has_lists, is_news
from headend.inventory.store import Store, Write
from headend.rpc.refusal import RefusalError, unavailable
from headend.sql.database import DatabaseDownError
from headend.v1.inventory_pb2 import ReportStatusRequest, ReportStatusResponse

log = logging.getLogger(__name__)


class Reports:
    def __init__(self, store: Store, timeouts: Timeouts) -> None:
        self.trouble = ""  # why the last sweep failed
        self.liveness = Liveness(timeouts)
        self._store = store
        self._timeouts = timeouts
        self._known: dict[str, Known] = {}
        self._heard: dict[str, float] = {}
        self._waiting: dict[str, Heard] = {}
        self._stored: asyncio.Future[dict[str, Known] | DatabaseDownError] | None = None
        self._due = asyncio.Event()
        self._answer = ReportStatusResponse()
        self._answer.report_interval.FromMilliseconds(round(timeouts.report_interval * 1000))

    async def take(self, report: ReportStatusRequest) -> ReportStatusResponse:
        check_report(report)
        if self.trouble:
            # The streamer must turn to a replica that can store its heartbeats.
            raise unavailable(self.trouble)
        name, now = report.streamer, time.time()
        known = self._known.get(name)
        if known is not None:
            self._heard[name] = now
        if known is None or has_lists(report) or is_news(known.published, report, known.limits):
            known = await self._store_soon(Heard(now, report))
        else:
            lists_version = known.latest.lists_version
            known.latest = combined(known.latest, report)
            known.latest.lists_version = lists_version
        return ReportStatusResponse(
            approved=known.approved,
            resend_lists=bool(report.lists_version) and report.lists_version != known.latest.lists_version,
            report_interval=self._answer.report_interval,
            revision=known.record_revision,
        )

    def forget(self, names: Iterable[str]) -> None:
        """These streamers were edited, so their next reports must not be answered from memory."""
        for name in names:
            if known := self._known.get(name):
                known.published.ClearField("connection")

    async def _store_soon(self, heard: Heard) -> Known:
        name = heard.report.streamer
        if earlier := self._waiting.get(name):
            if heard.report.HasField("streams"):
                earlier.report.ClearField("load")  # it was measured under other roles
            heard = Heard(heard.time, combined(earlier.report, heard.report))
        self._waiting[name] = heard
        if self._stored is None:
            self._stored = asyncio.get_running_loop().create_future()
            self._due.set()
        outcome = await asyncio.shield(self._stored)
        if isinstance(outcome, DatabaseDownError):
            raise unavailable(str(outcome))
        if name not in outcome:
            message = f"{MAX_UNAPPROVED:,} streamers already wait for approval: approve or delete some"
            raise RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
        return outcome[name]

    async def keep_storing(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            stored, waiting, self._stored, self._waiting = self._stored, self._waiting, None, {}
            assert stored is not None
            try:
                known = await self._store.write(functools.partial(store_reports, reports=waiting))
            except DatabaseDownError as error:
                self.liveness.deaf()
                stored.set_result(error)
            else:
                self._known |= known
                stored.set_result(known)

    async def sweep(self, *, can_act: bool) -> None:
        # Silence is judged as of this moment, however long the write then waits for its turn.
        now, heard, self._heard = time.time(), self._heard, {}
        heartbeats = {
            name: (when, self._known[name].latest.SerializeToString())
            for name, when in heard.items()
            if name in self._known
        }
        revisions = {name: known.record_revision for name, known in self._known.items()}
        judge = functools.partial(self.liveness.sweep, now=now, can_act=can_act)

        def work(write: Write) -> dict[str, Known | None]:
            return call_roll(write, heartbeats, revisions, judge)

        try:
            changed = await self._store.write(work)
        except DatabaseDownError as error:
            if not self.trouble:
                log.warning("%s", error)
            self.trouble = str(error)
            self.liveness.deaf()
            return
        self.trouble = ""
        for name, known in changed.items():
            if known is None:
                self._known.pop(name, None)
            else:
                self._known[name] = known
