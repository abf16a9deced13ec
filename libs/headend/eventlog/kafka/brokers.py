"""Connections to the brokers. Every request has a time-out, and an outage is logged once however many notice it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts
from aiokafka.protocol.coordination import FindCoordinatorRequest

from headend.eventlog.kafka.security import Security
from headend.eventlog.log import LogError
from headend.tasks.retries import retry

T = TypeVar("T")
Connection = Any  # aiokafka has no type annotations

NO_CONNECTION = (OSError, errors.KafkaConnectionError)  # TimeoutError is an OSError
FAILURES = (OSError, errors.KafkaError)
# These pass, though aiokafka does not call them retriable. The newer codes of a change of leader are unknown to it.
_TRANSIENT = (
    errors.BrokerNotAvailableError,
    errors.ConcurrentTransactions,
    errors.InvalidReplicationFactorError,
    errors.ReplicaNotAvailableError,
    errors.UnknownError,
)
REQUEST_SECONDS = 12
_CONNECT_SECONDS = 5
_RETRY_SECONDS = 0.25
_REFUSED_RETRY_SECONDS = 2  # each failed login costs the broker a line in its log
_SETTLING_SECONDS = 10  # a broker may answer "not yet" for this long before that counts as an outage

log = logging.getLogger("headend.eventlog")


def check(error_code: int) -> None:
    """Raise the error that a Kafka error code stands for, if any."""
    if error_code:
        raise errors.for_code(error_code)()


def describe(error: BaseException) -> str:
    return str(error) or type(error).__name__


class _RefusedError(ConnectionError):
    """TLS or the login failed. That is waited out like an outage, since it may be fixed on the broker."""


class Brokers:
    """Opens connections to one Kafka cluster, and tracks whether it answers."""

    def __init__(
        self, bootstrap_servers: str, security: Security | None = None, uncompacted: Collection[str] = ()
    ) -> None:
        try:
            self._addresses = [(host, port) for host, port, _ in collect_hosts(bootstrap_servers)]
        except ValueError:
            self._addresses = []
        if not self._addresses or not all(
            host and "/" not in host and 0 < port < 65536 for host, port in self._addresses
        ):
            raise ValueError(f"{bootstrap_servers!r} is not HOST:PORT, or several of them with commas between")
        self._name = bootstrap_servers
        self._security = security or Security()
        self.uncompacted = uncompacted
        self._connections: set[Connection] = set()
        self._closed = False
        self._outage = False
        self.reachable = False
        self.refusal = ""

    def client_options(self) -> dict[str, Any]:
        """For aiokafka's own clients."""
        return {"bootstrap_servers": self._name, "client_id": "headend", **self._security.connection_options()}

    @asynccontextmanager
    async def connect(self, *addresses: tuple[str, int]) -> AsyncIterator[Connection]:
        """A connection to the first of the addresses that answers, by default to any bootstrap server."""
        connection = await self._first(list(addresses) or self._addresses)
        self._connections.add(connection)
        try:
            self._check_open()
            yield connection
        finally:
            self._connections.discard(connection)
            connection.close()

    @asynccontextmanager
    async def coordinator(self, key: str, kind: int) -> AsyncIterator[Connection]:
        async with self.connect() as connection:
            found = await connection.send(FindCoordinatorRequest(key, kind))
        check(found.error_code)
        async with self.connect((found.host, found.port)) as connection:
            yield connection

    async def until_answered(self, attempt: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        """Retry the attempt until it works. Raises LogError when waiting cannot help, or after `timeout` seconds."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                result = await retry(attempt, on=FAILURES, pause=partial(self.pause_after, failing_since=began))
        except TimeoutError as error:
            self.failed(error)
            raise LogError(f"Kafka at {self._name} did not answer within {timeout:g} s") from None
        self.answered()
        return result

    def pause_after(self, error: Exception, *, failing_since: float) -> float:
        """Note a failure, and return the seconds to wait before a retry. Raises LogError if no retry can help."""
        self._check_open()
        if not isinstance(error, NO_CONNECTION + _TRANSIENT) and not getattr(error, "retriable", False):
            raise LogError(f"Kafka at {self._name} refused: {describe(error)}") from error
        if isinstance(error, NO_CONNECTION) or time.monotonic() - failing_since > _SETTLING_SECONDS:
            self.failed(error)
        if isinstance(error, _RefusedError):
            return _REFUSED_RETRY_SECONDS
        return _RETRY_SECONDS if self._outage else _RETRY_SECONDS / 5

    def answered(self) -> None:
        """Note that Kafka has answered, which ends any outage."""
        if self._outage:
            log.info("Kafka at %s answers", self._name)
        self._outage, self.refusal = False, ""
        self.reachable = not self._closed

    def failed(self, error: Exception) -> None:
        """Note an outage, and log it unless it is known."""
        refusal = f"cannot use Kafka at {self._name}: {error}" if isinstance(error, _RefusedError) else self.refusal
        if refusal != self.refusal:
            self.refusal = refusal
            log.error("%s", refusal)
        elif not self._outage and not self._closed:
            log.warning("Waiting for Kafka at %s: %s", self._name, describe(error))
        self._outage = True
        self.reachable = False

    def close(self) -> None:
        self._closed = True
        self.reachable = False
        for connection in self._connections:
            connection.close()

    async def _first(self, addresses: list[tuple[str, int]]) -> Connection:
        failures: list[Exception] = []
        for host, port in addresses:
            self._check_open()
            connection = AIOKafkaConnection(
                host,
                port,
                client_id="headend",
                request_timeout_ms=REQUEST_SECONDS * 1000,
                **self._security.connection_options(),
            )
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await connection.connect()
                return connection
            except Exception as error:
                if why := self._security.diagnose(error):
                    failures.insert(0, _RefusedError(why))
                elif isinstance(error, NO_CONNECTION):
                    failures.append(error)
                else:
                    raise
        raise failures[0]

    def _check_open(self) -> None:
        if self._closed:
            raise LogError("the log is closed")
