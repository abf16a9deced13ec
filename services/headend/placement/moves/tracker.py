"""Follows the planned moves from the plan that begins them until they are complete."""

from collections.abc import Collection, Sequence
from itertools import chain

from headend.model.layout import Move
from headend.placement.moves.budget import MoveBudget, RebalanceJob
from headend.placement.moves.handovers import Handovers
from headend.placement.moves.pending_moves import PendingMove, PendingMoves, is_live
from headend.placement.planner import Planner
from headend.placement.planner.plan_changes import PlanChanges
from headend.placement.scheduler.inputs import Edits, Inputs
from headend.placement.scheduler.layout_store import LayoutStore
from headend.v1.layout_pb2 import StreamLayout


class MoveTracker:
    """Joins the handovers, the pending moves and the budget, since the first two decide what the third allows."""

    def __init__(
        self, inputs: Inputs, stored: Sequence[StreamLayout], *, handover_seconds: float, moves_in_flight: int | None
    ) -> None:
        self._inputs = inputs
        self._handovers = Handovers(handover_seconds, stored)
        self._pending = PendingMoves(handover_seconds, stored)
        self._moves_in_flight = moves_in_flight
        self._budget = MoveBudget(moves_in_flight)
        self._planned_at = 0.0

    @property
    def handovers(self) -> int:
        """The number of streams that have a handover under way."""
        return len(self._handovers)

    def rebalance(self, job: RebalanceJob, now: float) -> None:
        """Queue a rebalance. The following plans make its moves as the budget allows."""
        self._budget.add(job, now)

    def leaving(self, streamer: str) -> int:
        """Count the roles that the streamer has given up and that others have yet to take over."""
        awaited = {move.stream for move, _ in self._pending if move.source == streamer != move.target}
        return len(awaited | self._handovers.leaving(streamer))

    def interrupted(self) -> list[PendingMove]:
        """Return the moved roles that have stopped on the old streamer and are not live on the new one."""
        return self._pending.interrupted(self._handovers)

    def overdue(self) -> list[Move]:
        """Return the interrupted moves whose time had run out at the last plan."""
        return [move for move, due in self.interrupted() if due <= self._planned_at]

    def is_blocked(self) -> bool:
        """Whether overdue moves use up the whole budget, so that no drain or rebalance can begin another."""
        return self._budget.is_blocked(self.overdue())

    def next_deadline(self) -> float | None:
        """Return when a handover expires, a move becomes overdue or the budget frees a slot, whichever is first."""
        dues = (due for _, due in self._pending if due > self._planned_at)
        return min(filter(None, chain((self._handovers.next_expiry(), self._budget.next_slot), dues)), default=None)

    def clear(self) -> None:
        self._handovers.clear()
        self._pending.clear()

    def moving(self) -> set[str]:
        """Return the streams that have a handover or a pending move."""
        return {*self._handovers, *(move.stream for move, _ in self._pending)}

    def follow(self, names: Collection[str], stored: Sequence[StreamLayout]) -> None:
        """Take these streams' moves from their stored layouts, and forget what only a leader knows."""
        self._handovers.follow(names, stored)
        self._pending.follow(names, stored)
        self._budget, self._planned_at = MoveBudget(self._moves_in_flight), 0.0

    def plan(self, planner: Planner, now: float, *, reassign_overdue: bool = True) -> PlanChanges:
        """Run the planner, and let it begin as many drain and rebalance moves as the budget allows."""
        self._planned_at = now
        moving = self.moving()
        overdue = self.overdue() if reassign_overdue else []
        # The report that has just come may be the one that was awaited.
        overdue = [move for move in overdue if not is_live(self._inputs.machines, move.target, move)]
        return self._budget.plan(planner, moving, overdue, now)

    def advance(self, layouts: LayoutStore, edits: Edits, changes: PlanChanges, now: float) -> None:
        """Begin and end handovers and pending moves, and write them into the layouts, which hold the plan already."""
        inputs, current = self._inputs, layouts.current
        for name in self._handovers.affected(edits, changes, now):
            if after := self._handovers.advance(name, current.get(name), changes.get(name, ()), inputs, now):
                layouts.put(name, after)
        for name in self._pending.affected(changes.each_listed()):
            if after := self._pending.advance(name, current.get(name), changes.get(name, ()), inputs.machines, now):
                layouts.put(name, after)
