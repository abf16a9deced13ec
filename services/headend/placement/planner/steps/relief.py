"""Moves work off online streamers that are over their network or CPU limit. It never stops a stream."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Final

from headend.model.layout import Cause
from headend.placement.planner.rules.demands import INGEST, STANDBY, StreamState
from headend.placement.planner.rules.fit import Constraints, NodeClass, fit_failure, most_constrained_first
from headend.placement.planner.rules.load import Room, StreamerState, promotion_overloads
from headend.placement.planner.state.planner_state import State

# In the order of the two parts of a cost.
_MEASURES: Final = (Cause.NETWORK_LIMIT, Cause.CPU_LIMIT)

# Constraints, and the powers of two of a cost's parts: roles are grouped so that bounds on their cost stay tight.
_Key = tuple[Constraints, int, int]


@dataclass(slots=True)
class _Stuck:
    """Groups similar roles that found nowhere to move: where they are, and bounds on what they cost."""

    streamers: dict[str, None] = field(default_factory=dict)  # longest stuck first
    least_kbps: float = inf
    most_kbps: float = 0
    least_cpu: float = inf
    most_cpu: float = 0

    def add(self, streamer: str, kbps: int, cpu: int) -> None:
        self.streamers[streamer] = None
        self.least_kbps, self.most_kbps = min(self.least_kbps, kbps), max(self.most_kbps, kbps)
        self.least_cpu, self.most_cpu = min(self.least_cpu, cpu), max(self.most_cpu, cpu)

    def may_gain(self, writes: bool, had: Room, has: Room) -> bool:
        """Tells whether a streamer's new room may admit one of these roles where its old room did not."""
        kbps_had, kbps_has = had.kbps_for(writes), has.kbps_for(writes)
        if kbps_has < self.least_kbps or has.cpu < self.least_cpu:
            return False
        return kbps_had < min(kbps_has, self.most_kbps) or had.cpu < min(has.cpu, self.most_cpu)


class Relief:
    """Unloads overloaded streamers. It remembers what is stuck, and retries only when that may help."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._stuck: dict[_Key, _Stuck] = {}
        self._stuck_on: dict[str, set[_Key]] = {}
        self._unblocked: set[_Key] = set()

    def copy_for(self, state: State) -> "Relief":
        """Returns the relief of a copy of the state. What is stuck is in order of name, as a new planner finds it."""
        other = Relief(state)
        for key, stuck in self._stuck.items():
            other._stuck[key] = replace(stuck, streamers=dict.fromkeys(sorted(stuck.streamers)))
        other._stuck_on = {name: set(keys) for name, keys in self._stuck_on.items()}
        return other

    def has_work(self) -> bool:
        return bool(self._state.changed_streamers or self._unblocked)

    def unblock(self, node_class: NodeClass, had: Room, has: Room) -> None:
        """Marks for a retry the stuck roles that a streamer's new room may admit."""
        for key, stuck in self._stuck.items():
            if stuck.may_gain(key[0].writes, had, has) and fit_failure(key[0], node_class) is None:
                self._unblocked.add(key)

    def relieve(self) -> None:
        """Examines every streamer that has changed, and then those whose stuck roles may have a place."""
        state = self._state
        names, state.changed_streamers = sorted(state.changed_streamers), set()
        for name in names:
            self._examine(name)
        keys, self._unblocked = (
            sorted(self._unblocked, key=lambda key: (most_constrained_first(key[0]), -key[1], -key[2])),
            set(),
        )
        for key in keys:
            if stuck := self._stuck.get(key):
                for name in list(stuck.streamers):
                    state.ranking.refresh()
                    if state.ranking.candidates(key[0]).best(stuck.least_kbps, stuck.least_cpu, (), True) is None:
                        break
                    self._examine(name)

    def _examine(self, name: str) -> None:
        for key in self._stuck_on.pop(name, ()):
            del self._stuck[key].streamers[name]
            if not self._stuck[key].streamers:
                del self._stuck[key]
        streamer = self._state.streamers.get(name)
        if streamer is not None and streamer.online and name not in self._state.relief_exempt:
            for measure in range(len(_MEASURES)):
                if _is_over(streamer, measure):
                    self._unload(streamer, measure)

    def _unload(self, streamer: StreamerState, measure: int) -> None:
        """Moves roles off, costliest first, until the streamer is within its limit on this measure."""
        state = self._state
        movable = [(state.streams[name], role) for name, role in streamer.held.items() if name not in state.pinned]
        movable.sort(key=lambda pair: (-pair[0].cost(pair[1])[measure], pair[0].settings.priority, pair[0].name))
        for stream, role in movable:
            cost = stream.cost(role)
            if not cost[measure] or not _is_over(streamer, measure):
                return
            if target := state.ranking.winner(stream, role, spare_cpu_only=True, leaving=streamer.name):
                if role is not INGEST or not self._promote_standby(stream, streamer, _MEASURES[measure]):
                    state.move(stream, streamer, target, _MEASURES[measure])
                continue
            key = stream.constraints[role], cost[0].bit_length(), cost[1].bit_length()
            if key not in self._stuck:
                self._stuck[key] = _Stuck()
            self._stuck[key].add(streamer.name, *cost)
            self._stuck_on.setdefault(streamer.name, set()).add(key)

    def _promote_standby(self, stream: StreamState, source: StreamerState, cause: Cause) -> bool:
        """Moves an ingest to its standby and places a new one, if both stay within all limits. Tells whether it did.

        The new standby is placed at once, or it could land on the streamer that is being unloaded.
        """
        state = self._state
        standby = state.ranking.standby_to_promote(stream, leaving=source.name)
        if standby is None or standby.flapping or promotion_overloads(stream, standby):
            return False
        if min(standby.kbps_room, standby.cpu_room) < 0:
            return False
        if (place := state.ranking.winner(stream, STANDBY, spare_cpu_only=True, leaving=source.name)) is None:
            return False
        state.move(stream, source, standby, cause)
        state.assign(stream, STANDBY, place)
        return True


def _is_over(streamer: StreamerState, measure: int) -> bool:
    return (streamer.kbps_room, streamer.cpu_room)[measure] < 0
