"""Queues the counted demands that are not filled.

A demand is *untried* at first, and *blocked* once no streamer could take it. A blocked demand is tried again only when
its stream changes, or when a streamer that fits it gains the room that it lacked.
"""

from bisect import bisect_left, insort
from math import inf

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Preemption
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import Constraints, NodeClass, fit_failure
from headend.placement.planner.rules.load import Room

_NO_PREEMPTION = Preemption.NONE

# Demands of one role are tried a group at a time: a priority and constraints.
Group = tuple[int, Constraints]
# A group's blocked demands in order: kbit/s (negated, so the costliest is first) and stream.
Queue = list[tuple[float, str]]


def _bucket_key(constraints: Constraints) -> tuple[str, str | None]:
    """Returns an index key. A streamer can fit the constraints only if it has this namespace and this word."""
    return constraints.namespace, min(constraints.labels.required, default=None)


class Waiting:
    """Holds the untried and the blocked demands of each role."""

    def __init__(self) -> None:
        self.untried: dict[Role, dict[str, StreamState]] = {role: {} for role in COUNTED_ROLES}
        # Groups to try again, each for its demands above so many kbit/s.
        self.unblocked: dict[Role, dict[Group, float]] = {role: {} for role in COUNTED_ROLES}
        self.blocked: dict[Role, dict[str, StreamState]] = {role: {} for role in COUNTED_ROLES}
        # The blocked ingests whose streams ask for pre-emption, by priority.
        self.preempting: dict[int, dict[str, StreamState]] = {}
        self._buckets: dict[tuple[str, str | None], dict[tuple[Role, int, Constraints], Queue]] = {}

    def has_work(self, role: Role) -> bool:
        """Tells whether the role has demands to try."""
        return bool(self.untried[role] or self.unblocked[role])

    def next_blocked(self, role: Role, group: Group, start: tuple[float, str]) -> StreamState | None:
        """The group's first demand at or after a position in its queue."""
        queue = self._buckets.get(_bucket_key(group[1]), {}).get((role, *group), [])
        position = bisect_left(queue, start)
        return self.blocked[role][queue[position][1]] if position < len(queue) else None

    def block(self, stream: StreamState, role: Role) -> None:
        """Records that no streamer can take the demand."""
        self.untried[role].pop(stream.name, None)
        if stream.name not in self.blocked[role]:
            self.blocked[role][stream.name] = stream
            if stream.settings.preemption is not _NO_PREEMPTION and role is INGEST:
                self.preempting.setdefault(stream.settings.priority, {})[stream.name] = stream
            constraints = stream.constraints[role]
            queue = self._buckets.setdefault(_bucket_key(constraints), {}).setdefault(
                (role, stream.settings.priority, constraints), []
            )
            insort(queue, (-stream.cost(role)[0], stream.name))

    def forget(self, name: str, role: Role) -> None:
        """Drops a demand, whether untried or blocked."""
        self.untried[role].pop(name, None)
        if (stream := self.blocked[role].pop(name, None)) is None:
            return
        if self.preempting and role is INGEST and (level := self.preempting.get(stream.settings.priority)):
            level.pop(name, None)
            if not level:
                del self.preempting[stream.settings.priority]
        constraints = stream.constraints[role]
        bucket, key = self._buckets[_bucket_key(constraints)], (role, stream.settings.priority, constraints)
        del bucket[key][bisect_left(bucket[key], (-stream.cost(role)[0], name))]
        if not bucket[key]:
            del bucket[key]
        if not bucket:
            del self._buckets[_bucket_key(constraints)]

    def unblock(self, node_class: NodeClass, had: Room, has: Room) -> None:
        """Unblocks the groups with a demand that fits a streamer's new room and did not fit its old."""
        if has.kbps <= had.kbps and has.writing_kbps <= had.writing_kbps:
            return
        for word in (None, *node_class.labels.words):
            for (role, priority, constraints), queue in self._buckets.get((node_class.namespace, word), {}).items():
                floor = had.kbps_for(constraints.writes)
                position = bisect_left(queue, (-has.kbps_for(constraints.writes), ""))
                if (
                    position < len(queue)
                    and -queue[position][0] > floor
                    and fit_failure(constraints, node_class) is None
                ):
                    unblocked = self.unblocked[role]
                    unblocked[priority, constraints] = min(floor, unblocked.get((priority, constraints), inf))
