"""The event log in one SQLite file, for the processes of one machine.

The writer of a topic is whoever holds its lock file, which the kernel frees when a process dies. Readers in the
writer's process are handed each append from memory; all others poll the file.
"""

import asyncio
import fcntl
import sqlite3
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import quote

from headend.eventlog.handoff import Handoff, Span
from headend.eventlog.limits import check_sizes
from headend.eventlog.log import Batch, DeposedError, LogError, Record, Writer
from headend.eventlog.sqlite_file import MANY_RECORDS, LogFile

T = TypeVar("T")

KEEP_TOMBSTONES_SECONDS = 24 * 3600.0
_POLL_SECONDS = 0.05
_IDLE_CHECK_SECONDS = 1.0


class _Connection:
    """A connection and the thread that uses it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = LogFile(path)
        self._thread = ThreadPoolExecutor(1, "eventlog")
        self.healthy = True
        self.closed = False

    async def run(self, work: Callable[[LogFile], T]) -> T:
        if self.closed:
            raise LogError("the log is closed")
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._thread, work, self._file)
        except sqlite3.Error as error:
            self.healthy = False
            raise LogError(f"{self._path}: {error}") from error
        self.healthy = True
        return result

    def start(self, work: Callable[[LogFile], None]) -> None:
        """Queue work that nobody waits for. If the file is at fault, the next work finds that out."""
        if not self.closed:
            self._thread.submit(work, self._file)

    async def close(self) -> None:
        if not self.closed:
            self.closed = True
            closing = self._thread.submit(self._file.close)
            self._thread.shutdown(wait=False)
            await asyncio.wrap_future(closing)


class SqliteLog:
    """Implements `EventLog` in one file.

    It opens or creates the file at once, and raises LogError if that is no log that this version can read.
    """

    def __init__(self, path: Path, *, keep_tombstones: float = KEEP_TOMBSTONES_SECONDS) -> None:
        path = path.resolve()
        self._locks = path.with_name(f"{path.name}-locks")
        self._keep_tombstones = keep_tombstones
        self._handoffs: defaultdict[str, Handoff] = defaultdict(Handoff)
        self._replays: dict[str, asyncio.Task[Span]] = {}
        self._writers: dict[str, _SqliteWriter] = {}
        try:
            self._locks.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait its turn when two processes switch a new file to WAL together.
            with (self._locks / "open").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                with suppress(FileExistsError):
                    path.touch(mode=0o600, exist_ok=False)  # records hold camera passwords
                self._writing = _Connection(path)
                self._reading = _Connection(path)
        except (OSError, sqlite3.Error) as error:
            raise LogError(f"cannot open the event log {path}: {error}") from error

    @property
    def reachable(self) -> bool:
        return self._writing.healthy and self._reading.healthy and not self._reading.closed

    @property
    def refusal(self) -> str:
        return ""

    async def read(self, topic: str) -> AsyncGenerator[Batch, None]:
        with self._handoffs[topic].reading() as inbox:
            span, replayed = await self._replay(topic), False
            if not span.records:
                yield Batch((), caught_up=True)
            while True:
                position, left = span.end, len(span.records)
                for batch in span.batches():
                    left -= len(batch)
                    yield Batch(batch, caught_up=replayed or not left)
                    await asyncio.sleep(0)
                span, batch, replayed = Span(position, position, ()), (), True  # they may be large, and the wait long
                timeout = _IDLE_CHECK_SECONDS if topic in self._writers else _POLL_SECONDS
                span = await inbox.take(position, timeout) or await self._after(topic, position)

    async def last(self, topic: str) -> Record | None:
        return await self._reading.run(lambda file: file.last(topic))

    async def erase(self, topic: str, unwanted: Callable[[Record], bool]) -> None:
        """A replaced record is gone from the table at once, but not from the file."""
        await self._writing.run(lambda file: file.erase_freed_space())

    @asynccontextmanager
    async def lead(self, topic: str) -> AsyncIterator[Writer]:
        with self._open_lock(topic) as lock:
            while not _try_lock(lock):
                if self._writing.closed:
                    raise LogError("the log is closed")
                await asyncio.sleep(_POLL_SECONDS)
            epoch = await self._writing.run(lambda file: file.fence(topic))
            writer = self._writers[topic] = _SqliteWriter(self, topic, epoch)
            try:
                yield writer
            finally:
                writer.invalid.set()
                self._writers.pop(topic, None)

    async def close(self) -> None:
        for writer in self._writers.values():
            writer.invalid.set()
        await asyncio.gather(self._reading.close(), self._writing.close())

    async def _replay(self, topic: str) -> Span:
        """Read the whole topic. Services that start together share one read, and so one copy of its records."""
        if shared := self._replays.get(topic):
            earlier = await asyncio.shield(shared)
            later = await self._after(topic, earlier.end)  # that read may have begun before an append that has returned
            return Span(0, later.end, [*earlier.records, *later.records]) if later.records else earlier

        def forget(task: asyncio.Task[Span]) -> None:
            del self._replays[topic]
            if not task.cancelled():
                task.exception()  # its readers may all have gone

        self._replays[topic] = shared = asyncio.create_task(self._after(topic, 0))
        shared.add_done_callback(forget)
        return await asyncio.shield(shared)

    async def _after(self, topic: str, position: int) -> Span:
        return await self._reading.run(lambda file: file.after(topic, position))

    async def _epoch(self, topic: str) -> int:
        return await self._reading.run(lambda file: file.epoch(topic))

    async def _append(self, topic: str, epoch: int, records: Sequence[Record]) -> None:
        def store(file: LogFile) -> Span:
            check_sizes(records)
            return file.append(topic, epoch, records, self._keep_tombstones)

        try:
            span = await self._writing.run(store)
        finally:
            if len(records) >= MANY_RECORDS:
                self._writing.start(LogFile.tidy)
        self._handoffs[topic].put(span)

    def _open_lock(self, topic: str) -> IO[str]:
        try:
            return (self._locks / f"{quote(topic, safe='')}.writer").open("a")
        except OSError as error:
            raise LogError(f"cannot lock {topic}: {error}") from error


class _SqliteWriter:
    """Appends under one epoch. The file refuses it once a later writer has started another."""

    def __init__(self, log: SqliteLog, topic: str, epoch: int) -> None:
        self._log = log
        self._topic = topic
        self._epoch = epoch
        self.invalid = asyncio.Event()

    async def append(self, records: Sequence[Record]) -> None:
        if self.invalid.is_set():
            raise DeposedError(f"this writer no longer leads {self._topic}")
        if not records:
            return
        try:
            await self._log._append(self._topic, self._epoch, list(records))
        except (LogError, asyncio.CancelledError):
            self.invalid.set()
            raise

    async def deposed(self) -> None:
        with suppress(LogError):
            while not self.invalid.is_set() and await self._log._epoch(self._topic) == self._epoch:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_CHECK_SECONDS):
                        await self.invalid.wait()
        self.invalid.set()


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
