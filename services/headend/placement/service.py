"""Runs the scheduler as a service: it leads the topic of assignments, reads the clock, and appends each outcome."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import grpc

from headend.audit.sender import AuditSender
from headend.eventlog.log import DeposedError, EventLog, LogError, Writer
from headend.events.commits import Commit
from headend.events.lag import lags
from headend.events.leadership import lead_forever
from headend.events.topics import ASSIGNMENTS, CHECKPOINT_KEY, CLUSTER_CHANGES
from headend.placement.alerts.counts import TroubleCounts, start_counting_alerts
from headend.placement.alerts.problems import Timing
from headend.placement.alerts.publisher import Publisher
from headend.placement.api.servicer import PlacementServicer
from headend.placement.api.view import NOT_LEADING, View
from headend.placement.health_feed import HealthFeed
from headend.placement.health_metrics import HealthGauges
from headend.placement.metrics import start_counting, store_plan, unmet_readings
from headend.placement.moves.budget import MOVES_IN_FLIGHT
from headend.placement.replica import Replica
from headend.placement.scheduler.scheduler import HANDOVER_SECONDS, Scheduler
from headend.placement.topics import Topics
from headend.placement.uptime.recorder import Recorder
from headend.rpc.refusal import unavailable
from headend.serving.progress import Progress
from headend.serving.service import READING_TOKENS, Health
from headend.tasks.retries import repeat
from headend.tasks.supervision import Work, background, race, supervise
from headend.telemetry.metrics import Gauge, Reading
from headend.v1 import placement_pb2_grpc

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
_STANDBY = "this placement is on standby"
_REPLAYING = "placement is still reading the event log"


class Placement:
    """The placement service. It plans and answers calls while it leads the topic, and otherwise stands by.

    `clock` gives the seconds since the epoch. It and `scheduler_type` let a simulation run and observe the service.
    Without `alerts` it publishes none.
    """

    def __init__(
        self,
        events: EventLog,
        *,
        startup_delay_seconds: float = 3.0,
        handover_seconds: float = HANDOVER_SECONDS,
        moves_in_flight: int = MOVES_IN_FLIGHT,
        alerts: Timing | None = None,
        tokens_loaded: Callable[[], bool] = lambda: True,
        keep_uptime: bool = True,
        audit: AuditSender | None = None,
        clock: Callable[[], float] = time.time,
        scheduler_type: type[Scheduler] = Scheduler,
    ) -> None:
        self._tokens_loaded = tokens_loaded
        self._keep_uptime = keep_uptime
        self._uptime: Recorder | None = None
        self._alerts = alerts
        self._troubles: TroubleCounts | None = None
        self._clock = clock
        self._audit = audit
        self._events = events
        self._new_scheduler = partial(
            scheduler_type,
            startup_delay_seconds=startup_delay_seconds,
            handover_seconds=handover_seconds,
            moves_in_flight=moves_in_flight,
        )
        self._replica: Replica | None = None
        self._elected = 0.0
        self._progress = Progress(_STANDBY)
        self._view: View | None = None
        self._gauges: HealthGauges | None = None
        self._problems: tuple[str, ...] = ()
        self._unmet: list[Reading] = []
        # What the topic held when this process last led it. Streamers that send bare heartbeats could not tell.
        self._remembered: Commit | None = None

    @property
    def name(self) -> str:
        return "headend.v1.PlacementService"

    def register(self, server: grpc.aio.Server) -> None:
        servicer = PlacementServicer(self._view_at, self._clock, lambda: self._uptime, self._audit)
        placement_pb2_grpc.add_PlacementServiceServicer_to_server(servicer, server)

    def health(self) -> Health:
        why_not = self._progress.why_not
        if not (why_not or self._tokens_loaded()):
            return READING_TOKENS
        problems = (why_not,) if why_not else self._problems
        if why_not == _STANDBY and not (self._replica and self._replica.warm):
            problems = (*problems, _REPLAYING)
        if self._events.refusal:
            problems = (*problems, self._events.refusal)
        return Health(not why_not, problems if self._events.reachable else (*problems, "the event log does not answer"))

    async def readings(self) -> AsyncIterator[Reading]:
        yield Reading(Gauge.LEADER, int(self._progress.why_not != _STANDBY), {"topic": ASSIGNMENTS})
        if view := self._view:
            for reading in (*self._unmet, *(self._troubles.readings() if self._troubles else ())):
                yield reading
            async for reading in lags(self._events, "placement", lambda: view.revision, CLUSTER_CHANGES):
                yield reading
            for reading in await self._gauges.readings(self._clock()) if self._gauges else ():
                yield reading

    async def run(self) -> None:
        start_counting()
        start_counting_alerts()
        thread = ThreadPoolExecutor(1, "placement")
        try:
            await repeat(
                partial(self._follow_and_lead, thread),
                on=LogError,
                pause=_PAUSE_SECONDS,
                on_error=lambda error: log.warning("placement starts over, and reads the log again: %s", error),
            )
        finally:
            thread.shutdown(wait=False)

    async def _follow_and_lead(self, thread: Executor) -> None:
        """Read both topics once, through any number of terms. Raises LogError if one of them is lost."""
        topics = Topics(self._events, self._remembered)
        self._replica = replica = Replica(topics, self._new_scheduler, self._clock, thread)
        terms = lead_forever(
            self._events,
            ASSIGNMENTS,
            partial(self._lead, replica),
            on_error=lambda error: log.warning("placement starts over as a standby: %s", error),
            on_standby=replica.stand_by,
        )
        try:
            await race(topics.read_inputs(), topics.read_assignments(), terms)
        finally:
            self._remembered, self._replica = topics.worth_remembering(), None

    async def _lead(self, replica: Replica, writer: Writer) -> None:
        """Plan until this replica is deposed or a write fails. Both end in a `LogError`."""
        self._progress.suspend(_REPLAYING)
        try:
            await race(self._schedule(replica, writer), writer.deposed())
        finally:
            self._step_down()
        raise DeposedError("another placement leads, or the log was lost")

    def _step_down(self) -> None:
        """Stop answering calls."""
        self._progress.suspend(_STANDBY)
        if self._view:
            self._view.close()
        self._view, self._gauges, self._problems = None, None, ()
        self._uptime = None
        self._troubles = None

    async def _schedule(self, replica: Replica, writer: Writer) -> None:
        topics, self._elected = replica.topics, self._clock()
        await topics.catch_up(writer)
        scheduler = await replica.take_over()
        if topics.remembered:
            log.warning("the topic of assignments was lost: publishing the layout from memory")
            scheduler.rewrite(topics.remembered.values)
        scheduler.rewrite([CHECKPOINT_KEY])  # readers expect it to be the topic's last record
        view = View(scheduler, topics.request_step)
        self._gauges = HealthGauges(view)
        feed = HealthFeed(view, self._clock)
        async with background(*self._followers(feed)):
            try:
                while True:
                    wake_time = scheduler.wake_time
                    await topics.step_due(None if wake_time is None else wake_time - self._clock())
                    await self._step(replica, view, writer, feed)
            finally:
                self._step_down()  # at once, since stopping the other tasks may wait for the log

    def _followers(self, feed: HealthFeed) -> list[Work]:
        """Add the feed's listeners, and return what runs beside the scheduler for one term."""
        work: list[Work] = [supervise("following the streams' health", feed.run)]
        if self._keep_uptime:
            self._uptime = Recorder(self._events, feed, self._clock)
            work.append(supervise("keeping the history of uptime", self._uptime.run))
        if self._alerts:
            self._troubles = TroubleCounts(feed)
            work.append(supervise("publishing alerts", Publisher(self._events, feed, self._alerts, self._clock).run))
        return work

    async def _step(self, replica: Replica, view: View, writer: Writer, feed: HealthFeed) -> None:
        """Take one step of the scheduler, append its records, and only then show the outcome to callers."""
        scheduler = view.scheduler
        async with view.stepping():
            # Nothing waits between this and the step: the scheduler outlives the term, and must miss nothing.
            commit = replica.topics.take_input()
            scheduler.rewrite(replica.topics.take_lost_keys())
            step = partial(scheduler.step, commit, self._clock())
            start_ns = int(self._clock() * 1e9)
            try:
                outcome = step() if scheduler.is_short_step(commit) else await replica.run(step)
                if outcome is not None and outcome.records:
                    replica.topics.will_append(outcome.records)
                    await store_plan(writer, outcome, start_ns)
                    replica.topics.appended(outcome.records)
            except BaseException:
                view.close()  # before the lock is free: the planner is now ahead of the log
                raise
            if outcome is not None:
                if self._view is None:
                    log.info("placement leads: it planned %.2f s after its election", self._clock() - self._elected)
                view.show(outcome)
                self._view, self._unmet = view, unmet_readings(scheduler.planner)
                self._progress.advance(outcome.revision)
                feed.note(outcome)
        unreadable = scheduler.unreadable and f"cannot read the records of {scheduler.unreadable} streams or streamers"
        self._problems = tuple(problem for problem in (scheduler.waits_for, unreadable) if problem)
        if scheduler.waits_for and self._view is None:
            self._progress.suspend(scheduler.waits_for)

    async def _view_at(self, min_revision: int) -> View:
        """Wait until the layout has reached the revision, and return the view."""
        await self._progress.reach(min_revision)
        if self._view is None or self._view.closed:
            raise unavailable(NOT_LEADING)
        return self._view
