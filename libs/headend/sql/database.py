"""Runs transactions off the event loop. Writes take turns on one thread; each read sees one snapshot."""

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError, DBAPIError, InterfaceError, OperationalError

from headend.encryption.cipher import MissingKeyError
from headend.encryption.key_file import NO_KEY_FILE, KeyFile
from headend.sql.activity import begin
from headend.sql.encrypted import use_key_file
from headend.sql.engine import create_engine
from headend.sql.errors import DatabaseDownError, UnusableDatabaseError
from headend.sql.watchdog import Watchdog

T = TypeVar("T")

_READERS = 3
_MANY_CHANGES = 5_000
_READ_ONLY = "25006"
_NO_PRIVILEGE = "42501"
_STATEMENT_POOLING = "statement pooling mode"


class Database:
    """Runs transactions on one database, with one thread for writes and a few for reads."""

    def __init__(self, url: str | Path, key_file: KeyFile = NO_KEY_FILE) -> None:
        self.key_file = key_file
        self._engine = create_engine(url)
        use_key_file(self._engine.dialect, key_file)
        self._readers = ThreadPoolExecutor(_READERS, "sql-read")
        self._writer = ThreadPoolExecutor(1, "sql-write")
        self._watchdog = None
        if self._engine.dialect.name == "postgresql":
            self._watchdog = Watchdog(self._engine, partial(self._run, writes=False))

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._call(self._readers, partial(self._run, work, writes=False))

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Commit what `work` does, or nothing if it raises. Once begun it runs to its end, even if cancelled."""
        return await self._call(self._writer, partial(self._run, work, writes=True))

    async def erase_freed_space(self) -> None:
        """Rid an SQLite file of the bytes of replaced values. On PostgreSQL that takes locks, and is an operator's."""

        def erase() -> None:
            try:
                with self._engine.connect() as connection:
                    connection.exec_driver_sql("VACUUM")
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
            except OperationalError as error:
                raise DatabaseDownError(f"the database cannot be rewritten: {_cause(error)}") from None

        if self._engine.dialect.name == "sqlite":
            await self._call(self._writer, erase)

    def close(self) -> None:
        for pool in (self._readers, self._writer):
            pool.shutdown(wait=False, cancel_futures=True)
        if self._watchdog:
            self._watchdog.close()
        self._engine.dispose()

    async def _call(self, threads: ThreadPoolExecutor, run: Callable[[], T]) -> T:
        """Run the work in a thread that sees the caller's context variables, as `asyncio.to_thread` would."""
        async with self._watchdog.waiting() if self._watchdog else nullcontext():
            return await asyncio.get_running_loop().run_in_executor(threads, contextvars.copy_context().run, run)

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Connection]:
        if self._watchdog is None:
            with self._engine.connect() as connection, self._sqlite_transaction(connection, writes=writes):
                yield connection
            return
        with self._watchdog.running() as transaction, self._engine.connect() as connection:
            if not writes:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            with connection.begin():
                transaction.backend = begin(connection)
                # Its caller is told of an outage, which began while it was connecting or before it left the queue.
                if transaction.abandoned:
                    raise DatabaseDownError(self._watchdog.why_abandoned)
                yield connection

    @contextmanager
    def _sqlite_transaction(self, connection: Connection, *, writes: bool) -> Iterator[None]:
        """A large write is durable in the write-ahead log. Its caller does not wait for the copy to the file."""
        driver: Any = connection.connection.driver_connection
        changes, usual_pages = driver.total_changes, None
        try:
            with connection.begin():
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield
                if driver.total_changes - changes >= _MANY_CHANGES:
                    usual_pages = connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar_one()
                    connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 0").close()
        finally:
            if usual_pages is not None:
                connection.exec_driver_sql(f"PRAGMA wal_autocheckpoint = {usual_pages}").close()
                with suppress(RuntimeError):  # the database was closed meanwhile
                    self._writer.submit(self._checkpoint)

    def _checkpoint(self) -> None:
        """Nobody waits for this. If it fails, SQLite tries again after a later commit."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").close()

    def _run(self, work: Callable[[Connection], T], *, writes: bool) -> T:
        """Run one transaction, and sort the driver's errors into outages and lasting failures."""
        try:
            with self._transaction(writes=writes) as connection:
                return work(connection)
        except MissingKeyError as error:  # like an outage, since the key file may yet gain the key
            raise DatabaseDownError(f"the database cannot be read: {error}") from None
        except DBAPIError as error:
            state, cause = getattr(error.orig, "sqlstate", None), _cause(error)
            if state == _NO_PRIVILEGE:
                raise UnusableDatabaseError(f"the database refuses: {cause}") from None
            if _STATEMENT_POOLING in cause:
                raise UnusableDatabaseError(
                    "PgBouncer in statement mode allows no transactions: set pool_mode to transaction or session"
                ) from None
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
