"""Watching which brokers are alive, and repeating work until they answer.

A frozen broker keeps its connections open, so a client that waits on it finds out only by time-outs, one after another.
The other brokers know sooner. When they drop one, all work is interrupted and goes on with new clients.

A broker that is cut off from the others, or has just woken up, goes on answering with what it last knew. So the one
that is believed is checked against the others, and one that they have dropped is asked last.
"""

import asyncio
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from headend.eventlog.kafka.failures import FAILURES, NO_CONNECTION, RefusedError, describe, may_pass
from headend.eventlog.kafka.internals.connections import Address, Connection, connect, parse_addresses
from headend.eventlog.kafka.internals.metadata import Metadata, request_metadata
from headend.eventlog.kafka.interruptions import Interruptions
from headend.eventlog.kafka.outages import Outages
from headend.eventlog.kafka.security import Security
from headend.eventlog.log import LogError
from headend.tasks.retries import retry
from headend.tasks.supervision import race, supervise

T = TypeVar("T")

REQUEST_SECONDS = 5
_WATCH_SECONDS = 0.25
_HEAD_START_SECONDS = 0.25  # for the broker that answered last, before the others are asked too
_LAST_RESORT_SECONDS = 1  # for those that are alive, before the rest of the bootstrap list is asked
_CROSS_CHECK_SECONDS = 0.5
_RETRY_SECONDS = 0.05
_OUTAGE_RETRY_SECONDS = 0.25
_REFUSED_RETRY_SECONDS = 2  # each failed login costs the broker a line in its log
_FAILOVER_SECONDS = 15  # while some broker answers, work may fail for this long before that counts as an outage

log = logging.getLogger("headend.eventlog")


