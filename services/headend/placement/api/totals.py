"""Keeps all streams counted by their health, so that a summary or a scrape assesses only those that may have changed.

It catches up only when read, so planning pays next to nothing for it. Unlike the health feed it is never behind then.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import filterfalse

from headend.model.layout import Role
from headend.placement.api.copies import is_short
from headend.placement.api.health import Assessor, Likeness
from headend.placement.api.tallies import Tally, Tracks, tally_of, tracks_of
from headend.placement.planner.queries.shared_zones import shared_zones
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.state.planner_state import State
from headend.placement.scheduler.inputs import Machine
from headend.v1.health_pb2 import STANDBY_STATE_READY

_MOST_NOTED = 10_000
_STREAMS_PER_STEP = 50
_DVR_RECORD = Role.DVR_RECORD


@dataclass(slots=True, eq=False)
class _Count:
    """The streams that have one tally."""

    tally: Tally
    streams: int = 0


class HealthTotals:
    """Follows the planner's streams. To read it, call `begin`, and then `catch_up` until it is not `behind`.

    Plans may be made in between, and so may another reader's `begin`.
    """

    def __init__(self) -> None:
        self.stale = True  # any stream may have changed
        self._with_tracks = False
        self._noted: list[str] = []
        self._assessor: Assessor | None = None
        self._machines: Mapping[str, Machine] = {}  # the assessor's
        self._dvr_namespaces: set[str] = set()
        self._alike: dict[Likeness | None, tuple[Tally, bool, dict[Tracks | None, Tally]]] = {}
        self._clear()

    def _clear(self) -> None:
        self.troubled: set[str] = set()
        self.unready: set[str] = set()  # the streams whose standby is not ready
        self.together: dict[str, list[tuple[str, bool]]] = {}  # the `zone` and `archive` of its shared zones, by stream
        self._counts: dict[Tally, _Count] = {}
        self._count_of: dict[str, _Count] = {}
        self._unrecorded: set[str] = set()  # counted while their recorder had no place
        self._unsettled: set[str] = set()  # these can change unnoted, and are assessed for each reader
        self._due: list[str] = []
        self._replaced: list[tuple[str, Machine | None, Machine | None]] = []

    def note(self, edited: Collection[str], layouts: Collection[str]) -> None:
        """Take note of the streams whose settings or layouts have changed."""
        self.stale |= max(len(edited), len(layouts)) + len(self._noted) > max(_MOST_NOTED, len(self._count_of) // 2)
        if self.stale:
            self._noted = []
        else:
            self._noted += (*layouts, *filterfalse(layouts.__contains__, edited))

    def count_tracks(self) -> None:
        """Give the tallies their tracks from now on. Only the metrics need them, and they are half of the work."""
        if not self._with_tracks:
            self.stale = self._with_tracks = True

    def begin(self, assessor: Assessor, state: State, machines: Mapping[str, Machine]) -> None:
        """Find what may have changed. `assessor` must be of these machines."""
        before, self._machines, self._assessor, self._alike = self._machines, machines, assessor, {}
        if self.stale or self._dvr_namespaces != state.dvr_namespaces:
            self._clear()
            self.stale, self._noted, self._dvr_namespaces = False, [], set(state.dvr_namespaces)
            self._due = list(state.streams)
            return
        self._due += (*self._noted, *self._unsettled, *(self._unrecorded ^ state.waiting.blocked[_DVR_RECORD].keys()))
        self._noted, self._unsettled = [], set()
        if machines is not before:
            self._replaced += (
                (name, old, new) for name, new in machines.items() if (old := before.get(name)) is not new
            )
            self._replaced += ((name, before[name], None) for name in before.keys() - machines.keys())

    @property
    def behind(self) -> bool:
        return bool(self._due or self._replaced)

    def catch_up(self, state: State, machines: Mapping[str, Machine]) -> None:
        """Take a short step. `state` and `machines` are the present ones, which may be newer than those of `begin`."""
        self.stale |= self._dvr_namespaces != state.dvr_namespaces
        if self._replaced:
            self._due += _touched_by(state, *self._replaced.pop())
            return
        unrecorded = state.waiting.blocked[_DVR_RECORD]
        for name in self._due[-_STREAMS_PER_STEP:]:
            if name in self._count_of:
                self._remove(name)
            if (stream := state.streams.get(name)) is None:
                continue
            self._add(stream.name, self._tally(stream))
            if name in unrecorded:
                self._unrecorded.add(name)
            if len(stream.holders) > 1:
                if shared := shared_zones(stream, state.streamers):
                    self.together[name] = [(each.zone, each.archive) for each in shared]
                if any(machines.get(each) is not self._machines.get(each) for each in stream.holders):
                    self._unsettled.add(name)
        del self._due[-_STREAMS_PER_STEP:]

    def counts(self) -> list[tuple[Tally, int]]:
        """Return each tally with its number of streams."""
        return [(each.tally, each.streams) for each in self._counts.values()]

    def _tally(self, stream: StreamState) -> Tally:
        assessor, name = self._assessor, stream.name
        assert assessor is not None
        likeness = assessor.likeness(stream)
        if known := self._alike.get(likeness):
            tally, settled, by_tracks = known
            if tally.tracks:
                tracks = tracks_of(assessor.ingest_entry(stream))
                tally = by_tracks.get(tracks) or by_tracks.setdefault(tracks, tally._replace(tracks=tracks))
        else:
            health, settled = assessor.assess(name), assessor.follows_holders(stream)
            assert health is not None
            tally = tally_of(health, assessor.standby(name), is_short(stream, self._machines))
            if not self._with_tracks:
                tally = tally._replace(tracks=None)
            if likeness and not (tally.tracks and likeness[0]):  # or the tracks are those of its standby
                self._alike[likeness] = tally, settled, {}
        if not settled:
            self._unsettled.add(name)
        return tally

    def _add(self, name: str, tally: Tally) -> None:
        count = self._count_of[name] = self._counts.get(tally) or self._counts.setdefault(tally, _Count(tally))
        count.streams += 1
        if tally.troubled:
            self.troubled.add(name)
        if tally.standby not in (None, STANDBY_STATE_READY):
            self.unready.add(name)

    def _remove(self, name: str) -> None:
        count = self._count_of.pop(name)
        count.streams -= 1
        if not count.streams:
            del self._counts[count.tally]
        for names in (self.troubled, self.unready, self._unrecorded, self._unsettled):
            names.discard(name)
        self.together.pop(name, None)


def _touched_by(state: State, name: str, old: Machine | None, new: Machine | None) -> list[str]:
    """Return the streams whose tally may differ now that one record of a streamer has replaced another."""
    if old and new and _standing(old) == _standing(new):
        was, now = old.reports, new.reports
        if was.says_the_same(now) if was and now else was is now:
            return []
    streamer = state.streamers.get(name)
    return [*(streamer.held if streamer else ()), *(new.reports.troubled if new and new.reports else ())]


def _standing(machine: Machine) -> tuple[object, ...]:
    status = machine.status
    disks = bool(status.archive_disks)
    return machine.streamer, status.connection, machine.connection_change_time, machine.config_error, disks
