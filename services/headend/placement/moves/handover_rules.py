"""The rules by which a planned move starts a role on the new streamer before it stops on the old one.

The layout shows where a role is going. A handover keeps it running on the old streamer too, for as long as that is of
use: while the old one is live, the role has a successor, and the successor has not taken over. A standby that is
promoted has video already, so the others turn to it at once.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from headend.model.layout import Action, Cause, Change, Role
from headend.model.roles import COPY_ROLES, COUNTED_ROLES, SOURCE_ROLES
from headend.model.stream import PUBLISH_SOURCE, Stream
from headend.model.streamer import Connection
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.reports import Report

PLANNED = frozenset(
    {
        Cause.NO_FIT,
        Cause.STREAM_LIMIT,
        Cause.NETWORK_LIMIT,
        Cause.CPU_LIMIT,
        Cause.DRAIN,
        Cause.REBALANCE,
        Cause.CANNOT_WRITE,
        Cause.PREEMPTED,
    }
)

# A recording begins at a keyframe, which a live stream may not have had yet. Cameras seldom space them wider.
KEYFRAME_SECONDS = 4.0


@dataclass(frozen=True, slots=True)
class Handover:
    """A role that runs on both its old and its new streamer."""

    role: Role
    old: str
    new: str
    turning: bool  # the new one has been live
    expires: float


@dataclass(frozen=True, slots=True)
class HandoverRules:
    """Works out the next state of one stream's handovers from its layout and the reports at one moment."""

    stream: Stream
    roles: Mapping[str, Role]  # by streamer, as now assigned
    machines: Mapping[str, Machine]
    now: float
    timeout: float
    awaited: frozenset[tuple[str, Role]]  # what `not_yet_live` gave the last time

    def advance(self, before: Sequence[Handover], changes: Sequence[Change]) -> list[Handover]:
        """The handovers that are under way after these changes of the layout."""
        moves = [move for move in self._follow(before, changes) if self._is_useful(move)]
        moves = self._fall_back(moves, before)
        credible = self.awaited | {(move.old, move.role) for move in before}
        ready = {c.streamer for c in changes if c.role is Role.STANDBY and c.action is Action.REMOVE}
        moves = [self._turned(move) if move.new in ready and self._is_promoted(move) else move for move in moves]
        stepped = (self._step(move, moves, (move.new, move.role) in credible) for move in moves)
        return [move for move in stepped if move is not None]

    def not_yet_live(self, moves: Sequence[Handover]) -> frozenset[tuple[str, Role]]:
        """Return the successors, with their roles, that do not report being live."""
        return frozenset((move.new, move.role) for move in moves if not self._is_live(move.new, move.role))

    def _follow(self, before: Sequence[Handover], changes: Sequence[Change]) -> list[Handover]:
        """Begin a handover for each planned move, and point the earlier ones at whoever has their role now."""
        net: Counter[tuple[str, Role]] = Counter()
        causes: dict[tuple[str, Role], Cause] = {}
        for action, _, streamer, role, cause in changes:
            net[streamer, role] += 1 if action is Action.ADD else -1
            causes.setdefault((streamer, role), cause)
        successors: dict[tuple[str, Role], str] = {}
        for role in COUNTED_ROLES:
            left = [key for key, count in net.items() if key[1] is role and count < 0]
            # If there are too few places, they go to the backups that can be handed over.
            left.sort(key=lambda key: causes[key] not in PLANNED)
            came = [key[0] for key, count in net.items() if key[1] is role and count > 0]
            successors.update(zip(left, came, strict=False))

        expires, moves = self.now + self.timeout, []
        for move in before:
            successor = successors.get((move.new, move.role))
            moves.append(replace(move, new=successor, expires=expires) if successor else move)
        # An ingest or a standby that moves on before anybody has turned to it has nothing to hand over.
        unused = {move.new for move in before if move.role in SOURCE_ROLES and not move.turning}
        for (old, role), new in successors.items():
            if causes[old, role] in PLANNED and old not in unused:
                moves.append(Handover(role, old, new, turning=False, expires=expires))
        return moves

    def _is_useful(self, move: Handover) -> bool:
        """Whether keeping the role running on the old streamer still prevents a gap."""
        old, new = self.machines.get(move.old), self.machines.get(move.new)
        if not (old and new and old.streamer.approved and self._is_live(move.old, move.role)):
            return False
        if self.roles.get(move.new) is not move.role or new.status.connection is Connection.OFFLINE:
            return False
        if move.role is not Role.INGEST and self.roles.get(move.old) in COUNTED_ROLES:
            return False  # it goes on recording in that role, or takes the source
        if move.role not in SOURCE_ROLES:
            return True
        if move.role is Role.STANDBY and not self.stream.standby:
            return False
        # An encoder stays with the old streamer until that drops it, but it pushes to the standby too.
        pulled = any(source != PUBLISH_SOURCE for source in self.stream.sources)
        fed = self.stream.standby and (self._is_promoted(move) or self._is_live(move.new, move.role))
        return (pulled or fed) and move.old != move.new

    def _is_promoted(self, move: Handover) -> bool:
        """Whether the new ingest has video as the standby, and has yet to apply its new role."""
        return move.role is Role.INGEST and self._is_live(move.new, Role.STANDBY)

    def _turned(self, move: Handover) -> Handover:
        return replace(move, turning=True, expires=self.now + max(self.timeout, self._overlap()))

    def _overlap(self) -> float:
        return KEYFRAME_SECONDS if self.stream.dvr else 0.0

    def _fall_back(self, moves: list[Handover], before: Sequence[Handover]) -> list[Handover]:
        """When the successor that was live is replaced or falls silent, the old streamer is relied on again."""
        known = {(move.old, move.new) for move in before}
        fed = any(move.role is Role.INGEST and not move.turning for move in moves)
        result = []
        for move in moves:
            lost = (move.old, move.new) not in known or not self.machines[move.new].online
            back = move.turning and lost and not (move.role is Role.INGEST and fed)
            fed |= back and move.role is Role.INGEST
            result.append(replace(move, turning=False, expires=self.now + self.timeout) if back else move)
        return result

    def _step(self, move: Handover, moves: Sequence[Handover], credible: bool) -> Handover | None:
        """Advance one handover, and return None when it is over.

        A successor that was live before it was asked may be about to stop, on a config that it has yet to apply. It is
        `credible` if it was seen to start or was never told to stop. Otherwise it must last out the time-out.
        """
        if not move.turning and self._is_live(move.new, move.role) and (credible or self.now >= move.expires):
            move = self._turned(move)
        # A promoted standby writes only once it has applied its new role.
        taken_over = move.turning and not self._is_promoted(move)
        if taken_over and (move.role not in SOURCE_ROLES or self._pullers_have_left(move.old, moves)):
            move = replace(move, expires=min(move.expires, self.now + self._overlap()))
        if self.now < move.expires:
            return move
        if not (move.turning or self.machines[move.new].online):
            # It soon reports again or counts as offline. Until then, stopping the old one could only do harm.
            return replace(move, expires=self.now + self.timeout)
        return None

    def _pullers_have_left(self, old: str, moves: Sequence[Handover]) -> bool:
        """Every recorder that is online has video from another streamer, and no edge has any from the old."""
        for streamer, role in {**self.roles, **{move.old: move.role for move in moves}}.items():
            machine, report = self.machines.get(streamer), self._report(streamer, role)
            source = report.ingest if report and report.has_video else ""
            if role in COPY_ROLES and machine and machine.online and source in ("", old):
                return False
            if role is Role.EDGE and source == old:
                return False
        return True

    def _is_live(self, streamer: str, role: Role) -> bool:
        """Whether video flows there. Viewers and pullers need a handover even while the stream cannot be recorded."""
        report = self._report(streamer, role)
        return report is not None and report.has_video

    def _report(self, streamer: str, role: Role) -> Report | None:
        machine = self.machines.get(streamer)
        report = (
            machine.reports.by_stream.get(self.stream.name) if machine and machine.online and machine.reports else None
        )
        return report if report and report.role is role else None
