"""`EventLog` on Kafka. A topic's name is also its writers' group id and transactional id."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from headend.eventlog.handoff import Handoff
from headend.eventlog.kafka.brokers import Brokers
from headend.eventlog.kafka.clients import Clients
from headend.eventlog.kafka.consumer import Store, consume
from headend.eventlog.kafka.erasing import erase
from headend.eventlog.kafka.failures import FAILURES
from headend.eventlog.kafka.internals.election import Candidate
from headend.eventlog.kafka.leading import LEAVE_SECONDS, leave, take_topic
from headend.eventlog.kafka.reader import follow, newest
from headend.eventlog.kafka.security import Security
from headend.eventlog.kafka.topics import Handoffs, Topic, ensure_topic
from headend.eventlog.log import Batch, LogError, Record, Writer


class KafkaLog:
    """`read` and `lead` wait for the broker without limit; `last` and `ensure` raise LogError after `timeout` seconds.

    The prefix goes before every name on the broker, so that several clusters can share one. `uncompacted` are the
    topics that are made to keep every record for a week, and not to be compacted. Other programs read those, and may
    lack a codec, so `compression` is only for the rest.

    `session_timeout` is how many seconds a leader or a consumer may be silent before another takes over. Brokers accept
    no less than 6 by default, and a join, which can take that long, must fit in one request.
    """

    def __init__(
        self,
        bootstrap_servers: str,
        *,
        prefix: str = "",
        timeout: float = 30.0,
        session_timeout: float = 8.0,
        security: Security | None = None,
        uncompacted: Iterable[str] = (),
        compression: str | None = "zstd",
    ) -> None:
        self._brokers = Brokers(bootstrap_servers, security)
        self._clients = Clients(self._brokers)
        self._uncompacted = frozenset(uncompacted)
        self._compression = compression
        self._prefix = prefix
        self._session_ms = round(session_timeout * 1000)
        self._timeout = timeout
        self._handoffs: Handoffs = defaultdict(Handoff)
        self._candidates: set[Candidate] = set()
        self._idle_candidates: dict[str, Candidate] = {}

    @property
    def reachable(self) -> bool:
        return self._brokers.reachable

    @property
    def refusal(self) -> str:
        return self._brokers.refusal

    async def ensure(self, topic: str) -> None:
        """Create the topic if it is missing, as any other first use does."""
        await self._brokers.until_answered(lambda: ensure_topic(self._topic(topic)), self._timeout)

    async def consume(self, topic: str, group: str, store: Store) -> None:
        await consume(self._topic(topic), self._prefix + group, store, self._session_ms)

    def read(self, topic: str) -> AsyncGenerator[Batch, None]:
        return follow(self._topic(topic))

    async def last(self, topic: str) -> Record | None:
        return await self._brokers.until_answered(lambda: newest(self._topic(topic)), self._timeout)

    async def erase(self, topic: str, unwanted: Callable[[Record], bool]) -> None:
        if left := await self._brokers.until_answered(lambda: erase(self._topic(topic), unwanted)):
            raise LogError(f"{left} of them come after a record that is still needed")

    @asynccontextmanager
    async def lead(self, topic: str) -> AsyncIterator[Writer]:
        led, brokers = self._topic(topic), self._brokers
        # One that could not leave during an outage is still a member, and a new one would have to wait it out.
        candidate = self._idle_candidates.pop(topic, None) or Candidate(brokers, led.name, self._session_ms)
        self._candidates.add(candidate)
        compression = self._compression if led.compacted else None
        try:
            async with take_topic(led, candidate, self._session_ms / 1000, compression) as writer:
                yield writer
        finally:
            self._candidates.discard(candidate)
            await leave(brokers, candidate)
            self._idle_candidates[topic] = candidate

    async def close(self) -> None:
        answering = self._brokers.answering
        try:
            await self._brokers.close()  # first, so that no candidate joins again
            for candidate in list(self._candidates):
                candidate.resign()
                with suppress(*FAILURES):
                    async with asyncio.timeout(LEAVE_SECONDS if answering else 0):
                        await candidate.leave()
        finally:
            await self._clients.close()

    def _topic(self, name: str) -> Topic:
        return Topic(self._prefix + name, name not in self._uncompacted, self._brokers, self._clients, self._handoffs)
