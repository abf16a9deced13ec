"""Runs transactions off the event loop. Writes take turns on one thread; each read sees one snapshot."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError, DBAPIError, InterfaceError, OperationalError

from headend.sql.engine import create_engine, end_stalled_writers
from headend.sql.errors import UnusableDatabaseError

T = TypeVar("T")

_READERS = 3
_SLOW_WRITE_SECONDS = 1
_READ_ONLY = "25006"
_NO_PRIVILEGE = "42501"
_BEGIN = {
    "sqlite": ("BEGIN", "BEGIN IMMEDIATE"),
    "postgresql": ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY", ""),
}


class DatabaseDownError(Exception):
    """The database did not answer. A write may or may not have been stored."""


class Database:
    """Runs transactions on one database, with one thread for writes and a few for reads."""

    def __init__(self, url: str | Path) -> None:
        self._engine = create_engine(url)
        self._begin_read, self._begin_write = _BEGIN[self._engine.dialect.name]
        self._readers = ThreadPoolExecutor(_READERS, "sql-read")
        self._writer = ThreadPoolExecutor(1, "sql-write")
        self._unblocking: Future[None] | None = None

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, self._begin_read, work)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Commit what `work` does, or nothing if it raises. Once begun it runs to its end, even if cancelled."""
        writing = asyncio.get_running_loop().run_in_executor(self._writer, self._run, self._begin_write, work)
        try:
            while self._engine.dialect.name == "postgresql" and not writing.done():
                await asyncio.wait([writing], timeout=_SLOW_WRITE_SECONDS)
                if not writing.done() and (self._unblocking is None or self._unblocking.done()):
                    # Its errors are dropped: the write itself tells of a database that is down.
                    self._unblocking = self._readers.submit(self._run, self._begin_read, end_stalled_writers)
            return await writing
        finally:
            writing.cancel()

    def close(self) -> None:
        for pool in (self._readers, self._writer):
            pool.shutdown(wait=False, cancel_futures=True)
        self._engine.dispose()

    def _run(self, begin: str, work: Callable[[Connection], T]) -> T:
        """Run one transaction, and sort the driver's errors into outages and lasting failures."""
        try:
            with self._engine.begin() as connection:
                if begin:
                    connection.exec_driver_sql(begin)
                return work(connection)
        except DBAPIError as error:
            state, cause = getattr(error.orig, "sqlstate", None), _cause(error)
            if state == _NO_PRIVILEGE:
                raise UnusableDatabaseError(f"the database refuses: {cause}") from None
            if state == _READ_ONLY:
                self._engine.dispose()  # after a failover, new connections reach the new primary
            if (
                state == _READ_ONLY
                or error.connection_invalidated
                or isinstance(error, OperationalError | InterfaceError)
            ):
                raise DatabaseDownError(f"the database does not answer: {cause}") from None
            if type(error) is DatabaseError and self._engine.dialect.name == "sqlite":
                raise UnusableDatabaseError(f"{self._engine.url.database}: {error.orig}") from None
            raise


def _cause(error: DBAPIError) -> str:
    """Return the driver's reason in one line. If several hosts were tried, it gives the reason of each."""
    first, *others = str(error.orig).split("\n")
    return "; ".join(line.removeprefix("- ") for line in others if line.startswith("- host")) or first
