"""Stores the streams' changes and the periods that were observed, for one term as placement's leader."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from copy import deepcopy
from itertools import filterfalse, islice

from headend.eventlog.log import DeposedError, EventLog, LogError, Writer
from headend.events.leadership import lead_forever
from headend.events.topics import PULSE, PULSE_SECONDS, UPTIME
from headend.placement.api.view import Read, SortedNames
from headend.placement.health_feed import HealthFeed, StreamChange
from headend.placement.uptime.changes import add_change, change_to, changes_of
from headend.placement.uptime.history import MANY_RECORDS, History
from headend.placement.uptime.report import ABSENT
from headend.rpc.refusal import RefusalError, unavailable
from headend.tasks.retries import ErrorLog, repeat
from headend.tasks.supervision import race
from headend.v1.uptime_pb2 import UptimeChange

log = logging.getLogger(__name__)

LONGEST_SILENCE_SECONDS = 2.4 * PULSE_SECONDS  # of inventory. A longer one was not observed

_WRITE_SECONDS = 1.0
_RECORDS_PER_APPEND = 500  # on SQLite, a plan's append waits for the one that is under way
_EXPIRE_SECONDS = 600
_LOAD_WAIT_SECONDS = 3.0
_FEED_WAIT_SECONDS = 1.5
_SPARE_CHANGES = 10_000
_NAMES_PER_STEP = 500
_TURN_SECONDS, _REST_SECONDS = 0.002, 0.004


class Recorder:
    """Keeps the history. It must be made before the feed runs."""

    def __init__(self, events: EventLog, feed: HealthFeed, clock: Callable[[], float]) -> None:
        self.view = feed.view
        self.order = SortedNames()  # of the history's streams
        self._events, self._feed, self._clock = events, feed, clock
        self._history: History | None = None
        self._loaded = asyncio.Event()
        self._editing = asyncio.Lock()
        self._changes: list[tuple[list[str], UptimeChange]] = []  # that the history has not taken in
        self._waited = 0  # the changes of a stream since the history was last there
        self._missed_changes = False
        self._older: set[str] = set()  # the streams that may be older than this term, until each has been noted
        self._heard: list[tuple[float, float]] = []  # the periods in which inventory was, from the last that is stored
        self._error_log = ErrorLog(log, "the history of uptime is not being kept: %s")
        feed.on_stream.append(self._note)

    async def run(self) -> None:
        """Record until the view is closed."""
        with suppress(RefusalError):
            if not self.view.outcomes:
                await self.view.next_outcome.wait()
            self._hear(self._clock())
            async with self.view.read_lock():
                self._older = set(self.view.planner.state.streams)
            await race(
                repeat(self._follow_pulse, on=LogError, pause=_WRITE_SECONDS),
                lead_forever(self._events, UPTIME, self._lead, on_error=self._error_log),
            )

    async def current(self) -> tuple[History, list[tuple[int, int]], float]:
        """Return the history with all that is known now, its observed periods, and the time to which it is complete."""
        asked = self._clock()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOAD_WAIT_SECONDS):
                await self._loaded.wait()
            async with asyncio.timeout(_FEED_WAIT_SECONDS):
                while self._feed.assessed_until(asked) < asked:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        if (history := self._history) is None:
            raise unavailable("placement is still reading the history of uptime")
        until = await self._take_in(history)
        periods, (since, heard) = list(history.periods), self._heard[-1]
        if self._clock() - heard > LONGEST_SILENCE_SECONDS or until < since:
            return history, periods, self._clock()
        if periods and periods[-1][1] >= int(since * 1000):  # the next pulse is not due yet
            periods[-1] = periods[-1][0], max(periods[-1][1], int(until * 1000))
        return history, periods, until

    def _note(self, change: StreamChange) -> None:
        self._changes += changes_of(change, self.view.layouts, self.view.machines)
        if change.before and change.condition and change.before.video.answer is not change.condition.video.answer:
            self._hear(change.time)  # only inventory can have told
        self._waited = self._waited + len(change.streams) if self._history is None else 0
        if self._waited > 3 * len(self._feed.conditions) + _SPARE_CHANGES:
            self._changes, self._missed_changes, self._waited = [], True, 0

    def _hear(self, when: float) -> None:
        if self._heard and when - self._heard[-1][1] <= LONGEST_SILENCE_SECONDS:
            self._heard[-1] = self._heard[-1][0], max(when, self._heard[-1][1])
        else:
            self._heard.append((when, when))

    async def _follow_pulse(self) -> None:
        replayed = False
        async with aclosing(self._events.read(PULSE)) as batches:
            async for batch in batches:
                if replayed and batch.records:
                    self._hear(self._clock())
                replayed = batch.caught_up

    async def _lead(self, writer: Writer) -> None:
        try:
            await race(self._record(writer), writer.deposed())
        finally:
            self._history, self._missed_changes = None, True
            self._loaded.clear()
        raise DeposedError("another placement writes it, or the log was lost")

    async def _record(self, writer: Writer) -> None:
        history = await self._load()
        await self._in_turns(self._catch_up(history))
        self._history, self.order.stale = history, True
        self._loaded.set()
        expire_at = self._clock() + _WRITE_SECONDS * 60
        while True:
            await self._take_in(history)
            async with self._editing:
                if (now := self._clock()) >= expire_at:
                    await self._in_turns(history.expire(int(now * 1000), self._feed.conditions))
                    expire_at, self.order.stale = now + _EXPIRE_SECONDS, True
                many = history.unwritten > MANY_RECORDS
                records = await asyncio.to_thread(history.take_records) if many else history.take_records()
            while some := list(islice(records, _RECORDS_PER_APPEND)):
                await writer.append(some)
                self._error_log.clear()
            await asyncio.sleep(_WRITE_SECONDS)

    async def _load(self) -> History:
        values: dict[str, bytes] = {}
        async with aclosing(self._events.read(UPTIME)) as batches:
            async for batch in batches:
                for key, value, _ in batch.records:
                    if value is None:
                        values.pop(key, None)
                    else:
                        values[key] = value
                if batch.caught_up:
                    break
        history = History()
        await self._in_turns(history.load(values, self._own_name))
        return history

    def _own_name(self, name: str) -> str:
        return stream.name if (stream := self.view.planner.state.streams.get(name)) else name

    async def _in_turns(self, work: Read[None]) -> None:
        """Do long work with rests, in which a commit can pass through the event loop without waiting at each step."""
        while True:
            async with self.view.read_lock():
                end = time.monotonic() + _TURN_SECONDS
                for _ in work:
                    if time.monotonic() >= end:
                        break
                else:
                    return
            await asyncio.sleep(_REST_SECONDS)

    def _catch_up(self, history: History) -> Read[None]:
        """Add the changes that the feed will not tell: those that were missed, and deletes while nobody watched."""
        view, now = self.view, self._clock()
        if self._missed_changes:
            self._changes, self._missed_changes, self._heard = [], False, [(now, now)]
            self._older = set(view.planner.state.streams)
            for changes in self._feed.present():
                for change in changes:
                    self._changes += changes_of(change._replace(time=now), view.layouts, view.machines)
                yield
        names, deletion = list(history.parts), change_to(None, None, self._heard[0][0], "", {})
        for start in range(0, len(names), _NAMES_PER_STEP):
            some = filterfalse(view.planner.state.streams.__contains__, names[start : start + _NAMES_PER_STEP])
            if gone := [name for name in some if name not in self._feed.conditions]:
                self._changes.append((gone, deletion))
            yield

    async def _take_in(self, history: History) -> float:
        """Bring the history up to date with the feed, and return the time to which it is complete."""
        async with self._editing:
            until = self._feed.assessed_until(self._clock())
            if self._changes:
                await self._in_turns(self._add_changes(history))
            for since, heard in self._heard:
                if since <= until:
                    history.observe(int(since * 1000), int(min(heard, until) * 1000))
            self._heard[:-1] = [period for period in self._heard[:-1] if period[1] > until]
            return until

    def _add_changes(self, history: History) -> Read[None]:
        """A renamed stream comes from the feed as a delete and a create, in either order."""
        streams, count = self.view.planner.state.streams, len(self._changes)
        renamed = {old: new for old, new in self.view.scheduler.renamed.items() if old not in streams}
        restarted = set()
        for old, new in renamed.items():
            if (last := history.last(old)) and last.video != ABSENT:
                history.rename(old, new)
                restarted.add(new)
                self.order.stale = True
            yield
        for names, change in self._changes[:count]:  # they stay listed until all are in, since a caller may cancel
            apart = (renamed.keys() & names) | restarted.intersection(names) if renamed else set()
            self._add(history, [name for name in names if name not in apart] if apart else names, change)
            for noted in sorted(apart):
                name, own = renamed.get(noted, noted), deepcopy(change)
                if change.starting and noted in restarted:
                    own.cause = "it restarted under a new name"
                if name == noted or change.video != ABSENT or name not in streams:
                    self.order.stale |= name not in history.parts
                    add_change(history, [name], own, are_new=noted not in self._older)
                self._older.discard(noted)
            yield
        del self._changes[:count]
        self._older = self._older or set()  # an emptied set keeps its size

    def _add(self, history: History, names: list[str], change: UptimeChange) -> None:
        count, older = len(history.parts), self._older.intersection(names)
        if older:
            add_change(history, [name for name in names if name in older], change, are_new=False)
            self._older -= older
        if len(older) < len(names):
            add_change(history, filterfalse(older.__contains__, names), change, are_new=True)
        self.order.stale |= len(history.parts) != count
