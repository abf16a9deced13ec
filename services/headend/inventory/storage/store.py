"""Transactions on inventory's tables. A change and its outbox row commit together, under one revision."""

import asyncio
import functools
import hashlib
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgpack
from google.protobuf.message import Message
from sqlalchemy import Connection, Row, Select, Table, Update, bindparam, func, select

from headend.inventory.storage.audit_log import audit_row
from headend.inventory.storage.comparing import Compared, compare_streams
from headend.inventory.storage.edit_log import Edit, remember
from headend.inventory.storage.tables import AUDIT, CLUSTER, METADATA, OUTBOX, REQUEST, add_first_rows
from headend.rpc.refusal import invalid
from headend.sql.bulk import given_rows, insert_columns, insert_rows, update_columns
from headend.sql.database import Database
from headend.sql.schema import Schema
from headend.telemetry.spans import new_trace_context
from headend.telemetry.trace_context import TraceContext
from headend.v1.audit_pb2 import AuditRecord

SCHEMA = Schema("inventory", Path(__file__).with_name("migrations"), version=9, tables=METADATA, seed=add_first_rows)

MAX_REQUEST_ID_LENGTH = 128
_NAMES_PER_QUERY = 5_000
_COPIES = 200  # more gather only while the relay is held up, and it then reads the table
_NAMES_WORTH_A_COUNT = 1_000
LOCK_CLUSTER = select(CLUSTER).with_for_update()
_ADVANCE = CLUSTER.update()

T = TypeVar("T")
M = TypeVar("M", bound=Message)
AnyRow = Row[Any]


