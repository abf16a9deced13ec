"""Counted demands that are not filled.

A demand is *fresh* until it has been tried, and then *parked*. No streamer can take a parked demand, so one is tried
again only when its stream changes, or when a streamer that fits it gains just the room that it lacked.
"""

from bisect import bisect_left, insort
from math import inf

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import Constraints, NodeClass, misfit
from headend.placement.planner.rules.load import Room

# Demands of one role are tried a group at a time: a priority and a need.
Group = tuple[int, Constraints]
# A group's parked demands in order: kbit/s (negated, so the costliest is first) and stream.
Queue = list[tuple[float, str]]


def _shelf(need: Constraints) -> tuple[str, str | None]:
    """A streamer can fit the need only if it has this namespace and this word."""
    return need.namespace, min(need.labels.required, default=None)


class Waiting:
    def __init__(self) -> None:
        self.fresh: dict[Role, dict[str, StreamState]] = {role: {} for role in COUNTED_ROLES}
        # Groups to try again, each for its demands above so many kbit/s.
        self.woken: dict[Role, dict[Group, float]] = {role: {} for role in COUNTED_ROLES}
        self.parked: dict[Role, dict[str, StreamState]] = {role: {} for role in COUNTED_ROLES}
        self._shelves: dict[tuple[str, str | None], dict[tuple[Role, int, Constraints], Queue]] = {}

    def is_due(self, role: Role) -> bool:
        return bool(self.fresh[role] or self.woken[role])

    def next_parked(self, role: Role, group: Group, start: tuple[float, str]) -> StreamState | None:
        """The group's first demand at or after a position in its queue."""
        queue = self._shelves.get(_shelf(group[1]), {}).get((role, *group), [])
        position = bisect_left(queue, start)
        return self.parked[role][queue[position][1]] if position < len(queue) else None

    def park(self, stream: StreamState, role: Role) -> None:
        self.fresh[role].pop(stream.name, None)
        if stream.name not in self.parked[role]:
            self.parked[role][stream.name] = stream
            need = stream.need(role)
            queue = self._shelves.setdefault(_shelf(need), {}).setdefault((role, stream.settings.priority, need), [])
            insort(queue, (-stream.cost(role)[0], stream.name))

    def forget(self, name: str, role: Role) -> None:
        self.fresh[role].pop(name, None)
        if (stream := self.parked[role].pop(name, None)) is None:
            return
        need = stream.need(role)
        shelf, key = self._shelves[_shelf(need)], (role, stream.settings.priority, need)
        del shelf[key][bisect_left(shelf[key], (-stream.cost(role)[0], name))]
        if not shelf[key]:
            del shelf[key]
        if not shelf:
            del self._shelves[_shelf(need)]

    def wake(self, traits: NodeClass, had: Room, has: Room) -> None:
        """A streamer's room has grown: wake the groups with a demand that it lets in now and did not before."""
        if has.kbps <= had.kbps and has.writing_kbps <= had.writing_kbps:
            return
        for word in (None, *traits.labels.words):
            for (role, priority, need), queue in self._shelves.get((traits.namespace, word), {}).items():
                floor = had.kbps_for(need.writes)
                position = bisect_left(queue, (-has.kbps_for(need.writes), ""))
                if position < len(queue) and -queue[position][0] > floor and misfit(need, traits) is None:
                    woken = self.woken[role]
                    woken[priority, need] = min(floor, woken.get((priority, need), inf))
