"""When a session looks at other peers, and when it turns to one. Pure: time is an argument.

Silence alone never makes it turn. The other peer must have had video during that silence, so a camera that pauses for
both of them, or a pause of this agent, changes nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

SILENCE_SECONDS = 0.5  # by which a frame is overdue when the other peer is pulled from too
TURN_SECONDS = 1.0  # and when the session may turn
_LEAD_SECONDS = 0.3  # for how long the other must have had video alone: after a pause one is always first
_BURST_SECONDS = 4.0  # after this much silence, a peer will do whose video comes in bursts
_FIRST_CHOICE_SECONDS = 2.0  # in a planned move, how long the ingest is waited for while the standby has video
_LONGEST_FRAME_SECONDS = 10.0


@dataclass(slots=True)
class Activity:
    """What has come from one peer. Times are those of packets of the lead track."""

    opened: float
    heard: float = -math.inf  # the latest
    alone_since: float = math.inf  # the first since the peer that is taken was last heard
    frame_seconds: float = 0.0  # the usual time between two frames
    can_begin: bool = False  # it has sent a keyframe since then
    closed: bool = False

    def overdue(self, now: float) -> float:
        """Return by how many seconds its next frame is late."""
        return now - max(self.heard, self.opened) - min(self.frame_seconds, _LONGEST_FRAME_SECONDS)

    def is_silent(self, now: float) -> bool:
        return self.closed or self.overdue(now) >= SILENCE_SECONDS

    def flows(self, now: float) -> bool:
        return not self.closed and self.heard > -math.inf and self.overdue(now) < _LEAD_SECONDS


def first_choice(peers: Sequence[Activity], now: float) -> int | None:
    """Return the peer with which a session begins, or None to wait. The first is preferred."""
    waited = peers[0].closed or now - peers[0].opened >= TURN_SECONDS
    eligible = peers if waited else peers[:1]
    return next((index for index, each in enumerate(eligible) if each.can_begin and not each.closed), None)


def next_choice(taken: Activity, others: Sequence[Activity], now: float, *, leaving: bool) -> int | None:
    """Return which of `others` to turn to, or None to stay. `leaving` says that the one taken is to be given up."""
    for index, other in enumerate(others):
        if other.closed or not other.can_begin:
            continue
        if taken.closed:
            return index
        preferred = index == 0 or (not others[0].flows(now) and now - other.opened >= _FIRST_CHOICE_SECONDS)
        if leaving and preferred:
            return index
        alone = now - other.alone_since >= _LEAD_SECONDS
        if alone and taken.overdue(now) >= (TURN_SECONDS if other.flows(now) else _BURST_SECONDS):
            return index
    return None
