"""Groups the counted roles that are held, so that a search for room looks at one of each kind and not at all of them.

The index is a cache. It is built when a search first needs it, and must be told of every stream that changes.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES, PROMOTED_FROM, SOURCE_ROLES
from headend.model.stream import PUBLISH_SOURCE
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import Constraints, most_constrained_first
from headend.placement.planner.state.layout import Layout

# The lowest gives way first: a role, then a priority.
Worth = tuple[int, int]
_Kind = tuple[Role, int, Constraints, bool, Role | None]
_ROLE_WORTH = {role: -position for position, role in enumerate(COUNTED_ROLES)}
_BY_ORDER = attrgetter("order")


def worth_of(role: Role, priority: int) -> Worth:
    """Returns a role's place in the order of giving way: the reverse of placing, and then the lowest priority."""
    return _ROLE_WORTH[role], priority


def is_pushed(stream: StreamState, role: Role) -> bool:
    """Tells whether an encoder may be connected to the role, so that no handover could move it without a gap."""
    return role in SOURCE_ROLES and PUBLISH_SOURCE in stream.settings.sources


class RoleGroup:
    """Holds the roles that differ only in their traffic and their streamer."""

    def __init__(self, kind: _Kind) -> None:
        self.kind = kind
        # `spare` is the role that could be promoted in place of an ingest.
        self.role, self.priority, self.constraints, self.pushed, self.spare = kind
        self.worth = worth_of(self.role, self.priority)
        self.order = self.worth, self.pushed, self.spare or "", most_constrained_first(self.constraints)
        self.streamers: list[str] = []  # sorted
        self.on: dict[str, list[tuple[int, str]]] = {}  # by streamer: kbit/s and stream, sorted


class RoleIndex:
    """Holds the groups of all counted roles, or of those that are new in this run."""

    def __init__(self, streams: Mapping[str, StreamState], layout: Layout, only_new: bool = False) -> None:
        self._streams, self._layout, self._only_new = streams, layout, only_new
        self.groups: list[RoleGroup] = []  # those that give way first come first
        self._sizes = Counter[int]()  # roles by kbit/s
        self._by_kind: dict[_Kind, RoleGroup] = {}
        self._on: dict[str, set[RoleGroup]] = {}
        self._entries: dict[str, list[tuple[RoleGroup, str, int]]] = {}
        self.update(layout.before if only_new else streams)

    def groups_on(self, streamers: Mapping[str, object]) -> list[RoleGroup]:
        """Returns, in order, groups that include all those with a role on one of these streamers."""
        if len(streamers) >= len(self.groups):
            return self.groups
        return sorted(set[RoleGroup]().union(*(self._on.get(name, ()) for name in streamers)), key=_BY_ORDER)

    def largest_kbps(self) -> int:
        return max(self._sizes, default=0)

    def update(self, names: Iterable[str]) -> None:
        """Reads the roles of these streams again."""
        for name in names:
            for group, streamer, kbps in self._entries.pop(name, ()):
                self._remove(group, streamer, (kbps, name))
            if (stream := self._streams.get(name)) is None:
                continue
            for streamer, role in stream.holders.items():
                if not self._only_new or self._layout.is_new(name, streamer):
                    self._add(stream, role, streamer)

    def _add(self, stream: StreamState, role: Role, streamer: str) -> None:
        spare = None
        if role is INGEST and len(stream.holders) > 1:
            spares = PROMOTED_FROM[role].intersection(stream.holders.values())
            spare = min(spares, key=COUNTED_ROLES.index, default=None)
        pushed = not self._only_new and is_pushed(stream, role)
        kind = role, stream.settings.priority, stream.constraints[role], pushed, spare
        if (group := self._by_kind.get(kind)) is None:
            group = self._by_kind[kind] = RoleGroup(kind)
            insort(self.groups, group, key=_BY_ORDER)
        if streamer not in group.on:
            group.on[streamer] = []
            insort(group.streamers, streamer)
            self._on.setdefault(streamer, set()).add(group)
        kbps = stream.cost(role)[0]
        self._sizes[kbps] += 1
        insort(group.on[streamer], (kbps, stream.name))
        self._entries.setdefault(stream.name, []).append((group, streamer, kbps))

    def _remove(self, group: RoleGroup, streamer: str, item: tuple[int, str]) -> None:
        items = group.on[streamer]
        del items[bisect_left(items, item)]
        self._sizes[item[0]] -= 1
        if not self._sizes[item[0]]:
            del self._sizes[item[0]]
        if not items:
            del group.on[streamer], group.streamers[bisect_left(group.streamers, streamer)]
            self._on[streamer].remove(group)
        if not group.on:
            del self._by_kind[group.kind]
            self.groups.remove(group)
