"""Runs the scheduler as a service: it leads the topic of assignments, reads the clock, and appends each outcome."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress

import grpc

from headend.eventlog.log import DeposedError, EventLog, LogError, Writer
from headend.events.commits import Assembler, Commit, checkpoint_in, replay
from headend.events.damage import damaged_keys
from headend.events.lag import lags
from headend.events.leadership import lead_forever
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from headend.placement.api.servicer import PlacementServicer
from headend.placement.api.view import NOT_LEADING, View
from headend.placement.health_metrics import health_readings
from headend.placement.metrics import start_counting, store_plan, unmet_readings
from headend.placement.moves.budget import MOVES_IN_FLIGHT
from headend.placement.scheduler.scheduler import HANDOVER_SECONDS, Scheduler
from headend.rpc.refusal import RefusalError, unavailable
from headend.serving.progress import Progress
from headend.serving.service import READING_TOKENS, Health
from headend.tasks.supervision import race
from headend.telemetry.metrics import Gauge, Reading
from headend.v1 import placement_pb2_grpc

log = logging.getLogger(__name__)

_SUCCESSOR_POLL_SECONDS = 2.0
_STANDBY = "this placement is on standby"
_REPLAYING = "placement is still reading the event log"


class _Inbox:
    """Collects inventory's writes while a plan is made, so that the next plan takes them all at once."""

    def __init__(self) -> None:
        self._assembler = Assembler(CLUSTER_CHANGES)
        self.damaged: set[str] = set()  # keys of the topic of assignments
        self.unconfirmed: dict[str, bytes | None] = {}  # what was appended to it, and has not been read back yet
        self.planned = asyncio.Event()
        self._filled = asyncio.Event()
        self._step_requested = False

    def request_step(self) -> None:
        """Make `take` return even if there is no commit."""
        self._step_requested = True
        self._filled.set()

    async def fill(self, events: EventLog) -> None:
        """Read inventory's topic until cancelled."""
        async with aclosing(events.read(CLUSTER_CHANGES)) as batches:
            async for batch in batches:
                self._assembler.add(batch.records)
                if batch.caught_up:
                    self._filled.set()

    async def find_damage(self, events: EventLog) -> None:
        """Follow the topic of assignments, and collect the keys whose records must be written again."""
        await self.planned.wait()  # nothing can be repaired sooner, and a second replay would slow the start
        async with aclosing(damaged_keys(events, ASSIGNMENTS, self.unconfirmed)) as damage:
            async for keys in damage:
                log.warning("publishing %d unreadable records of the layout again", len(keys))
                self.damaged |= keys
                self._filled.set()

    async def take(self, timeout: float | None) -> Commit | None:
        """Wait for a reason to step, for `timeout` seconds at most. Return all new commits as one, if there are any."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while await self._filled.wait():
                    self._filled.clear()
                    requested, self._step_requested = self._step_requested, False
                    if (commit := self._assembler.take()) or self.damaged or requested:
                        return commit
        return None


class Placement:
    """The placement service. It plans and answers calls while it leads the topic, and otherwise stands by.

    `clock` gives the seconds since the epoch. It and `scheduler_type` let a simulation run and observe the service.
    """

    def __init__(
        self,
        events: EventLog,
        *,
        startup_delay_seconds: float = 3.0,
        handover_seconds: float = HANDOVER_SECONDS,
        moves_in_flight: int = MOVES_IN_FLIGHT,
        tokens_loaded: Callable[[], bool] = lambda: True,
        clock: Callable[[], float] = time.time,
        scheduler_type: type[Scheduler] = Scheduler,
    ) -> None:
        self._tokens_loaded = tokens_loaded
        self._clock = clock
        self._scheduler_type = scheduler_type
        self._events = events
        self._startup_delay_seconds = startup_delay_seconds
        self._handover_seconds = handover_seconds
        self._moves_in_flight = moves_in_flight
        self._progress = Progress(_STANDBY)
        self._view: View | None = None
        self._problems: tuple[str, ...] = ()
        self._unmet: list[Reading] = []
        # What the topic held when this process last led it. Streamers that send bare heartbeats could not tell.
        self._snapshot: Commit | None = None

    @property
    def name(self) -> str:
        return "headend.v1.PlacementService"

    def register(self, server: grpc.aio.Server) -> None:
        placement_pb2_grpc.add_PlacementServiceServicer_to_server(PlacementServicer(self._view_at, self._clock), server)

    def health(self) -> Health:
        why_not = self._progress.why_not
        if not (why_not or self._tokens_loaded()):
            return READING_TOKENS
        problems = (why_not,) if why_not else self._problems
        if self._events.refusal:
            problems = (*problems, self._events.refusal)
        return Health(not why_not, problems if self._events.reachable else (*problems, "the event log does not answer"))

    async def readings(self) -> AsyncIterator[Reading]:
        yield Reading(Gauge.LEADER, int(self._progress.why_not != _STANDBY), {"topic": ASSIGNMENTS})
        if view := self._view:
            for reading in self._unmet:
                yield reading
            async for reading in lags(self._events, "placement", lambda: view.revision, CLUSTER_CHANGES):
                yield reading
            with suppress(RefusalError):  # it has stopped leading meanwhile
                for reading in await health_readings(view, self._clock()):
                    yield reading

    async def run(self) -> None:
        start_counting()
        await lead_forever(
            self._events,
            ASSIGNMENTS,
            self._lead,
            on_error=lambda error: log.warning("placement starts over: %s", error),
            on_standby=self._drop_snapshot_when_superseded,
        )

    async def _drop_snapshot_when_superseded(self) -> None:
        """Drop the snapshot once another placement has written, since publishing it would undo that one's moves."""
        while self._snapshot is not None:
            with suppress(LogError):
                last = checkpoint_in(await self._events.last(ASSIGNMENTS))
                if last is not None and last != self._snapshot.checkpoint:
                    self._snapshot = None
            await asyncio.sleep(_SUCCESSOR_POLL_SECONDS)

    async def _lead(self, writer: Writer) -> None:
        """Plan until this replica is deposed or the log fails. Both end in a `LogError`."""
        self._progress.suspend(_REPLAYING)
        inbox = _Inbox()
        work = (self._schedule(writer, inbox), inbox.fill(self._events), inbox.find_damage(self._events))
        try:
            await race(*work, writer.deposed())
        finally:
            self._step_down()
        raise DeposedError("another placement leads, or the log was lost")

    def _step_down(self) -> None:
        """Stop answering calls."""
        self._progress.suspend(_STANDBY)
        if self._view:
            self._view.close()
        self._view, self._problems = None, ()

    async def _schedule(self, writer: Writer, inbox: _Inbox) -> None:
        scheduler = await self._resume()
        view = View(scheduler, inbox.request_step)
        try:
            while True:
                wake_time = scheduler.wake_time
                commit = await inbox.take(None if wake_time is None else wake_time - self._clock())
                scheduler.rewrite(inbox.damaged)
                inbox.damaged = set()
                await self._step(scheduler, view, writer, inbox, commit)
                del commit  # the first is large, and the next may be long in coming
        finally:
            self._step_down()  # at once, since stopping the other tasks may wait for the log
            self._snapshot = scheduler.snapshot(view.layouts) if view.layouts else None

    async def _resume(self) -> Scheduler:
        """Build a scheduler from the topic, or from the snapshot if the topic was lost."""
        stored = await replay(self._events, ASSIGNMENTS)
        scheduler = await asyncio.to_thread(
            self._scheduler_type,
            stored or self._snapshot,
            startup_delay_seconds=self._startup_delay_seconds,
            handover_seconds=self._handover_seconds,
            moves_in_flight=self._moves_in_flight,
        )
        if stored is None and self._snapshot is not None:
            log.warning("the topic of assignments was lost: publishing the layout from memory")
            scheduler.rewrite(self._snapshot.values)
        self._snapshot = None
        return scheduler

    async def _step(
        self, scheduler: Scheduler, view: View, writer: Writer, inbox: _Inbox, commit: Commit | None
    ) -> None:
        """Take one step of the scheduler, append its records, and only then show the outcome to callers."""
        async with view.planning:
            start_ns = int(self._clock() * 1e9)
            try:
                if scheduler.is_short_step(commit):
                    outcome = scheduler.step(commit, self._clock())
                else:
                    outcome = await asyncio.to_thread(scheduler.step, commit, self._clock())
                if outcome is not None and outcome.records:
                    inbox.unconfirmed.update({key: value for key, value, _ in outcome.records})
                    await store_plan(writer, outcome, start_ns)
            except BaseException:
                view.close()  # before the lock is free: the planner is now ahead of the log
                raise
            if outcome is not None:
                view.show(outcome)
                self._view, self._unmet = view, unmet_readings(scheduler.planner)
                self._progress.advance(outcome.revision)
                inbox.planned.set()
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
