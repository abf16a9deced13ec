"""Notices that PostgreSQL has stopped answering, and fails the calls that wait for it.

A frozen server keeps its connections open, so no TCP time-out fires. A limit on a transaction's length would cut off a
large apply, and whoever waits for its lock. So the limit is on silence: a transaction is heard whenever one of its
statements returns, or a probe on another connection finds the server at work on it.
"""

import asyncio
import socket
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import DBAPIError

from headend.sql.activity import Backend, end_stalled_writers, stuck_commit, working_backends
from headend.sql.errors import DatabaseDownError, UnusableDatabaseError

MAX_SILENCE_SECONDS = 5
_TICK_SECONDS = 0.25
_PROBE_AFTER_SECONDS = 1


@dataclass(eq=False, slots=True)
class Transaction:
    """A transaction that has a thread, from before it has a connection."""

    backend: Backend | None = None
    silence: float = 0  # counted in ticks, so that a pause of this process is not held against the server
    abandoned: bool = False  # its caller was told that it failed


class Watchdog:
    """Watches one engine. `read` runs a function in a transaction, on the calling thread.

    After too long a silence every connection is cut, and calls fail at once until a probe succeeds.
    """

    def __init__(self, engine: Engine, read: Callable[[Callable[[Connection], None]], None]) -> None:
        self._engine, self._read = engine, read
        self._outage = ""
        self._callers: set[asyncio.Timeout] = set()
        self._transactions: dict[int, Transaction] = {}  # by thread
        self._sockets = _Sockets(engine)
        self._prober = ThreadPoolExecutor(1, "sql-probe")
        self._probe_thread = self._prober.submit(threading.get_ident).result()
        self._watching: asyncio.Task[None] | None = None
        event.listen(engine, "after_cursor_execute", self._heard)

    @property
    def why_abandoned(self) -> str:
        """The error for a call that was given up, even if the outage is now over."""
        return self._outage or _silent()

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        """Surround a caller's wait, its turn in the queue included. Raises DatabaseDownError."""
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        if self._outage:
            await asyncio.sleep(0)  # a caller that tries again at once must not hold up the event loop
        if self._outage:
            raise DatabaseDownError(self._outage)
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._callers.add(limit)
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise DatabaseDownError(self.why_abandoned) from None
        finally:
            self._callers.discard(limit)

    @contextmanager
    def running(self) -> Iterator[Transaction]:
        """Surround a transaction, on its thread."""
        self._transactions[threading.get_ident()] = transaction = Transaction()
        # Cutting the sockets frees the thread, which can take the next queued call before that is cancelled.
        if self._outage and threading.get_ident() != self._probe_thread:
            transaction.abandoned = True
        try:
            yield transaction
        finally:
            del self._transactions[threading.get_ident()]

    def close(self) -> None:
        if self._watching and not self._watching.get_loop().is_closed():
            self._watching.cancel()
        self._prober.shutdown(wait=False, cancel_futures=True)
        if self._outage:
            self._sockets.cut()

    def _heard(self, *_: object) -> None:
        if transaction := self._transactions.get(threading.get_ident()):
            transaction.silence = 0

    async def _watch(self) -> None:
        probe = None
        while self._callers or self._transactions or self._outage:
            await asyncio.sleep(_TICK_SECONDS)
            longest = 0.0
            for thread, transaction in self._transactions.copy().items():
                transaction.silence += _TICK_SECONDS
                # A probe that finds no free connection must not end a transaction that is doing well.
                if self._outage or thread != self._probe_thread:
                    longest = max(longest, transaction.silence)
            if probe and probe.done():
                problem, probe = probe.result(), None
                if self._outage:
                    self._outage = problem
            if longest >= MAX_SILENCE_SECONDS:
                self._give_up()
            if probe is None and (self._outage or longest >= _PROBE_AFTER_SECONDS):
                probe = self._prober.submit(self._probe)

    def _give_up(self) -> None:
        self._outage = self._outage or _silent()
        while self._callers:
            self._callers.pop().reschedule(0)
        for transaction in self._transactions.copy().values():
            transaction.abandoned, transaction.silence = True, 0
        self._sockets.cut()
        self._engine.dispose()

    def _probe(self) -> str:
        """Mark as heard the transactions that the server works on. Return why it cannot be used, if so."""

        def look(sql: Connection) -> None:
            if waits_for := stuck_commit(sql, MAX_SILENCE_SECONDS):
                raise DatabaseDownError(f"the database does not answer: a commit is stuck, waiting for {waits_for}")
            working = working_backends(sql)
            for transaction in self._transactions.copy().values():
                if (backend := transaction.backend) and (backend in working or Backend(backend.pid, None) in working):
                    transaction.silence = 0
            end_stalled_writers(sql)

        try:
            self._read(look)
        except DatabaseDownError as error:
            return str(error)
        except (UnusableDatabaseError, DBAPIError):
            pass  # it has answered, and the next call gets the refusal
        return ""


def _silent() -> str:
    return f"the database does not answer: it was silent for {MAX_SILENCE_SECONDS} s"


class _Sockets:
    """Keeps a duplicate of each connection's socket. The driver may close its own at any moment."""

    def __init__(self, engine: Engine) -> None:
        self._lock = threading.Lock()
        self._open: weakref.WeakKeyDictionary[Any, socket.socket] = weakref.WeakKeyDictionary()
        event.listen(engine, "connect", self._add, insert=True)  # before SQLAlchemy's first queries
        event.listen(engine, "close", self._remove)

    def cut(self) -> None:
        """Wake every thread that waits on a connection, with an error."""
        with self._lock:
            for duplicate in list(self._open.values()):
                with suppress(OSError):
                    duplicate.shutdown(socket.SHUT_RDWR)

    def _add(self, connection: Any, _: object) -> None:
        duplicate = socket.socket(fileno=socket.dup(connection.fileno()))
        weakref.finalize(connection, duplicate.close)
        with self._lock:
            self._open[connection] = duplicate

    def _remove(self, connection: Any, _: object) -> None:
        with self._lock:
            if duplicate := self._open.pop(connection, None):
                duplicate.close()
