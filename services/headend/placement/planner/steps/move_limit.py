"""The bound on the moves that operators ask for, during one step."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MoveLimit:
    """Limits how many streams drains and rebalances may have moving at once."""

    most: int
    moving: set[str]  # the streams that are moving; the planner adds each that it moves
    drains: bool = True  # if False, drains wait and leave the limit to a rebalance

    def begin(self, stream: str) -> bool:
        """Counts a move if the limit allows it, and tells whether it did. A stream has one move at a time."""
        if len(self.moving) >= self.most or stream in self.moving:
            return False
        self.moving.add(stream)
        return True
