"""Limits the rate of the moves that operators ask for, by a drain or a rebalance. Failover and relief never wait for
it.

A move is in flight until its stream's handovers end and what was live is live again, and for a second at least.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Final

from headend.model.layout import Change, Move
from headend.placement.planner import Planner
from headend.placement.planner.plan_changes import PlanChanges
from headend.placement.planner.queries.balance import is_made, obstacle
from headend.placement.planner.steps.move_limit import MoveLimit

MOVES_IN_FLIGHT: Final = 10
MIN_FLIGHT_SECONDS: Final = 1.0


class RebalanceJob:
    """The moves of one rebalance. They are made in order, up to the first that cannot be."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self.left = deque(moves)
        self.obstacle = ""  # to the first that is left
        self.cancelled = False

    @property
    def over(self) -> bool:
        return self.cancelled or bool(self.obstacle) or not self.left


class MoveBudget:
    """Lets drains and rebalances begin moves while fewer than `limit` streams are in flight."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._jobs: deque[RebalanceJob] = deque()
        self._begun: dict[str, float] = {}  # by stream
        self.next_slot: float | None = None  # when a move that waits may be able to begin

    def add(self, job: RebalanceJob, now: float) -> None:
        self._jobs.append(job)
        self.next_slot = now

    def is_blocked(self, overdue: Iterable[Move]) -> bool:
        """Whether these overdue moves take every slot."""
        return self._limit is not None and len({move.stream for move in overdue}) >= self._limit

    def plan(self, planner: Planner, moving: Iterable[str], overdue: Sequence[Move], now: float) -> PlanChanges:
        """Run the planner, and return its changes with as many drain and rebalance moves as may begin now."""
        if self._limit is None:
            return planner.plan_by_stream()
        self._begun = {name: time for name, time in self._begun.items() if time <= now < time + MIN_FLIGHT_SECONDS}
        in_flight = {*moving, *self._begun}
        # A rebalance has a caller waiting, and a drain may take hours.
        move_limit = MoveLimit(self._limit, set(in_flight), drains=not self._jobs)
        planner.limit_moves(move_limit)
        changes = planner.plan_by_stream()
        still_overdue = []
        for move in overdue:  # each has a slot already
            changes.extend(moved := planner.reassign_failed(move))
            still_overdue += [] if moved else [move]
        if self._jobs:
            changes.extend(self._run_jobs(planner, move_limit, still_overdue))
        self._begun.update(dict.fromkeys(move_limit.moving - in_flight, now))
        waits = self._jobs or planner.drain_is_paused()
        self.next_slot = min(self._begun.values(), default=now) + MIN_FLIGHT_SECONDS if waits else None
        return changes

    def _run_jobs(self, planner: Planner, move_limit: MoveLimit, overdue: Sequence[Move]) -> list[Change]:
        """Make the queued rebalances' moves in order, until no slot is free."""
        state, changes = planner.state, list[Change]()
        while self._jobs:
            job = self._jobs[0]
            if job.over:
                self._jobs.popleft()
            elif is_made(job.left[0], state.streams):  # a caller may repeat itself
                job.left.popleft()
            elif why := obstacle(job.left[0], state.streams, state.streamers):
                job.obstacle = why
            elif move_limit.begin(job.left[0].stream):
                changes += planner.rebalance(job.left.popleft())
            elif why := self._why_stalled(job.left[0], overdue):
                job.obstacle = why
            else:
                break
        return changes

    def _why_stalled(self, move: Move, overdue: Sequence[Move]) -> str:
        """Say which overdue move blocks this one, if any.

        A drain can wait for a repair, but a rebalance's caller cannot.
        """
        blocking = overdue if self.is_blocked(overdue) else [each for each in overdue if each.stream == move.stream]
        if not blocking:
            return ""
        stream, _, _, target = blocking[0]
        return (
            f"it waits for earlier moves that are not live, such as {stream} on {target}."
            f" Repair {target}, or cordon it to send them elsewhere, or disable those streams"
        )
