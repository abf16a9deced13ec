"""The core of the service: from inventory's commits and the time, to the records to append.

It takes each outcome for stored. If an append fails, drop the scheduler and make another from the topic.
"""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from google.protobuf.timestamp_pb2 import Timestamp

from headend.eventlog.log import Record
from headend.events.commits import Commit, checkpoint_record
from headend.events.topics import BITRATE_PREFIX, STREAM_PREFIX
from headend.model.layout import Action, Change, Move, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.moves.budget import MOVES_IN_FLIGHT, MoveBudget, RebalanceJob
from headend.placement.moves.handovers import Handovers
from headend.placement.moves.pending_moves import PendingMove, PendingMoves, is_live
from headend.placement.planner import Planner
from headend.placement.recovery.adoption import adopted_layouts
from headend.placement.recovery.quarantine import Quarantine
from headend.placement.scheduler.bitrates import Bitrates
from headend.placement.scheduler.flap_backoff import STRIKING, FlapBackoff
from headend.placement.scheduler.inputs import Edits, Inputs, Machine
from headend.placement.scheduler.layouts import (
    FirstLayouts,
    assignments_in,
    by_stream,
    changed,
    counted_roles_at,
    stored_layouts,
)
from headend.placement.scheduler.pending_streamers import PendingStreamers
from headend.placement.scheduler.startup_delay import StartupDelay
from headend.telemetry.trace_context import joined
from headend.v1.events_pb2 import Checkpoint

log = logging.getLogger(__name__)

HANDOVER_SECONDS = 10.0

_MAX_PASSES = 4
_LIGHT_RECORDS = 32
_LIGHT_WAITING = 500

# Looking a member up on its enum is slow enough to show in a large plan.
_INGEST, _ADD = Role.INGEST, Action.ADD


@dataclass(frozen=True, slots=True)
class Outcome:
    """Append the records in one write. Only then may anyone be shown the rest."""

    records: Sequence[Record]
    revision: int
    layouts: Mapping[str, bytes | None]  # those that changed; None for one that is gone
    changes: Mapping[str, Sequence[Change]]
    time: Timestamp
    machines: Mapping[str, Machine]  # all of them, as they were planned


