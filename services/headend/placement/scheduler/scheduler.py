"""Turns inventory's commits and the time into the records that placement appends."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from google.protobuf.timestamp_pb2 import Timestamp

from headend.eventlog.log import Record
from headend.events.commits import Commit
from headend.events.topics import STREAM_PREFIX
from headend.model.layout import Change, Role
from headend.placement.moves.budget import MOVES_IN_FLIGHT
from headend.placement.moves.tracker import MoveTracker
from headend.placement.planner import Planner
from headend.placement.scheduler.cursor import InputCursor, Position
from headend.placement.scheduler.flap_backoff import FLAP_CAUSES, FlapBackoff
from headend.placement.scheduler.inputs import Edits, Inputs, Machine
from headend.placement.scheduler.layout_store import LayoutStore
from headend.placement.scheduler.layouts import assignments_in, by_stream, stored_layouts
from headend.placement.scheduler.measurements import Measurements
from headend.placement.scheduler.pending_streamers import PendingStreamers
from headend.placement.scheduler.planner_feed import PlannerFeed
from headend.placement.scheduler.renames import carried_over, is_former_name
from headend.placement.scheduler.startup_delay import StartupDelay

HANDOVER_SECONDS = 10.0

_MAX_PASSES = 4
_SHORT_STEP_RECORDS = 32
_SHORT_STEP_WAITING = 500


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of one plan. Append `records` in one write before showing anyone the other fields."""

    records: Sequence[Record]
    revision: int
    layouts: Mapping[str, bytes | None]  # those that changed; None for one that is gone
    changes: Mapping[str, Sequence[Change]]
    time: Timestamp
    machines: Mapping[str, Machine]  # all of them, as they were planned


