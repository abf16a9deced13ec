"""The bound on the moves that operators ask for, during one step."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MoveLimit:
    most: int
    moving: set[str]  # streams. The planner adds each that it moves
    drains: bool = True  # else they wait, and leave their turns to a rebalance

    def begin(self, stream: str) -> bool:
        """Take a turn if there is one. A stream has one move at a time."""
        if len(self.moving) >= self.most or stream in self.moving:
            return False
        self.moving.add(stream)
        return True
