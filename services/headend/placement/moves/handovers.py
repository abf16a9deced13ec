"""The handovers that are under way. They are stored in their streams' layouts, so they outlive the process."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from headend.model.layout import Change, Role
from headend.placement.moves.handover_rules import PLANNED, Handover, HandoverRules
from headend.placement.planner.plan_changes import PlanChanges
from headend.placement.scheduler.inputs import Edits, Inputs
from headend.v1.layout_pb2 import StreamLayout
from headend.wire.layout import ROLE_FROM_PROTO, ROLE_TO_PROTO


class _Tracked(NamedTuple):
    """What is kept in memory of a stream's handovers, to tell when its layout must be looked at."""

    streamers: frozenset[str]  # whose reports may matter
    expires: float
    leaving: frozenset[str]
    awaited: frozenset[tuple[str, Role]] = frozenset()


class Handovers:
    """Tracks the streams that have handovers, and applies `HandoverRules` to those that a plan affects."""

    def __init__(self, timeout: float, stored: Iterable[StreamLayout] = ()) -> None:
        self._timeout = timeout
        self._streams = {layout.stream: _tracked(layout) for layout in stored if layout.handovers}

    def __len__(self) -> int:
        return len(self._streams)

    def __iter__(self) -> Iterator[str]:
        """The names of the streams."""
        return iter(self._streams)

    def __contains__(self, stream: object) -> bool:
        return stream in self._streams

    def leaving(self, streamer: str) -> set[str]:
        """The streams whose roles the streamer has given up and still runs."""
        return {name for name, tracked in self._streams.items() if streamer in tracked.leaving}

    def next_expiry(self) -> float | None:
        return min((tracked.expires for tracked in self._streams.values()), default=None)

    def clear(self) -> None:
        self._streams.clear()

    def follow(self, names: Iterable[str], stored: Iterable[StreamLayout]) -> None:
        """Replace the handovers of these streams with those that are stored."""
        for name in names:
            self._streams.pop(name, None)
        self._streams.update((layout.stream, _tracked(layout)) for layout in stored if layout.handovers)

    def affected(self, edits: Edits, changes: PlanChanges, now: float) -> list[str]:
        """Return the streams in which a handover may begin, advance or end."""
        machines = edits.machines.keys()  # a view goes through the smaller side, and a set through all that it is given
        names = [
            name
            for name, (streamers, expires, _, _) in self._streams.items()
            if expires <= now or name in changes or name in edits.streams or not machines.isdisjoint(streamers)
        ]
        for name, own in changes.listed.items():
            if len(own) > 1 and name not in self._streams and any(change.cause in PLANNED for change in own):
                names.append(name)
        return names

    def advance(
        self, name: str, value: bytes | None, changes: Sequence[Change], inputs: Inputs, now: float
    ) -> bytes | None:
        """Advance a stream's handovers, and return its new layout if they changed. `value` already holds `changes`."""
        layout, stream = StreamLayout.FromString(value or b""), inputs.streams.get(name)
        before, after = _read(layout), []
        awaited = self._streams[name].awaited if name in self._streams else frozenset()
        if stream is not None:
            roles = {held.streamer: ROLE_FROM_PROTO[held.role] for held in layout.assignments}
            rules = HandoverRules(stream, roles, inputs.machines, now, self._timeout, awaited)
            after = rules.advance(before, changes)
            awaited = rules.not_yet_live(after)
        changed = after != before or len(after) != len(layout.handovers)
        if changed:
            _write(layout, after)
        if after:
            self._streams[name] = _tracked(layout)._replace(awaited=awaited)
        else:
            self._streams.pop(name, None)
        return layout.SerializeToString() if changed else None


def _tracked(layout: StreamLayout) -> _Tracked:
    leaving = frozenset(move.from_streamer for move in layout.handovers)
    expires = min(move.expire_time.ToMilliseconds() for move in layout.handovers) / 1000
    return _Tracked(leaving.union(held.streamer for held in layout.assignments), expires, leaving)


def _read(layout: StreamLayout) -> list[Handover]:
    return [
        Handover(role, move.from_streamer, move.to_streamer, move.turning, move.expire_time.ToMilliseconds() / 1000)
        for move in layout.handovers
        if (role := ROLE_FROM_PROTO.get(move.role))
    ]


def _write(layout: StreamLayout, moves: Iterable[Handover]) -> None:
    del layout.handovers[:]
    for move in moves:
        layout.handovers.add(
            stream=layout.stream,
            role=ROLE_TO_PROTO[move.role],
            from_streamer=move.old,
            to_streamer=move.new,
            turning=move.turning,
        ).expire_time.FromMilliseconds(round(move.expires * 1000))