class Scheduler:
    """Decides when to plan, and runs the parts of a plan in order.

    `step` updates memory before the records are written. If the write fails, discard this object and make another from
    the topic. Only a step that returns an outcome changes the planner, so it may be read between outcomes.

    With nothing `stored`, the scheduler adopts what the streamers report running. With `moves_in_flight=None`, a drain
    is made at once, and a rebalance never.
    """

    def __init__(
        self,
        stored: Commit | None,
        *,
        startup_delay_seconds: float,
        handover_seconds: float = HANDOVER_SECONDS,
        moves_in_flight: int | None = MOVES_IN_FLIGHT,
    ) -> None:
        layouts, unreadable, moving = stored_layouts(stored)
        self._inputs = inputs = Inputs()
        self.renamed: Mapping[str, str] = inputs.renamed  # the present name, by former name
        self.wake_time: float | None = None  # when to step again, even with no commit
        self.waits_for = ""  # why the input cannot be planned, if so
        self.measurements = Measurements(stored)
        self.pending_streamers = PendingStreamers()
        self.moves = MoveTracker(inputs, moving, handover_seconds=handover_seconds, moves_in_flight=moves_in_flight)
        self._cursor = InputCursor(stored.checkpoint if stored else None)
        self._layouts = LayoutStore(layouts, unreadable, adopt_all=stored is None)
        self._feed = PlannerFeed(inputs, self.measurements)
        self.backoff = FlapBackoff()
        self._startup_delay = StartupDelay(startup_delay_seconds)
        self._machines: Mapping[str, Machine] = {}  # as of the last plan

    @property
    def planner(self) -> Planner:
        return self._feed.planner

    @property
    def layouts(self) -> Mapping[str, bytes]:
        return self._layouts.current

    @property
    def unreadable(self) -> int:
        """The number of streams and streamers that have no readable record."""
        return len(self._feed.quarantine.streams) + len(self._feed.quarantine.machines)

    def snapshot(self, layouts: Mapping[str, bytes]) -> Commit | None:
        """Return these layouts and the measurements as a replay would, for a scheduler that finds the topic empty."""
        if self._cursor.planned is None:
            return None
        values: dict[str, bytes | None] = {STREAM_PREFIX + name: value for name, value in layouts.items()}
        values.update(record[:2] for record in self.measurements.records())
        return Commit(values, self._cursor.planned, {})

    def rewrite(self, keys: Iterable[str]) -> None:
        """Have the next outcome write these keys again, because the topic has lost them."""
        for key in keys:
            if key.startswith(STREAM_PREFIX):
                self._layouts.rewrite(key[len(STREAM_PREFIX) :])
            else:
                self.measurements.rewrite(key)
            self._cursor.checkpoint_due = True

    def is_short_step(self, commit: Commit | None) -> bool:
        """Whether the step is sure to be short enough for the event loop. A streamer's record can touch any stream."""
        if commit is None or not self._feed.started or self._cursor.pending or self.unreadable:
            return False
        if self.planner.state.waiting.preempting:  # any change may start a search for room
            return False
        if max(self.moves.handovers, len(commit.values)) > _SHORT_STEP_RECORDS:
            return False
        if not all(key.startswith(STREAM_PREFIX) for key in commit.values):
            return False
        if len(commit.values) > 1 and any(map(is_former_name, commit.values.values())):
            return False
        frees_room = any(key[len(STREAM_PREFIX) :] in self._inputs.streams for key in commit.values)
        return not frees_room or not any(islice(self.planner.each_waiting(), _SHORT_STEP_WAITING, None))

    def step(self, commit: Commit | None, now: float) -> Outcome | None:
        """Read the commit, and plan if a plan is due. `now` is in seconds since the epoch.

        Without an outcome, the scheduler waits for the next commit or for `wake_time`.
        """
        cursor = self._cursor
        delay_over = cursor.pending is not None and self.wake_time is not None and now >= self.wake_time
        self.wake_time, self.waits_for = None, ""
        if commit is not None:
            self._read(commit, now)
        if cursor.pending is None:
            return self._step_on_timer(now)
        if cursor.cluster_changed():
            self._layouts.clear()
            self._feed.reset()
            self.moves.clear()
        elif why := cursor.why_stale():
            self.waits_for = why
            return None
        if not delay_over and self._awaits_streamers(now):
            self.wake_time = self._startup_delay.until
            return None
        return self._plan(cursor.pending, now)

    def _read(self, commit: Commit, now: float) -> None:
        machines = self._inputs.read(commit)
        self.pending_streamers.read(commit)
        self._cursor.read(commit)
        self._startup_delay.notice(machines, self._inputs.edits.machines, self._inputs.machines, now)

    def _step_on_timer(self, now: float) -> Outcome | None:
        """Plan the last revision again if a deadline has passed or the topic needs repair."""
        if not self._feed.started:
            return None
        deadline, cursor = self._next_deadline(), self._cursor
        if cursor.planned is not None and (cursor.checkpoint_due or (deadline is not None and now >= deadline)):
            return self._plan(Position(cursor.planned, {}), now)
        self.wake_time = deadline
        return None

    def _next_deadline(self) -> float | None:
        return min(filter(None, (self.moves.next_deadline(), self.backoff.next_release())), default=None)

    def _awaits_streamers(self, now: float) -> bool:
        """Whether a stream that needs a place is in a namespace where the startup delay expects more streamers."""
        namespaces = self._startup_delay.namespaces(now)
        if not namespaces:
            return False
        streams = self._inputs.streams
        names: Iterable[str] = (name for name, old in self._inputs.edits.streams.items() if old != streams.get(name))
        if self._feed.started:
            names = chain(names, self.planner.each_waiting())
        else:
            names = streams.keys() - {held.stream for held in assignments_in(self.layouts) if held.role is Role.INGEST}
        asking = filter(None, map(streams.get, names))
        return any(stream.sources and not stream.disabled and stream.namespace in namespaces for stream in asking)

    def _plan(self, position: Position, now: float) -> Outcome:
        self._startup_delay.planned()
        time = Timestamp(seconds=int(now), nanos=int(now % 1 * 1e9))
        layouts, changes = self._update_layouts(time, now)
        self.wake_time = self._next_deadline()
        records = [Record(STREAM_PREFIX + name, value) for name, value in layouts.items()]
        records = self._cursor.advance(position, records + self.measurements.take_records())
        return Outcome(records, position.checkpoint.revision, layouts, changes, time, self._machines)

    def _update_layouts(self, time: Timestamp, now: float) -> tuple[dict[str, bytes | None], dict[str, list[Change]]]:
        """Plan the edits, and return the layouts to append and the changes, both by stream."""
        inputs, feed = self._inputs, self._feed
        edits = inputs.take_edits()
        if edits.machines:
            self._machines = dict(inputs.machines)
        renamed = self._follow_renames(edits)
        if feed.needs_start() or renamed is not None:
            self._layouts.adopt(inputs, time)
            edits = feed.start(self.layouts)
            self.backoff = FlapBackoff(self.layouts.values())
        removed = feed.put(edits)
        for name in removed:
            self.backoff.forget(name)
        self.backoff.apply_holds(self.planner, now)

        planned = self._run_planner(now)
        changes = by_stream(planned)
        if feed.quarantine.machines:
            for name, own in changes.items():
                own += feed.quarantine.ended_edges(name, own)
        self._layouts.apply(changes, inputs.streams, removed, time)
        self.moves.advance(self._layouts, edits, planned, changes, now)
        layouts = self._layouts.take_updates()

        flapped = {change.stream for change in planned if change.cause in FLAP_CAUSES}
        self.backoff.note(filter(None, map(layouts.get, flapped)), since=time.ToNanoseconds() / 1e9)
        self.backoff.apply_holds(self.planner, now)  # explanations and previews must know of the new holds
        for name, own in by_stream(renamed or ()).items():
            changes[name] = own + changes.get(name, [])
        return layouts, changes

    def _follow_renames(self, edits: Edits) -> list[Change] | None:
        """Move the layouts of renamed streams. Return the changes, or None if the planner need not be built anew."""
        inputs = self._inputs
        renames = [(old, inputs.renamed[old]) for old in sorted(inputs.renamed.keys() & edits.streams.keys())]
        renames = [(old, new) for old, new in renames if new in inputs.streams]
        layouts, changes = carried_over(self.layouts, renames)
        for name, layout in layouts.items():
            self._layouts.put(name, layout)
        for old, new in renames:
            if old in layouts:
                self.measurements.copy_figures(old, new)
        return changes if layouts else None

    def _run_planner(self, now: float) -> list[Change]:
        """Plan, and plan again while new ingests have already reported bitrates.

        Such a bitrate counts at once, because it would after a restart, and a restart must move nothing.
        """
        changes = latest = self.moves.plan(self.planner, now)
        for _ in range(_MAX_PASSES - 1):
            if not self._feed.remeasure(latest):
                break
            latest = self.moves.plan(self.planner, now, reassign_overdue=False)
            changes = changes + latest
        return changes
