"""Runs the tracker for one term of placement, and appends its alerts and its problems to their topic."""

import asyncio
import logging
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import aclosing, suppress

from headend.eventlog.log import EventLog, Record, Writer
from headend.events.alerts import ALERT_PREFIX, KEEP_SECONDS, PROBLEM_PREFIX
from headend.events.leadership import lead_forever
from headend.events.topics import ALERT_STATE, STREAM_PREFIX
from headend.placement.alerts.intake import Intake
from headend.placement.alerts.observations import deleted
from headend.placement.alerts.problems import Timing, problem_in
from headend.placement.alerts.tracker import Tracker, Write
from headend.placement.api.view import Read
from headend.placement.health_feed import HealthFeed, MachineChange, StreamChange
from headend.rpc.refusal import RefusalError
from headend.tasks.retries import ErrorLog
from headend.tasks.supervision import race
from headend.telemetry.metrics import ALERTS

log = logging.getLogger(__name__)

MAX_KEPT_BYTES = 128 * 2**20  # of the alerts in the topic, which wait there for operations

_TICK_SECONDS = 0.2
_MAX_QUEUED = 200_000  # changes of a stream or a streamer, while the topic cannot be written
_TIME_HEADER = "headend-time"


class Publisher:
    """Publishes alerts. It leads a topic of its own, so that no plan waits for it."""

    def __init__(self, events: EventLog, feed: HealthFeed, timing: Timing, clock: Callable[[], float]) -> None:
        self._events, self._feed, self._timing, self._clock = events, feed, timing, clock
        self._changes: deque[StreamChange | MachineChange] = deque()
        self._queued = 0
        self._kept: dict[str, tuple[float, int]] = {}  # the time and size of each alert in the topic, the oldest first
        self._kept_bytes = 0
        self._errors = ErrorLog(log, "publishing alerts starts over: %s")
        feed.on_stream.append(self._on_stream)
        feed.on_machine.append(self._queue)

    async def run(self) -> None:
        await self._feed.complete.wait()
        with suppress(RefusalError):  # the term is over
            await lead_forever(self._events, ALERT_STATE, self._lead, on_error=self._errors)

    def _on_stream(self, change: StreamChange) -> None:
        if change.before is not None or self._feed.complete.is_set():  # `_observe_all` covers the first pass
            self._queue(change)

    def _queue(self, change: StreamChange | MachineChange) -> None:
        self._changes.append(change)
        self._queued += _size(change)
        while self._queued > max(_MAX_QUEUED, 2 * len(self._feed.conditions)):
            self._next_change()

    def _next_change(self) -> StreamChange | MachineChange:
        self._queued -= _size(change := self._changes.popleft())
        return change

    async def _lead(self, writer: Writer) -> None:
        await race(self._publish(writer), writer.deposed())

    async def _publish(self, writer: Writer) -> None:
        intake = Intake(await self._load(), self._timing)
        await self._feed.view.read(self._observe_all(intake))
        self._errors.clear()
        while True:
            now = self._feed.assessed_until(self._clock())
            changes = [self._next_change() for _ in range(len(self._changes))]
            records, alert = Write([], None)
            if changes or intake.next_due() <= now:  # in a thread, since a large group takes a while
                records, alert = await asyncio.to_thread(_step, intake, changes, now)
            if alert:
                event = records[-1] = records[-1]._replace(headers={_TIME_HEADER: repr(alert.time)})
                self._keep(event)
            if records := records + self._expired(now):
                await writer.append(records)
            if alert:
                ALERTS.add(len(alert.items), {"type": alert.type})
                log.info("%s: %s", alert.type, alert.summary())
            await asyncio.sleep(_TICK_SECONDS)

    async def _load(self) -> Tracker:
        """Read what the earlier writers, who are all fenced by now, have left."""
        problems: dict[str, bytes] = {}
        self._kept, self._kept_bytes = {}, 0
        async with aclosing(self._events.read(ALERT_STATE)) as batches:
            async for batch in batches:
                for record in batch.records:
                    if record.key.startswith(ALERT_PREFIX):
                        self._keep(record)
                    elif record.value is None:
                        problems.pop(record.key, None)
                    elif record.key.startswith(PROBLEM_PREFIX):
                        problems[record.key] = record.value
                if batch.caught_up:
                    break
        return await asyncio.to_thread(_restored, self._timing, problems)

    def _observe_all(self, intake: Intake) -> Read[None]:
        """Bring the stored problems up to the present, where some have ended and others begun."""
        feed, view, now = self._feed, self._feed.view, self._feed.assessed_until(self._clock())
        while self._changes:
            intake.observe(self._next_change())
            yield
        for changes in feed.present():
            for change in changes:  # but for the streams whose deletion the feed has yet to tell
                intake.observe(change._replace(streams={name: each for name, each in change.streams.items() if each}))
            yield
        for name in list(feed.machines):
            intake.observe(MachineChange(name, now, feed.machines.get(name)))
            yield
        tracker = intake.tracker
        for subject in list(tracker.subjects):
            existing = view.planner.state.streams if subject.startswith(STREAM_PREFIX) else view.machines
            if subject.partition("/")[2] not in existing:
                tracker.observe(deleted(subject, now))
            yield

    def _keep(self, record: Record) -> None:
        """Note an alert's record, or its deletion."""
        self._kept_bytes -= self._kept.pop(record.key, (0, 0))[1]
        if record.value is not None:
            time = self._clock()
            with suppress(ValueError):
                time = float((record.headers or {}).get(_TIME_HEADER, ""))
            self._kept[record.key] = time, len(record.value)
            self._kept_bytes += len(record.value)

    def _expired(self, now: float) -> list[Record]:
        deletions = []
        while self._kept:
            key, (time, _) = next(iter(self._kept.items()))
            if now - time < KEEP_SECONDS and self._kept_bytes <= MAX_KEPT_BYTES:
                break
            deletions.append(Record(key, None))
            self._keep(deletions[-1])
        return deletions


def _size(change: StreamChange | MachineChange) -> int:
    return len(change.streams) if isinstance(change, StreamChange) else 1


def _step(intake: Intake, changes: list[StreamChange | MachineChange], now: float) -> Write:
    for change in changes:
        intake.observe(change)
    return intake.take(now, str(uuid.uuid4()))


def _restored(timing: Timing, values: dict[str, bytes]) -> Tracker:
    problems = []
    for key, value in values.items():
        try:
            problems.append(problem_in(value))
        except ValueError:
            log.warning("cannot read the record %r of %s: its alert may be sent again", key[:200], ALERT_STATE)
    return Tracker(timing, problems)