class Scheduler:
    """The planner is touched only by a step that has an outcome, so between outcomes it may be read.

    With nothing `stored`, it adopts what the streamers report running. With `moves_in_flight=None`, a drain is made at
    once, and a rebalance never.
    """

    def __init__(
        self,
        stored: Commit | None,
        *,
        gather_seconds: float,
        handover_seconds: float = HANDOVER_SECONDS,
        moves_in_flight: int | None = MOVES_IN_FLIGHT,
    ) -> None:
        self.layouts, unreadable, moving = stored_layouts(stored)
        self._to_adopt = set(unreadable) if stored else None  # None stands for all
        self._to_rewrite = unreadable  # the streams whose records in the topic are not what `layouts` holds
        self.planner = Planner(())
        self.wake_time: float | None = None  # when to step again, even with no commit
        self.waits_for = ""  # why the input cannot be planned, if so
        self._planned = stored.checkpoint if stored else None
        self._unplanned: tuple[Checkpoint, Mapping[str, str]] | None = None
        self._inputs = Inputs()
        self.bitrates = Bitrates(stored)
        self.joiners = PendingStreamers()
        self._damping = FlapBackoff()
        self._gathering = StartupDelay(gather_seconds)
        self._handovers = Handovers(handover_seconds, moving)
        self._arrivals = PendingMoves(handover_seconds, moving)
        self._planned_at = 0.0
        self._pacing = MoveBudget(moves_in_flight)
        self._machines: Mapping[str, Machine] = {}
        self._quarantine = Quarantine(self._inputs)
        self._started = self._checkpoint_due = False
        # For a machine that reports a load and not what it runs: its report, and the counted roles it held then.
        self._ran: dict[str, tuple[object, Mapping[str, Role]]] = {}

    @property
    def unreadable(self) -> int:
        return len(self._quarantine.streams) + len(self._quarantine.machines)

    @property
    def handovers(self) -> int:
        return len(self._handovers)

    def remembered(self, layouts: Mapping[str, bytes]) -> Commit | None:
        """These layouts and the bitrates as a replay would give them, for a successor that finds the topic empty."""
        if self._planned is None:
            return None
        values: dict[str, bytes | None] = {STREAM_PREFIX + name: value for name, value in layouts.items()}
        values.update(record[:2] for record in self.bitrates.records())
        return Commit(values, self._planned, {})

    def rewrite(self, keys: Iterable[str]) -> None:
        """The topic has lost these keys. The next outcome puts them right."""
        for key in keys:
            if key.startswith(STREAM_PREFIX):
                self._to_rewrite.append(key[len(STREAM_PREFIX) :])
            elif key.startswith(BITRATE_PREFIX):
                self.bitrates.rewrite(key[len(BITRATE_PREFIX) :])
            self._checkpoint_due = True

    def rebalance(self, errand: RebalanceJob, now: float) -> None:
        """The steps from now on make its moves."""
        self._pacing.add(errand, now)

    def leaving(self, streamer: str) -> int:
        """How many roles the streamer has given up that others have yet to take over."""
        awaited = {move.stream for move, _ in self._arrivals if move.source == streamer != move.target}
        return len(awaited | self._handovers.leaving(streamer))

    def dark(self) -> list[PendingMove]:
        return self._arrivals.dark(self._handovers)

    def overdue(self) -> list[Move]:
        """As of the last plan."""
        return [move for move, due in self.dark() if due <= self._planned_at]

    def is_blocked(self) -> bool:
        """Whether no drain or rebalance can begin a move until an overdue role is seen to."""
        return self._pacing.is_blocked(self.overdue())

    def is_light(self, commit: Commit | None) -> bool:
        """Whether the step is sure to be short. One streamer's record can touch every stream."""
        if commit is None or not self._started or self._unplanned or self.unreadable:
            return False
        if len(self._handovers) > _LIGHT_RECORDS:
            return False
        if len(commit.values) > _LIGHT_RECORDS or not all(key.startswith(STREAM_PREFIX) for key in commit.values):
            return False
        frees_room = any(key[len(STREAM_PREFIX) :] in self._inputs.streams for key in commit.values)
        return not frees_room or not any(islice(self.planner.each_waiting(), _LIGHT_WAITING, None))

    def step(self, commit: Commit | None, now: float) -> Outcome | None:
        """`now` is in seconds since the epoch. There is no outcome while it waits."""
        overdue = self._unplanned is not None and self.wake_time is not None and now >= self.wake_time
        self.wake_time, self.waits_for = None, ""
        if commit is not None:
            machines = self._inputs.read(commit)
            self.joiners.read(commit)
            earlier = self._unplanned[1] if self._unplanned else {}
            # A restart reads the last write again, and must not take up its trace.
            trail = {} if commit.checkpoint == self._planned else commit.headers
            self._unplanned = commit.checkpoint, joined([earlier, trail])
            self._gathering.notice(machines, self._inputs.edits.machines, self._inputs.machines, now)
        if self._unplanned is None:
            expiry = self._next_expiry() if self._started else None
            due = (self._started and self._checkpoint_due) or (expiry is not None and now >= expiry)
            if self._planned is None or not due:
                self.wake_time = expiry
                return None
            self._unplanned, overdue = (self._planned, {}), True
        checkpoint, headers = self._unplanned
        planned = self._planned
        if planned and planned.cluster_id != checkpoint.cluster_id:
            self._drop_layouts()
        elif planned and checkpoint.revision < planned.revision:
            self.waits_for = f"inventory is at revision {checkpoint.revision}, and the layout at {planned.revision}"
            return None
        if not overdue and self._is_gathering(now):
            self.wake_time = self._gathering.until
            return None
        self._gathering.planned()
        self._planned, self._unplanned = checkpoint, None
        time = Timestamp(seconds=int(now), nanos=int(now % 1 * 1e9))
        layouts, changes = self._plan(time, now)
        self.wake_time = self._next_expiry()
        records = [Record(STREAM_PREFIX + name, value) for name, value in layouts.items()]
        records += self.bitrates.take_records()
        if records or checkpoint != planned or self._checkpoint_due:
            records.append(checkpoint_record(checkpoint, headers))
        self._checkpoint_due = False
        return Outcome(records, checkpoint.revision, layouts, changes, time, self._machines)

    def _next_expiry(self) -> float | None:
        times = self._handovers.next_expiry(), self._damping.next_release(), self._pacing.next_turn
        dues = (due for _, due in self._arrivals if due > self._planned_at)
        return min(filter(None, chain(times, dues)), default=None)

    def _drop_layouts(self) -> None:
        if self.layouts:
            log.warning("dropped the layout of another cluster")
        self._to_rewrite += self.layouts
        self.layouts, self._ran, self._started, self._to_adopt = {}, {}, False, None
        self._handovers.clear()
        self._arrivals.clear()
        for name in self.bitrates.names():
            self.bitrates.forget(name)

    def _is_gathering(self, now: float) -> bool:
        namespaces = self._gathering.namespaces(now)
        if not namespaces:
            return False
        streams = self._inputs.streams
        names: Iterable[str] = (name for name, old in self._inputs.edits.streams.items() if old != streams.get(name))
        if self._started:
            names = chain(names, self.planner.each_waiting())
        else:
            names = streams.keys() - {held.stream for held in assignments_in(self.layouts) if held.role is Role.INGEST}
        asking = filter(None, map(streams.get, names))
        return any(stream.sources and not stream.disabled and stream.namespace in namespaces for stream in asking)

    def _plan(self, time: Timestamp, now: float) -> tuple[dict[str, bytes | None], dict[str, list[Change]]]:
        edits, self._planned_at = self._inputs.take_edits(), now
        if edits.machines:
            self._machines = dict(self._inputs.machines)
        if not (self._started and self._quarantine.is_current(self._inputs)):
            self._adopt(time)
            edits = self._start()
        self._feed(edits)
        self._damping.restrain(self.planner, now)
        settled = self._settle(now)
        changes = by_stream(settled)
        streams = self._inputs.streams
        layouts: dict[str, bytes | None] = {name: self.layouts.get(name) for name in self._to_rewrite}
        self._to_rewrite = []
        first_layouts = FirstLayouts(time)
        for name, own in changes.items():
            if self._quarantine.machines:
                own += self._quarantine.ended_edges(name, own)
            if (before := self.layouts.get(name)) is None and len(own) == 1 and own[0].action is _ADD:
                layouts[name] = first_layouts.after(own[0])
            else:
                layout = changed(name, before, own, time)
                layouts[name] = layout.SerializeToString() if name in streams or layout.assignments else None
        for name in edits.streams:
            if name not in streams and name not in changes and name in self.layouts and not self._has_roles(name):
                layouts[name] = None
        for name in self._handovers.stirred(edits, changes, now):
            before = layouts[name] if name in layouts else self.layouts.get(name)
            if after := self._handovers.advance(name, before, changes.get(name, ()), self._inputs, now):
                layouts[name] = after
        for name in self._arrivals.stirred(settled):
            before = layouts[name] if name in layouts else self.layouts.get(name)
            if after := self._arrivals.advance(name, before, changes.get(name, ()), self._inputs.machines, now):
                layouts[name] = after
        for name, value in layouts.items():
            if value is None:
                self.layouts.pop(name, None)
            else:
                self.layouts[name] = value
        struck = {change.stream for change in settled if change.cause in STRIKING}
        self._damping.note(filter(None, map(layouts.get, struck)), since=time.ToNanoseconds() / 1e9)
        self._damping.restrain(self.planner, now)  # explanations and previews must know of the new holds
        return layouts, changes

    def _has_roles(self, name: str) -> bool:
        return any(assignments_in({name: self.layouts[name]}))

    def _adopt(self, time: Timestamp) -> None:
        only, self._to_adopt = self._to_adopt, set()
        if (only is None or only) and (adopted := adopted_layouts(self._inputs, only, time)):
            log.warning("took the layouts of %d streams from what the streamers report running", len(adopted))
            self.layouts.update(adopted)
            self._to_rewrite += adopted

    def _start(self) -> Edits:
        """Begin a planner from the layouts, and return everything as an edit."""
        inputs = self._inputs
        self._started, self._quarantine = True, Quarantine(inputs)
        self.planner = Planner(self._quarantine.sift(assignments_in(self.layouts)))
        self._damping = FlapBackoff(self.layouts.values())
        for streamer, status in self._quarantine.stand_ins(inputs):
            self.planner.put_streamer(streamer, status)
        times = {
            name: machine.report_time or math.inf
            for name, machine in inputs.machines.items()
            if machine.status.running is None and name not in self._ran
        }
        for name, roles in counted_roles_at(self.layouts, times).items():
            self._ran[name] = _report_of(inputs.machines[name]), roles
        streams = dict.fromkeys([*inputs.streams, *self.layouts, *self.bitrates.names()])
        for name in self._quarantine.streams:
            streams.pop(name, None)
        return Edits(streams, dict.fromkeys(inputs.machines))

    def _feed(self, edits: Edits) -> None:
        streams, machines, planner = self._inputs.streams, self._inputs.machines, self.planner
        remeasured = []
        for name in edits.machines:
            if machine := machines.get(name):
                status = replace(self._quarantine.masked(machine.status), running=self._running(name, machine))
                planner.put_streamer(machine.streamer, status)
                remeasured += [stream for stream in machine.bitrates if self._measure(stream, name)]
            else:
                planner.remove_streamer(name)
                self._ran.pop(name, None)
        for name in [*edits.streams, *remeasured]:
            if stream := streams.get(name):
                planner.put_stream(self.bitrates.applied_to(stream))
            else:
                planner.remove_stream(name)
                self.bitrates.forget(name)
                self._damping.forget(name)

    def _running(self, name: str, machine: Machine) -> Mapping[str, Role]:
        """Roles that came or went after a measurement must not be taken for part of it when its record comes again."""
        if machine.status.running is not None:
            self._ran.pop(name, None)
            return machine.status.running
        report = _report_of(machine)
        if name not in self._ran or self._ran[name][0] != report:
            roles = self.planner.roles_on(name)
            self._ran[name] = report, {stream: role for stream, role in roles.items() if role in COUNTED_ROLES}
        return self._ran[name][1]

    def _measure(self, stream: str, streamer: str) -> bool:
        """Take the streamer's word for the bitrate if it is the ingest. True if that is news."""
        machine = self._inputs.machines.get(streamer)
        kbps = machine.bitrates.get(stream) if machine else None
        if kbps is None or kbps == self.bitrates.of(stream) or stream not in self._inputs.streams:
            return False
        if self.planner.layout_of(stream).get(streamer) is not Role.INGEST:
            return False
        self.bitrates.note(stream, kbps)
        return True

    def _settle(self, now: float) -> list[Change]:
        """A new ingest may already have reported a bitrate. It counts at once, as it would after a restart."""
        moving = {*self._handovers, *(move.stream for move, _ in self._arrivals)}
        # The report that has just come may be the one that was awaited.
        overdue = [move for move in self.overdue() if not is_live(self._inputs.machines, move.target, move)]
        changes = latest = self._pacing.plan(self.planner, moving, overdue, now)
        for _ in range(_MAX_PASSES - 1):
            remeasured = [
                stream
                for action, stream, streamer, role, _ in latest
                if role is _INGEST and action is _ADD and self._measure(stream, streamer)
            ]
            if not remeasured:
                break
            for name in remeasured:
                self.planner.put_stream(self.bitrates.applied_to(self._inputs.streams[name]))
            latest = self._pacing.plan(self.planner, moving, (), now)
            changes = changes + latest
        return changes


def _report_of(machine: Machine) -> object:
    return machine.report_time, machine.status.cpu_percent, machine.status.network_kbps