@dataclass(slots=True)
class Write:
    """One transaction. It takes a revision only if it has records to publish."""

    sql: Connection
    now: float
    cluster: AnyRow
    revision: int
    records: dict[str, bytes | None] = field(default_factory=dict)
    edited: bool = False  # it changes settings
    edits: list[Edit] = field(default_factory=list)  # at most one for each stream and streamer
    undone_revision: int | None = None

    @property
    def settled_revision(self) -> int:
        """The revision that a caller must wait for to see this write."""
        return self.revision if self.records else int(self.cluster.revision)

    def rows(self, table: Table, names: Collection[str]) -> Iterator[AnyRow]:
        listed = list(names)
        if len(listed) == 1:
            yield from self.sql.execute(by_name(table), {"name": listed[0]}).all()
            return
        if len(listed) >= _NAMES_WORTH_A_COUNT and len(listed) * 2 >= self.sql.execute(_count(table)).scalar_one():
            wanted = set(listed)  # they are much of the table, and reading it all is faster than binding each
            yield from [row for row in self.sql.execute(select(table)) if row.name in wanted]
            return
        for start in range(0, len(listed), _NAMES_PER_QUERY):
            yield from self.sql.execute(_by_names(table), {"names": listed[start : start + _NAMES_PER_QUERY]}).all()

    def insert(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        insert_rows(self.sql, table, rows)

    def insert_columns(self, table: Table, columns: Mapping[str, Sequence[Any]], same: Mapping[str, Any]) -> None:
        insert_columns(self.sql, table, columns, same)

    def compare_streams(self, names: Sequence[str], settings: Sequence[bytes]) -> Compared:
        return compare_streams(self.sql, names, settings)

    def update(self, table: Table, rows: Mapping[str, Mapping[str, Any]]) -> None:
        """Set columns by name of row. Every row must set the same columns."""
        if len(rows) > 1:
            values = {column: [row[column] for row in rows.values()] for column in next(iter(rows.values()))}
            update_columns(self.sql, table, {"name": list(rows), **values})
        elif rows:
            self.sql.execute(_update(table), [{"key": name, **columns} for name, columns in rows.items()])

    def execute_given(self, statement: str, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
        """Run the statement with values of the table's columns, as `given_rows` names them, in place of `{given}`."""
        for given, values in given_rows(self.sql, table, columns):
            self.sql.exec_driver_sql(statement.format(given=given), values)

    def remember_edits(self) -> None:
        """Store the settings before and after this write, for `history` and `undo`."""
        remember(self.sql, self.revision, self.now, self.edits, self.undone_revision)

    def audit(self, record: AuditRecord, streams: Sequence[str], streamers: Sequence[str]) -> None:
        """Store the audit record of this write, which concerns these names. It commits with the write or not at all."""
        record.revision = self.revision
        record.event_time.FromMicroseconds(int(self.now * 1e6))
        self.insert(AUDIT, [audit_row(record, streams, streamers)])


# Building a statement takes longer than running it.
@functools.cache
def by_name(table: Table) -> Select[Any]:
    """Return the cached statement that selects one row by `name`."""
    return select(table).where(table.c.name == bindparam("name"))


@functools.cache
def _by_names(table: Table) -> Select[Any]:
    return select(table).where(table.c.name.in_(bindparam("names", expanding=True)))


@functools.cache
def _count(table: Table) -> Select[Any]:
    return select(func.count()).select_from(table)


@functools.cache
def _update(table: Table) -> Update:
    return table.update().where(table.c.name == bindparam("key"))


class OutboxEntry(NamedTuple):
    """A row of the outbox."""

    revision: int
    follows: int
    write_id: str
    records: Mapping[str, bytes | None]
    trace_context: TraceContext


@dataclass(frozen=True, slots=True)
class Retry:
    """Identifies a request by its id and a hash of its content, to tell a retry from a reuse of the id."""

    request_id: str
    digest: bytes

    @staticmethod
    def of(request_id: str, *content: Message) -> "Retry | None":
        if not request_id:
            return None
        if len(request_id) > MAX_REQUEST_ID_LENGTH or not request_id.isprintable():
            raise invalid("request_id", f"must be at most {MAX_REQUEST_ID_LENGTH} printable characters")
        digest = hashlib.sha256()
        for message in content:
            digest.update(message.DESCRIPTOR.name.encode() + message.SerializeToString(deterministic=True))
        return Retry(request_id, digest.digest())


class Store:
    """Runs inventory's write transactions, and tells the relay of each new outbox row."""

    def __init__(
        self, database: Database, *, clock: Callable[[], float] = time.time, write_type: type[Write] = Write
    ) -> None:
        self.database = database
        self.clock = clock  # in seconds since the epoch
        self._write_type = write_type
        self.written = asyncio.Event()  # the outbox has a new row
        self._copies: list[OutboxEntry] | None = None

    @contextmanager
    def copying_entries(self) -> Iterator[list[OutboxEntry]]:
        """A list that gets this process's outbox rows as they commit. It may miss some: only the table has all."""
        self._copies = []
        try:
            yield self._copies
        finally:
            self._copies = None

    async def write(self, work: Callable[[Write], T]) -> T:
        """Run `work` in one transaction, and commit the records that it leaves in `Write.records` to the outbox."""
        trace_context = new_trace_context(self.clock())
        result, entry = await self.database.write(lambda sql: _transact(self._begin(sql), work, trace_context))
        if entry:
            if self._copies is not None:
                if len(self._copies) >= _COPIES:
                    self._copies.clear()
                self._copies.append(entry)
            self.written.set()
        return result

    async def write_once(self, retry: Retry | None, kind: type[M], work: Callable[[Write], M]) -> M:
        """Like `write`, but a retry gets the first answer and does no work."""
        if retry is None:
            return await self.write(work)

        def once(write: Write) -> M:
            first = write.sql.execute(select(REQUEST).where(REQUEST.c.request_id == retry.request_id)).first()
            if first is not None:
                if first.digest != retry.digest:
                    raise invalid("request_id", "was already used for a different request")
                return kind.FromString(first.response)
            response = work(write)
            row = {"request_id": retry.request_id, "digest": retry.digest, "create_time": write.now}
            write.insert(REQUEST, [row | {"response": response.SerializeToString()}])
            return response

        return await self.write(once)

    def _begin(self, sql: Connection) -> Write:
        cluster = sql.execute(LOCK_CLUSTER).one()
        return self._write_type(sql, self.clock(), cluster, cluster.revision + 1)


def _transact(write: Write, work: Callable[[Write], T], trace_context: TraceContext) -> tuple[T, OutboxEntry | None]:
    sql, cluster = write.sql, write.cluster
    result = work(write)
    if write.settled_revision == cluster.revision:
        return result, None
    entry = OutboxEntry(write.revision, cluster.revision, secrets.token_hex(8), write.records, trace_context)
    row = {"revision": entry.revision, "follows": entry.follows, "write_id": entry.write_id}
    write.insert(OUTBOX, [row | {"records": msgpack.packb(write.records), "trail": msgpack.packb(trace_context)}])
    if write.edits:
        write.remember_edits()
    edit_revision = write.revision if write.edited else cluster.edit_revision
    sql.execute(_ADVANCE, {"revision": write.revision, "edit_revision": edit_revision})
    return result, entry
