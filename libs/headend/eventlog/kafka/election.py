"""Choosing a topic's writer through a Kafka group.

The election only keeps writers from fencing each other for ever; what makes a single writer safe is the transactional
id. Each member says on joining whether it leads, and one that does keeps the lead, so a new standby deposes no one.
"""

import asyncio
from contextlib import suppress

from aiokafka import errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.group import HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest

from headend.eventlog.kafka.brokers import FAILURES, Brokers, Connection, check
from headend.eventlog.log import DeposedError, LogError

HEARTBEAT_SECONDS = 0.25
_LEAVE_SECONDS = 2
_PROTOCOL = "headend-writer-v1"
_LEADS, _WAITS = b"leads", b"waits"


class Candidate:
    """One member of the group. It can stand again after a failure, and then needs no old session to run out."""

    def __init__(self, brokers: Brokers, group: str, session_ms: int) -> None:
        self._brokers = brokers
        self._session_ms = session_ms
        self.group = group
        self.member_id = ""
        self._generation = -1
        self._leading = False

    async def win(self, coordinator: Connection) -> None:
        """Join the group, and return once this member leads."""
        self._leading = False
        await self._join(coordinator)
        while not self._leading:
            self._brokers.answered()
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await self.heartbeat(coordinator)

    async def heartbeat(self, coordinator: Connection) -> None:
        """Keep the membership alive. Raises DeposedError if this member has lost the lead."""
        response = await coordinator.send(HeartbeatRequest(self.group, self._generation, self.member_id))
        if not self._accepted(response.error_code):
            await self._join(coordinator)

    async def leave(self) -> None:
        """Let a standby take over without waiting for the session to run out, if the broker can be told."""
        if self.member_id:
            with suppress(LogError, *FAILURES):
                # On a new connection, as the old one may be waiting on a join.
                async with (
                    asyncio.timeout(_LEAVE_SECONDS),
                    self._brokers.coordinator(self.group, CoordinationType.GROUP) as coordinator,
                ):
                    response = await coordinator.send(LeaveGroupRequest(self.group, self.member_id))
                    check(response.error_code)
                    self.member_id = ""

    async def _join(self, coordinator: Connection) -> None:
        while True:
            claim = [(_PROTOCOL, _LEADS if self._leading else _WAITS)]
            joined = await coordinator.send(
                JoinGroupRequest(self.group, self._session_ms, self._session_ms, self.member_id, None, _PROTOCOL, claim)
            )
            if joined.error_code == errors.MemberIdRequired.errno:
                self.member_id = joined.member_id
            elif self._accepted(joined.error_code):
                self.member_id, self._generation = joined.member_id, joined.generation_id
                assignments = _decide({member_id: said for member_id, *_, said in joined.members})
                synced = await coordinator.send(
                    SyncGroupRequest(self.group, self._generation, self.member_id, None, assignments)
                )
                if self._accepted(synced.error_code):
                    if self._leading and synced.member_assignment != _LEADS:
                        raise DeposedError(f"another writer has taken {self.group}")
                    self._leading = synced.member_assignment == _LEADS
                    return

    def _accepted(self, error_code: int) -> bool:
        """False when the member has to join again."""
        if error_code == errors.UnknownMemberIdError.errno:
            self.member_id = ""
            if self._leading:
                raise DeposedError(f"this writer was silent too long, and lost {self.group}")
            return False
        if error_code in (errors.RebalanceInProgressError.errno, errors.IllegalGenerationError.errno):
            return False
        check(error_code)
        return True


def _decide(claims: dict[str, bytes]) -> list[tuple[str, bytes]]:
    """Choose the leader, preferring the member that already leads. Kafka shows the claims to one member only."""
    winner = min(claims, key=lambda member_id: (claims[member_id] != _LEADS, member_id), default=None)
    return [(member_id, _LEADS if member_id == winner else _WAITS) for member_id in claims]
