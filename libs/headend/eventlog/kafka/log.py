"""`EventLog` on Kafka. A topic's name is also its writers' group id and transactional id."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from headend.eventlog.kafka.brokers import Brokers
from headend.eventlog.kafka.consumer import Store, consume
from headend.eventlog.kafka.election import Candidate
from headend.eventlog.kafka.partition import ensure_topic
from headend.eventlog.kafka.reader import follow, newest
from headend.eventlog.kafka.security import Security
from headend.eventlog.kafka.writer import take_topic
from headend.eventlog.log import Batch, Record, Writer


class KafkaLog:
    """`read` and `lead` wait for the broker without limit; `last` and `ensure` raise LogError after `timeout` seconds.

    The prefix goes before every name on the broker, so that several clusters can share one. `uncompacted` are the
    topics that are made to keep every record for a week, and not to be compacted.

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
    ) -> None:
        self._brokers = Brokers(bootstrap_servers, security, [prefix + topic for topic in uncompacted])
        self._prefix = prefix
        self._session_ms = round(session_timeout * 1000)
        self._timeout = timeout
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
        await self._brokers.until_answered(lambda: ensure_topic(self._brokers, self._prefix + topic), self._timeout)

    async def consume(self, topic: str, group: str, store: Store) -> None:
        await consume(self._brokers, self._prefix + topic, self._prefix + group, store, self._session_ms)

    def read(self, topic: str) -> AsyncGenerator[Batch, None]:
        return follow(self._brokers, self._prefix + topic)

    async def last(self, topic: str) -> Record | None:
        return await self._brokers.until_answered(lambda: newest(self._brokers, self._prefix + topic), self._timeout)

    @asynccontextmanager
    async def lead(self, topic: str) -> AsyncIterator[Writer]:
        name = self._prefix + topic
        # One that could not leave during an outage is still a member, and a new one would have to wait it out.
        candidate = self._idle_candidates.pop(name, None) or Candidate(self._brokers, name, self._session_ms)
        self._candidates.add(candidate)
        try:
            async with AsyncExitStack() as stack:
                yield await self._brokers.until_answered(
                    lambda: stack.enter_async_context(take_topic(self._brokers, name, candidate))
                )
        finally:
            self._candidates.discard(candidate)
            await candidate.leave()
            self._idle_candidates[name] = candidate

    async def close(self) -> None:
        try:
            for candidate in list(self._candidates):
                await candidate.leave()
        finally:
            self._brokers.close()
