"""Choosing a topic's writer through a Kafka group.

The election only keeps writers from fencing each other for ever; what makes a single writer safe is the transactional
id. Each member says on joining whether it leads, and one that does keeps the lead, so a new standby deposes no one.

aiokafka's consumer cannot take part. It joins a group only with the protocol type "consumer", which Kafka does not mix
with the one that every release of Headend uses, and it gives up its assignment whenever a member comes or goes.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.group import HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest

from headend.eventlog.kafka.brokers import Brokers
from headend.eventlog.kafka.internals.connections import Connection, check, connect
from headend.eventlog.log import DeposedError

_ANSWER_SECONDS = 3  # leaves time to try another connection before the session runs out
_PROTOCOL = "headend-writer-v1"
_LEADS, _WAITS = b"leads", b"waits"


class Candidate:
    """One member of the group. It can stand again after a failure, and then needs no old session to run out.

    A call that fails may be repeated: it then looks for the group's coordinator anew, and keeps the membership.
    """

    def __init__(self, brokers: Brokers, group: str, session_ms: int) -> None:
        self._brokers = brokers
        self._departures = 0
        self._session_ms = session_ms
        self._connection: Connection = None
        self._lock = asyncio.Lock()
        self._generation = -1
        self._joined = False
        self._lost = ""  # how the lead was lost, until `resign`
        self.group = group
        self.member_id = ""
        self.leading = False

    async def heartbeat(self) -> None:
        """Join the group or stay in it, which updates `leading`. Raises DeposedError if the lead was lost."""
        async with self._lock, self._coordinator() as coordinator:
            if self._lost:
                raise DeposedError(self._lost)
            if self._joined:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    response = await coordinator.send(HeartbeatRequest(self.group, self._generation, self.member_id))
                self._joined = self._accepted(response.error_code)
            if not self._joined:
                await self._join(coordinator)
                self._joined = True

    def resign(self) -> None:
        """Stop claiming the lead, and hang up, since the connection may be waiting on a join."""
        self.leading = self._joined = False
        self._lost = ""
        self._disconnect()

    async def leave(self) -> None:
        """Let a standby take over without waiting for the session to run out."""
        if self.member_id:
            coordinator = await self._find_coordinator()
            try:
                response = await coordinator.send(LeaveGroupRequest(self.group, self.member_id))
            finally:
                coordinator.close()
            if response.error_code != errors.UnknownMemberIdError.errno:
                check(response.error_code)
            self.member_id = ""

    @asynccontextmanager
    async def _coordinator(self) -> AsyncIterator[Connection]:
        if self._departures != self._brokers.departures:
            # A coordinator that is cut off from the other brokers goes on answering, and its successor hears nothing.
            self._departures = self._brokers.departures
            self._disconnect()
        try:
            self._connection = self._connection or await self._find_coordinator()
            yield self._connection
        except BaseException as error:
            if isinstance(error, DeposedError):
                self._lost = str(error)
            self._disconnect()
            raise

    async def _find_coordinator(self) -> Connection:
        connection = await connect(self._brokers.any_broker(), self._brokers.security)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                found = await connection.send(FindCoordinatorRequest(self.group, CoordinationType.GROUP))
        finally:
            connection.close()
        check(found.error_code)
        return await connect((found.host, found.port), self._brokers.security)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    async def _join(self, coordinator: Connection) -> None:
        while True:
            claim = [(_PROTOCOL, _LEADS if self.leading else _WAITS)]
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
                    if self.leading and synced.member_assignment != _LEADS:
                        raise DeposedError(f"another writer has taken {self.group}")
                    self.leading = synced.member_assignment == _LEADS
                    return

    def _accepted(self, error_code: int) -> bool:
        """False when the member has to join again."""
        if error_code == errors.UnknownMemberIdError.errno:
            self.member_id = ""
            if self.leading:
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
