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
from typing import NamedTuple

from headend.eventlog.log import DeposedError, LogError, Record

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"HdLg")
_ROWS_PER_STATEMENT = 250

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


class Span(NamedTuple):
    """The records that take a reader from position `start` to position `end`."""

    start: int
    end: int
    records: Sequence[Record]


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
        now = time.time()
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
            return Span(position, head, [_record(*row) for row in rows])

    def last(self, topic: str) -> Record | None:
        rows = self._db.execute(
            "SELECT key, value, headers FROM records WHERE topic = ? ORDER BY position DESC LIMIT 1", (topic,)
        ).fetchall()
        return _record(*rows[0]) if rows else None

    def erase_freed_space(self) -> None:
        self._db.execute("VACUUM")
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

    def _topic(self, topic: str) -> tuple[int, int, int]:
        rows = self._db.execute("SELECT epoch, head, purged FROM topics WHERE name = ?", (topic,)).fetchall()
        return rows[0] if rows else (0, 0, 0)

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        self._db.execute(f"BEGIN {mode}")
        with self._db:
            yield


def _record(key: str, value: bytes | None, headers: str | None) -> Record:
    return Record(key, value, json.loads(headers) if headers else None)
