"""The roles that were live when a drain or a rebalance moved them, and have yet to be live on their new streamers.

Each keeps its stream's slot among the moves in flight, so a target that cannot reach the sources takes only that many
streams off the air. They are stored in their streams' layouts, as `arrivals`, so they outlive the process.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Final, NamedTuple

from headend.model.layout import Action, Cause, Change, Move
from headend.model.roles import COUNTED_ROLES
from headend.placement.scheduler.inputs import Machine
from headend.v1 import layout_pb2
from headend.v1.layout_pb2 import StreamLayout
from headend.wire.layout import ROLE_FROM_PROTO, ROLE_TO_PROTO

# A camera that allows one connection takes a whole time-out, and then the new streamer's next try.
TIMEOUTS_UNTIL_OVERDUE: Final = 3
_BUDGETED: Final = frozenset({Cause.DRAIN, Cause.REBALANCE})


class PendingMove(NamedTuple):
    """A move whose role is not yet live on the target, and the time after which it is overdue."""

    move: Move
    due: float


class PendingMoves:
    """Tracks the pending moves of all streams."""

    def __init__(self, timeout: float, stored: Iterable[StreamLayout] = ()) -> None:
        self._overdue_after = timeout * TIMEOUTS_UNTIL_OVERDUE
        self._streams = {layout.stream: own for layout in stored if (own := _read(layout))}

    def __iter__(self) -> Iterator[PendingMove]:
        return (each for own in self._streams.values() for each in own)

    def clear(self) -> None:
        self._streams.clear()

    def follow(self, names: Iterable[str], stored: Iterable[StreamLayout]) -> None:
        """Replace the pending moves of these streams with those that are stored."""
        for name in names:
            self._streams.pop(name, None)
        self._streams.update((layout.stream, own) for layout in stored if (own := _read(layout)))

    def affected(self, changes: Iterable[Change]) -> list[str]:
        """Return the streams in which a pending move may begin or end."""
        return sorted({*self._streams, *(change.stream for change in changes if change.cause in _BUDGETED)})

    def advance(
        self, name: str, value: bytes | None, changes: Sequence[Change], machines: Mapping[str, Machine], now: float
    ) -> bytes | None:
        """Update a stream's pending moves, and return its new layout if they changed.

        `value` already holds `changes` and the handovers.
        """
        layout = StreamLayout.FromString(value or b"")
        held = {(each.streamer, ROLE_FROM_PROTO[each.role]) for each in layout.assignments}
        handing_over = {handover.to_streamer for handover in layout.handovers}
        pending = self._streams.pop(name, [])
        for move in _budgeted_moves(changes):
            earlier = next((a.move for a in pending if (a.move.target, a.move.role) == (move.source, move.role)), None)
            if earlier or is_live(machines, move.source, move):
                pending.append(
                    PendingMove(move._replace(source=(earlier or move).source), round(now + self._overdue_after, 3))
                )
        pending = [
            PendingMove(move, due)
            for move, due in pending
            if (move.target, move.role) in held
            and (move.target in handing_over or not is_live(machines, move.target, move))
        ]
        if pending:
            self._streams[name] = pending
        if pending == _read(layout):
            return None
        _write(layout, pending)
        return layout.SerializeToString()

    def interrupted(self, handing_over: Container[str]) -> list[PendingMove]:
        """Return the pending moves whose streams have no handover to bridge the gap."""
        return sorted(each for each in self if each.move.stream not in handing_over)


def why_not_live(move: Move, machines: Mapping[str, Machine]) -> str:
    machine = machines.get(move.target)
    if machine is None or not machine.online:
        return f"{move.target} is not online"
    report = machine.reports.by_stream.get(move.stream) if machine.reports else None
    if report is None or report.role is not move.role:
        return f"{move.target} does not report that it runs it"
    return report.error or f"{move.target} has no video for it yet"


def is_live(machines: Mapping[str, Machine], streamer: str, move: Move) -> bool:
    machine = machines.get(streamer)
    report = machine.reports.by_stream.get(move.stream) if machine and machine.online and machine.reports else None
    return report is not None and report.role is move.role and report.live


def _budgeted_moves(changes: Sequence[Change]) -> Iterator[Move]:
    """Pair the removals and additions that a drain or a rebalance caused into moves."""
    for role in COUNTED_ROLES:
        own = [change for change in changes if change.role is role and change.cause in _BUDGETED]
        left, came = ([change for change in own if change.action is action] for action in (Action.REMOVE, Action.ADD))
        yield from (Move(old.stream, role, old.streamer, new.streamer) for old, new in zip(left, came, strict=False))


def _read(layout: StreamLayout) -> list[PendingMove]:
    return [
        PendingMove(
            Move(layout.stream, role, each.from_streamer, each.to_streamer), each.due_time.ToMilliseconds() / 1000
        )
        for each in layout.arrivals
        if (role := ROLE_FROM_PROTO.get(each.role))
    ]


def _write(layout: StreamLayout, pending: Iterable[PendingMove]) -> None:
    del layout.arrivals[:]
    layout.arrivals.extend(map(pending_move_to_proto, pending))


def pending_move_to_proto(pending: PendingMove) -> layout_pb2.Arrival:
    stream, role, source, target = pending.move
    message = layout_pb2.Arrival(stream=stream, role=ROLE_TO_PROTO[role], from_streamer=source, to_streamer=target)
    message.due_time.FromMilliseconds(round(pending.due * 1000))
    return message
