"""Brings every encrypted column under the first key of the key file, while the service goes on."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

from sqlalchemy import Column, ColumnElement, Connection, MetaData, Table, func, select, tuple_

from headend.encryption.cipher import NO_KEY, PLAIN_HEADER, Cipher, MissingKeyError
from headend.sql.bulk import execute_values
from headend.sql.database import Database
from headend.sql.encrypted import Encrypted, as_stored, cipher_of
from headend.sql.errors import DatabaseDownError, UnusableDatabaseError
from headend.tasks.retries import ErrorLog, repeat

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
_ROWS_AT_ONCE = 500
_BYTES_AT_ONCE = 4 << 20

_Key = tuple[Any, ...]


def encrypted_columns(*tables: Table) -> Iterator[Column[Any]]:
    return (column for table in tables for column in table.c if isinstance(column.type, Encrypted))


def require_keys(sql: Connection, tables: Sequence[Table]) -> None:
    """Raises UnusableDatabaseError if any value in the tables is under a key that this process lacks."""
    cipher = cipher_of(sql.dialect)
    for column in encrypted_columns(*tables):
        kind = _type_of(column)
        headers = select(_start(column, kind.header_length)).where(_start(column, len(kind.mark)) == kind.mark)
        for header in set(sql.scalars(headers.distinct())):
            try:
                cipher.require(kind.read(header))
            except MissingKeyError as error:
                raise UnusableDatabaseError(f"cannot open {column.table.name}: {error}. Nothing was changed") from None


class Reencryption:
    """Goes through a service's tables at the start, and again whenever another key becomes the first.

    `lock` runs first in each transaction, for a service whose writes all begin with one lock.
    """

    def __init__(
        self, database: Database, metadata: MetaData, service: str, lock: Callable[[Connection], object] | None = None
    ) -> None:
        self._database, self._service, self._lock = database, service, lock
        self._columns = list(encrypted_columns(*metadata.tables.values()))
        self._finished_with: str | None = None
        self._unerased = False

    def problems(self) -> list[str]:
        key_file = self._database.key_file
        behind = key_file.path and self._finished_with != key_file.cipher.key_id
        working = f"{self._service} is bringing its secrets under the key {key_file.cipher.key_id or NO_KEY}"
        return [text for text in (key_file.problem, behind and f"{working}: keep the other keys") if text]

    async def run(self) -> NoReturn:
        errors = ErrorLog(log, "encrypting waits: %s")
        await repeat(self.catch_up, on=DatabaseDownError, pause=_PAUSE_SECONDS, on_error=errors)

    async def catch_up(self) -> None:
        key_file = self._database.key_file
        if key_file.path is None or self._finished_with == (cipher := key_file.cipher).key_id:
            return
        await self._database.write(lambda _: None)  # after the writes that began under the last key
        count = 0
        for column in self._columns:
            after: _Key | None = None
            while rows := await self._database.read(partial(_behind, column=column, cipher=cipher, after=after)):
                if key_file.cipher.key_id != cipher.key_id:
                    self._finished_with = None
                    return
                self._finished_with, self._unerased = None, True
                await self._database.write(partial(self._rewrite, column=column, cipher=cipher, rows=rows))
                count, after = count + len(rows), rows[-1][0]
        if self._unerased:
            await self._database.erase_freed_space()
            self._unerased = False
            log.info("%s has brought %d values under the key %s", self._service, count, cipher.key_id or NO_KEY)
        self._finished_with = cipher.key_id

    def _rewrite(self, sql: Connection, column: Column[Any], cipher: Cipher, rows: Sequence[tuple[_Key, Any]]) -> None:
        """A value that has been replaced since it was read stays as it is."""
        if self._lock:
            self._lock(sql)
        kind, table, quote = _type_of(column), column.table, sql.dialect.identifier_preparer.quote
        compared = [*table.primary_key.columns, column]
        same = " AND ".join(f"{table.name}.{quote(each.name)} = given.column{n}" for n, each in enumerate(compared, 1))
        update = f"UPDATE {table.name} SET {quote(column.name)} = given.column{len(compared) + 1}"
        values = [(*key, old, kind.encrypt(kind.decrypt(old, cipher), cipher)) for key, old in rows]
        execute_values(sql, f"{update} FROM (VALUES {{rows}}) AS given WHERE {same}", values)


def _behind(sql: Connection, column: Column[Any], cipher: Cipher, after: _Key | None) -> list[tuple[_Key, Any]]:
    """Returns the primary keys and the stored values of the next rows that the cipher would store otherwise."""
    kind, key, value = _type_of(column), column.table.primary_key.columns, as_stored(column)
    if cipher.header:
        wanted = [func.length(value) > 0, _start(column, kind.header_length) != kind.written(cipher.header)]
    else:
        plain = kind.written(PLAIN_HEADER)
        wanted = [_start(column, len(kind.mark)) == kind.mark, _start(column, kind.header_length) != plain]
    if after is not None:
        wanted.append(tuple_(*key) > after)
    found, size = [], 0
    with sql.execute(select(*key, value).where(*wanted).order_by(*key).limit(_ROWS_AT_ONCE)) as rows:
        for *row, old in rows:
            found.append((tuple(row), old))
            if (size := size + len(old)) > _BYTES_AT_ONCE:
                break
    return found


def _type_of(column: Column[Any]) -> Encrypted[Any]:
    assert isinstance(column.type, Encrypted)
    return column.type


def _start(column: Column[Any], length: int) -> ColumnElement[Any]:
    return func.substr(as_stored(column), 1, length, type_=_type_of(column).impl_instance)
