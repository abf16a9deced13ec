"""Turns inventory's commits and the time into the records that placement appends."""

from collections.abc import Collection, Iterable, Mapping, Sequence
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
from headend.placement.planner.plan_changes import PlanChanges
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
from headend.v1.events_pb2 import Checkpoint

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
    changes: PlanChanges
    time: Timestamp
    machines: Mapping[str, Machine]  # all of them, as they were planned
    edited: Collection[str] = ()  # the streams whose settings may have changed, unless the planner is a new one


class Scheduler:
    """Decides when to plan, and runs the parts of a plan in order.

    `step` updates memory before the records are written. If the write fails, `follow` the topic before the next step.
    Only a step that returns an outcome changes the planner, so it may be read between outcomes.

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
        found = stored_layouts(stored)
        self._inputs = inputs = Inputs()
        self.renamed: Mapping[str, str] = inputs.renamed  # the present name, by former name
        self.wake_time: float | None = None  # when to step again, even with no commit
        self.waits_for = ""  # why the input cannot be planned, if so
        self.measurements = Measurements(stored)
        self.pending_streamers = PendingStreamers()
        self.moves = MoveTracker(
            inputs, found.moving, handover_seconds=handover_seconds, moves_in_flight=moves_in_flight
        )
        self._cursor = InputCursor(stored.checkpoint if stored else None)
        self._layouts = LayoutStore(found, adopt_all=stored is None)
        self._feed = PlannerFeed(inputs, self.measurements)
        self.backoff = FlapBackoff()
        self._startup_delay = StartupDelay(startup_delay_seconds)
        self._machines: Mapping[str, Machine] = {}  # as of the last plan
        self._following = False  # from `follow` until the next plan
        self._unnoted: set[str] = set()  # the streams whose followed layouts the backoff has not seen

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

    def follow(self, commit: Commit | None, stored: Commit | None, changed: Iterable[str] | None, now: float) -> None:
        """Stand by: take in inventory's commit and what the topic of assignments holds, and decide nothing.

        `changed` has the keys of `stored` that changed since the last call, or is None if any may have. Whatever was
        planned and is not in `stored` is undone. The next `step` decides as that of a new scheduler would.
        """
        values = stored.values if stored else {}
        if commit is not None:
            self._read(commit, now)
        afresh = changed is None or not self._following
        keys = self._keys_differing_from(values) if changed is None or afresh else changed
        changes = Commit({key: values.get(key) for key in keys}, Checkpoint(), {})
        names = [key[len(STREAM_PREFIX) :] for key in changes.values if key.startswith(STREAM_PREFIX)]
        found = stored_layouts(changes)
        self._layouts.follow(names, found, adopt_all=stored is None)
        self.moves.follow(names, found.moving)
        remeasured = self.measurements.follow(changes)
        self._cursor.follow(stored.checkpoint if stored else None)
        self._startup_delay.planned()
        self._following, self.wake_time, self.waits_for = True, None, ""
        edits = self._inputs.take_edits()
        edits.streams.update(dict.fromkeys(remeasured))
        self._follow_with_planner(edits, names, afresh and bool(names), now)

    def _keys_differing_from(self, values: Mapping[str, bytes | None]) -> list[str]:
        """Return the keys whose values here are not the topic's, and those of the streams that are being moved."""
        own: dict[str, bytes | None] = {STREAM_PREFIX + name: value for name, value in self.layouts.items()}
        own.update(record[:2] for record in self.measurements.records())
        differing = [key for key, value in values.items() if own.pop(key, None) != value]
        return [*differing, *own, *(STREAM_PREFIX + name for name in sorted(self.moves.moving()))]

    def _follow_with_planner(self, edits: Edits, names: Sequence[str], recount_flaps: bool, now: float) -> None:
        """Bring the planner and the holds up to date with the edits, and with the layouts of `names`."""
        inputs, feed = self._inputs, self._feed
        if not self._layouts.complete or inputs.unreadable_streams or inputs.unreadable_machines:
            feed.started = False  # until the topics are repaired, a takeover builds its planner
            return
        if feed.needs_start() or recount_flaps:
            self.planner.lift_holds()
            self.backoff, self._unnoted = FlapBackoff(), set(self.layouts)
        feed.follow(edits, self._layouts, names)
        gone = [name for name in chain(edits.streams, names) if name not in inputs.streams]
        self.backoff.forget(gone, inputs.deleted_machines(edits))
        self._unnoted.update(names)
        if self._cursor.pending and not self._cursor.why_stale():  # or a flap may be of a streamer that is not read yet
            self._note_followed_flaps()
        self.backoff.apply_holds(self.planner, now)

    def _note_followed_flaps(self) -> None:
        names, self._unnoted = self._unnoted, set()
        self.backoff.note(filter(None, map(self.layouts.get, names)), existed=self._inputs.existed)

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
        if self._feed.started and not self._following:
            names = chain(names, self.planner.each_waiting())
        else:
            maybe = {*names, *self.planner.unsettled()} if self._feed.started else set(streams)
            layouts = {name: self.layouts[name] for name in maybe if name in self.layouts}
            names = maybe - {held.stream for held in assignments_in(layouts) if held.role is Role.INGEST}
        asking = filter(None, map(streams.get, names))
        return any(stream.sources and not stream.disabled and stream.namespace in namespaces for stream in asking)

    def _plan(self, position: Position, now: float) -> Outcome:
        self._startup_delay.planned()
        time = Timestamp(seconds=int(now), nanos=int(now % 1 * 1e9))
        edited = self._inputs.edits.streams.keys()
        layouts, changes = self._update_layouts(time, now)
        self.wake_time = self._next_deadline()
        records = [Record(STREAM_PREFIX + name, value) for name, value in layouts.items()]
        records = self._cursor.advance(position, records + self.measurements.take_records())
        return Outcome(records, position.checkpoint.revision, layouts, changes, time, self._machines, edited)

    def _update_layouts(self, time: Timestamp, now: float) -> tuple[dict[str, bytes | None], PlanChanges]:
        """Plan the edits, and return the layouts to append and the changes, both by stream."""
        inputs, feed = self._inputs, self._feed
        edits = inputs.take_edits()
        deleted_machines = inputs.deleted_machines(edits)
        if edits.machines or self._following:
            self._machines = dict(inputs.machines)
        if takes_over := self._following:
            self._following, edits = False, feed.take_over(edits, self.layouts)
            edits.streams.update(dict.fromkeys(self.moves.moving()))
            self._note_followed_flaps()
        renamed = self._follow_renames(edits)
        if feed.needs_start() or renamed is not None:
            self._layouts.adopt(inputs, time)
            edits = feed.start(self._layouts)
            self.backoff = FlapBackoff(self.layouts.values(), inputs.existed)
            deleted_machines = []
        elif takes_over:
            feed.recall_measured_roles(self.layouts)
        removed = feed.put(edits)
        self.backoff.forget(removed, deleted_machines)
        self.backoff.apply_holds(self.planner, now)

        changes = self._run_planner(now)
        if feed.quarantine.machines:
            for name, own in changes.listed.items():
                own += feed.quarantine.ended_edges(name, own)
        self._layouts.apply(changes, inputs.streams, removed, time)
        self.moves.advance(self._layouts, edits, changes, now)
        layouts = self._layouts.take_updates()

        flapped = {change.stream for change in changes.each_listed() if change.cause in FLAP_CAUSES}
        self.backoff.note(filter(None, map(layouts.get, flapped)), since=time.ToNanoseconds() / 1e9)
        self.backoff.apply_holds(self.planner, now)  # explanations and previews must know of the new holds
        for name, own in by_stream(renamed or ()).items():
            changes.put(name, own + changes.get(name, []))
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

    def _run_planner(self, now: float) -> PlanChanges:
        """Plan, and plan again while new ingests have already reported bitrates.

        Such a bitrate counts at once, because it would after a restart, and a restart must move nothing.
        """
        changes = latest = self.moves.plan(self.planner, now)
        for _ in range(_MAX_PASSES - 1):
            if not self._feed.remeasure(latest):
                break
            latest = self.moves.plan(self.planner, now, reassign_overdue=False)
            changes.extend(latest.each())
        return changes
