"""The stored format of the SQLite log. Everything here blocks.

A key has one row: an append replaces it, so the file is always fully compacted. That is safe for a slow reader because
`after` answers from one snapshot, which always ends where an append ended.
"""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from headend.eventlog.handoff import Span
from headend.eventlog.log import DeposedError, LogError, Record

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"HdLg")
_ROWS_PER_STATEMENT = 250
MANY_RECORDS = 2_000
_CACHE_KIB = 512
_CACHE_KIB_PER_RECORD = 0.08  # what the index of keys takes
_CHECKPOINT_PAGES = 1_000
_KEPT_WAL_BYTES = 64 * 2**20  # otherwise the file stays as large as the largest append

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE topics (
    name TEXT PRIMARY KEY,
    epoch INTEGER NOT NULL,             -- rises with each new writer
    head INTEGER NOT NULL DEFAULT 0,    -- position of the newest record
    purged INTEGER NOT NULL DEFAULT 0   -- position of the newest tombstone that was dropped
);
CREATE TABLE records (
    topic TEXT NOT NULL,
    position INTEGER NOT NULL,
    key TEXT NOT NULL,
    value BLOB,
    headers TEXT,                       -- a JSON object
    deleted_at REAL,                    -- Unix time, on tombstones only
    UNIQUE (topic, position),
    UNIQUE (topic, key)
);
CREATE INDEX tombstones ON records (topic, deleted_at) WHERE deleted_at IS NOT NULL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class LogFile:
    """Reads and writes the log's tables over one connection, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False, cached_statements=32
        )
        try:
            self._prepare(path)
        except BaseException:
            self._db.close()
            raise

    def _prepare(self, path: Path) -> None:
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise LogError(f"{path} is an SQLite database, but not a Headend event log")
        if version > FORMAT:
            raise LogError(f"{path} has log format {version} and this Headend knows format {FORMAT}: upgrade Headend")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        self._tune(_CACHE_KIB, _CHECKPOINT_PAGES)
        self._db.execute("PRAGMA temp_store = MEMORY")  # for the journal that each statement of many rows keeps
        self._db.execute(f"PRAGMA journal_size_limit = {_KEPT_WAL_BYTES}")
        if not tables:
            self._db.executescript(_SCHEMA)

    def fence(self, topic: str) -> int:
        """Start a new epoch, in which no earlier writer can append."""
        with self._transaction("IMMEDIATE"):
            self._db.execute(
                "INSERT INTO topics (name, epoch) VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET epoch = epoch + 1",
                (topic,),
            )
            return self._topic(topic)[0]

    def epoch(self, topic: str) -> int:
        return self._topic(topic)[0]

    def append(self, topic: str, epoch: int, records: Sequence[Record], keep_tombstones: float) -> Span:
        """Store the records in one transaction. Call `tidy` after `MANY_RECORDS` or more."""
        now = time.time()
        if len(records) >= MANY_RECORDS:
            # Keys come in any order. With their index outside the cache, each would read and write a page of it.
            self._tune(_CACHE_KIB + int(len(records) * _CACHE_KIB_PER_RECORD), checkpoint_pages=0)
        with self._transaction("IMMEDIATE"):
            current, start, purged = self._topic(topic)
            if current != epoch:
                raise DeposedError(f"another writer has taken {topic}")
            dropped = self._db.execute(
                "DELETE FROM records WHERE topic = ? AND deleted_at <= ? RETURNING position",
                (topic, now - keep_tombstones),
            )
            purged = max([purged, *(position for (position,) in dropped)])
            for first in range(0, len(records), _ROWS_PER_STATEMENT):
                self._insert(topic, start + first, records[first : first + _ROWS_PER_STATEMENT], now)
            end = start + len(records)
            self._db.execute("UPDATE topics SET head = ?, purged = ? WHERE name = ?", (end, purged, topic))
        return Span(start, end, records)

    def tidy(self) -> None:
        """Copy a large append from the write-ahead log, where it is already durable, while its readers are at work."""
        self._tune(_CACHE_KIB, _CHECKPOINT_PAGES)
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def after(self, topic: str, position: int) -> Span:
        """Return the records after a position. Raises LogError if the reader has missed some for good."""
        with self._transaction("DEFERRED"):
            _, head, purged = self._topic(topic)
            if position > head:
                raise LogError(f"{topic} was cut short behind its reader")
            if 0 < position < purged:
                raise LogError(f"a reader of {topic} fell so far behind that it missed deletions")
            rows = self._db.execute(
                "SELECT key, value, headers FROM records WHERE topic = ? AND position > ? ORDER BY position",
                (topic, position),
            )
            records = [Record(key, value, headers and json.loads(headers)) for key, value, headers in rows]
            return Span(position, head, records)

    def last(self, topic: str) -> Record | None:
        rows = self._db.execute(
            "SELECT key, value, headers FROM records WHERE topic = ? ORDER BY position DESC LIMIT 1", (topic,)
        ).fetchall()
        return next((Record(key, value, headers and json.loads(headers)) for key, value, headers in rows), None)

    def erase_freed_space(self) -> None:
        self._db.execute("PRAGMA temp_store = FILE")  # it makes a copy of everything
        try:
            self._db.execute("VACUUM")
        finally:
            self._db.execute("PRAGMA temp_store = MEMORY")
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self._db.close()

    def _insert(self, topic: str, head: int, records: Sequence[Record], now: float) -> None:
        """As one statement: `executemany` would give up the interpreter lock, and wait for it, at every row."""
        values: list[object] = [topic]
        marks = []
        for at, (key, value, headers) in enumerate(records, head + 1):
            values += (at, key, value)
            if headers or value is None:
                values += (json.dumps(dict(headers)) if headers else None, now if value is None else None)
                marks.append("(?1,?,?,?,?,?)")
            else:
                marks.append("(?1,?,?,?,NULL,NULL)")  # the driver is slow to bind a None
        self._db.execute(f"INSERT OR REPLACE INTO records VALUES {','.join(marks)}", values)

    def _tune(self, cache_kib: int, checkpoint_pages: int) -> None:
        self._db.execute(f"PRAGMA cache_size = -{cache_kib}")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {checkpoint_pages}").fetchall()

    def _topic(self, topic: str) -> tuple[int, int, int]:
        rows = self._db.execute("SELECT epoch, head, purged FROM topics WHERE name = ?", (topic,)).fetchall()
        return rows[0] if rows else (0, 0, 0)

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        self._db.execute(f"BEGIN {mode}")
        with self._db:
            yield