class Brokers:
    """One Kafka cluster."""

    def __init__(self, bootstrap_servers: str, security: Security | None = None) -> None:
        self._bootstrap = parse_addresses(bootstrap_servers)
        self._name = bootstrap_servers
        self._preferred = self._bootstrap[0]
        self._alive: frozenset[Address] = frozenset()
        self._connections: dict[Address, Connection] = {}
        self._connecting: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._work = Interruptions()
        self._watcher: asyncio.Task[None] | None = None
        self._outages = Outages(bootstrap_servers)
        self._closed = False
        self.security = security or Security()
        self.answering = False  # whether any broker does
        self.departures = 0  # a client from before the last one may be waiting on a broker that is gone

    @property
    def reachable(self) -> bool:
        return self.answering and not self._outages

    @property
    def refusal(self) -> str:
        return self._outages.refusal

    def any_broker(self) -> Address:
        """The one that is believed."""
        return self._preferred

    async def until_answered(self, attempt: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        """Repeat the attempt until it works. Raises LogError when waiting cannot help, or after `timeout` seconds."""
        self.check_open()
        self._watcher = self._watcher or asyncio.create_task(supervise("watching the brokers", self._watch))
        began, this_call = time.monotonic(), object()

        async def interruptible() -> T:
            self.check_open()
            async with self._work.block():
                if not self.answering:
                    await self.metadata()
                return await attempt()

        def pause(error: Exception) -> float:
            self.check_open()
            if not may_pass(error):
                raise LogError(f"Kafka at {self._name} refused: {describe(error)}") from error
            log.debug("trying Kafka again after %r", error)
            if time.monotonic() - began > _FAILOVER_SECONDS:
                self._outages.begin(this_call, error)
            return self._pause_after(error)

        try:
            async with asyncio.timeout(timeout):
                return await retry(interruptible, on=FAILURES, pause=pause)
        except TimeoutError:
            raise LogError(f"Kafka at {self._name} did not answer within {timeout:g} s") from None
        finally:
            self._outages.end(this_call)

    async def wait_for_departure(self, timeout: float) -> None:
        with suppress(TimeoutError):
            async with self._work.block():
                await asyncio.sleep(timeout)

    async def metadata(self, topic: str | None = None) -> Metadata:
        """From the first broker that answers."""
        asked = self._preferred
        try:
            answered, metadata = await self._ask_any(topic)
        except NO_CONNECTION as error:
            self.check_open()
            self.answering = False
            self._outages.begin(self, error)
            raise
        self.check_open()
        if answered != asked:
            self._preferred = answered
        self.answering = True
        self._outages.end(self)
        return metadata

    async def metadata_from(self, address: Address, topic: str | None) -> Metadata:
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                return await request_metadata(await self._connection(address), topic)
        except NO_CONNECTION:
            if connection := self._connections.pop(address, None):
                connection.close()
            raise

    def check_open(self) -> None:
        if self._closed:
            raise LogError("the log is closed")

    async def close(self) -> None:
        self._closed, self.answering = True, False
        self._work.interrupt()
        for connection in self._connections.values():
            connection.close()
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _watch(self) -> None:
        with suppress(LogError):
            await race(self._watch_for_departures(), self._cross_check())

    async def _watch_for_departures(self) -> None:
        dropped = unaware = frozenset[Address]()
        while True:
            try:
                alive = (await self.metadata()).brokers
            except FAILURES as error:
                await asyncio.sleep(self._pause_after(error))
                continue
            gone, self._alive = self._alive - alive, alive
            if gone:
                log.info("Kafka has dropped the broker at %s", ", ".join(f"{host}:{port}" for host, port in gone))
                self._note_departure()
                dropped, unaware = gone, await self._still_listing(gone, alive)
            elif unaware:
                # Until now, a new client could hear of the lost broker from one of these, and wait on it.
                unaware = await self._still_listing(dropped - alive, unaware)
                if not unaware:
                    self._note_departure()
            await asyncio.sleep(_WATCH_SECONDS)

    async def _cross_check(self) -> None:
        """Ask the other brokers in turn, and believe one that has dropped the preferred broker."""
        for turn in itertools.count():
            await asyncio.sleep(_CROSS_CHECK_SECONDS)
            if self.answering and (others := sorted(self._alive - {self._preferred})):
                other = others[turn % len(others)]
                with suppress(*FAILURES):
                    listed = (await self.metadata_from(other, None)).brokers
                    if self._preferred not in listed and other in listed:
                        self._preferred = other

    def _note_departure(self) -> None:
        self.departures += 1
        self._work.interrupt()

    async def _still_listing(self, gone: frozenset[Address], asked: frozenset[Address]) -> frozenset[Address]:
        """Those of the `asked` brokers that have yet to hear that the others are gone."""

        async def lists(address: Address) -> bool:
            with suppress(*FAILURES):
                async with asyncio.timeout(4 * _WATCH_SECONDS):
                    return bool((await self.metadata_from(address, None)).brokers & gone)
            return False

        answers = await asyncio.gather(*map(lists, asked))
        return frozenset(address for address, listed in zip(asked, answers, strict=True) if listed)

    def _pause_after(self, error: Exception) -> float:
        if isinstance(error, RefusedError):
            return _REFUSED_RETRY_SECONDS
        return _OUTAGE_RETRY_SECONDS if self._outages else _RETRY_SECONDS

    async def _ask_any(self, topic: str | None) -> tuple[Address, Metadata]:
        async def ask(address: Address) -> tuple[Address, Metadata]:
            return address, await self.metadata_from(address, topic)

        async def first_answer(timeout: float | None) -> tuple[Address, Metadata] | None:
            while waiting:
                done, _ = await asyncio.wait(waiting, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
                if not done:
                    break
                waiting.difference_update(done)
                for task in done:
                    try:
                        return task.result()
                    except NO_CONNECTION as error:
                        failures.append(error)
            return None

        first = {self._preferred}
        alive = self._alive - first
        rounds = (
            (first, _HEAD_START_SECONDS),
            (alive, _LAST_RESORT_SECONDS if alive else 0),
            (set(self._bootstrap) - alive - first, None),
        )
        asking: list[asyncio.Task[tuple[Address, Metadata]]] = []
        waiting: set[asyncio.Task[tuple[Address, Metadata]]] = set()
        failures: list[Exception] = []
        try:
            for addresses, timeout in rounds:
                asking += (new := [asyncio.create_task(ask(address)) for address in addresses])
                waiting.update(new)
                if answer := await first_answer(timeout):
                    return answer
            raise max(failures, key=lambda error: isinstance(error, RefusedError))
        finally:
            for task in asking:
                task.cancel()
            await asyncio.gather(*asking, return_exceptions=True)

    async def _connection(self, address: Address) -> Connection:
        async with self._connecting[address]:
            self.check_open()
            if not (connection := self._connections.get(address)) or not connection.connected():
                connection = self._connections[address] = await connect(address, self.security)
                if self._closed:
                    connection.close()
            return connection
