"""The pace of the moves that operators ask for, by a drain or a rebalance. Failover and relief never wait for it.

A move is in flight until its stream's handovers end and what was live is live again, and for a second at least.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Final

from headend.model.layout import Change, Move
from headend.placement.planner import Planner
from headend.placement.planner.queries.balance import is_made, obstacle
from headend.placement.planner.steps.move_limit import MoveLimit

MOVES_IN_FLIGHT: Final = 10
LEAST_FLIGHT_SECONDS: Final = 1.0


class RebalanceJob:
    """The moves of one rebalance. They are made in order, up to the first that cannot be."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self.left = deque(moves)
        self.obstacle = ""  # to the first that is left
        self.withdrawn = False

    @property
    def over(self) -> bool:
        return self.withdrawn or bool(self.obstacle) or not self.left


class MoveBudget:
    def __init__(self, most: int | None) -> None:
        self._most = most
        self._errands: deque[RebalanceJob] = deque()
        self._begun: dict[str, float] = {}  # by stream
        self.next_turn: float | None = None  # when a move that waits may be able to begin

    def add(self, errand: RebalanceJob, now: float) -> None:
        self._errands.append(errand)
        self.next_turn = now

    def is_blocked(self, overdue: Iterable[Move]) -> bool:
        """Whether these hold every place."""
        return self._most is not None and len({move.stream for move in overdue}) >= self._most

    def plan(self, planner: Planner, moving: Iterable[str], overdue: Sequence[Move], now: float) -> list[Change]:
        """The planner's changes, with as many of these moves as may begin now."""
        if self._most is None:
            return planner.plan()
        self._begun = {name: time for name, time in self._begun.items() if time <= now < time + LEAST_FLIGHT_SECONDS}
        in_flight = {*moving, *self._begun}
        # A rebalance has a caller waiting, and a drain may take hours.
        pace = MoveLimit(self._most, set(in_flight), drains=not self._errands)
        planner.limit_moves(pace)
        changes = planner.plan()
        still = []
        for move in overdue:  # each has a place already
            changes += (moved := planner.reassign_failed(move))
            still += [] if moved else [move]
        if self._errands:
            changes += self._run_errands(planner, pace, still)
        self._begun.update(dict.fromkeys(pace.moving - in_flight, now))
        waits = self._errands or planner.drain_is_paused()
        self.next_turn = min(self._begun.values(), default=now) + LEAST_FLIGHT_SECONDS if waits else None
        return changes

    def _run_errands(self, planner: Planner, pace: MoveLimit, overdue: Sequence[Move]) -> list[Change]:
        state, changes = planner.state, list[Change]()
        while self._errands:
            errand = self._errands[0]
            if errand.over:
                self._errands.popleft()
            elif is_made(errand.left[0], state.streams):  # a caller may repeat itself
                errand.left.popleft()
            elif why := obstacle(errand.left[0], state.streams, state.streamers):
                errand.obstacle = why
            elif pace.begin(errand.left[0].stream):
                changes += planner.rebalance(errand.left.popleft())
            elif why := self._stall(errand.left[0], overdue):
                errand.obstacle = why
            else:
                break
        return changes

    def _stall(self, move: Move, overdue: Sequence[Move]) -> str:
        """A drain can wait for repairs, and a caller cannot."""
        blocking = overdue if self.is_blocked(overdue) else [each for each in overdue if each.stream == move.stream]
        if not blocking:
            return ""
        stream, _, _, target = blocking[0]
        return (
            f"it waits for earlier moves that are not live, such as {stream} on {target}."
            f" Repair {target}, or cordon it to send them elsewhere, or disable those streams"
        )
