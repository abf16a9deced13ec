"""Many rows in one statement.

SQLite's driver gives up the interpreter lock for every row of an `executemany`, and beside a busy event loop it then
waits far longer to get it back than the row took.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import chain
from operator import itemgetter
from types import MappingProxyType, NoneType
from typing import Any, TypeVar

from sqlalchemy import Connection, Insert, Table

from headend.sql.encrypted import stored, stored_values

_ROWS_PER_STATEMENT = 125  # more are no faster, and SQLite keeps a compiled statement of each length in memory
ROWS_PER_BATCH = 500
_FEW_ROWS = 50
_MANY_ROWS = 2_000
_ITEMS_BETWEEN_STATEMENTS = 10_000
_CACHE_KIB_PER_THOUSAND_ROWS = 128
_NO_COLUMNS: Mapping[str, Any] = MappingProxyType({})

T = TypeVar("T")

# These change no value. Without them the driver searches for an adapter each time, which takes longer than the binding.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(NoneType, lambda _: None)


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Split work so that it holds few rows at once, and PostgreSQL never takes the transaction for an idle one."""
    return (items[start : start + ROWS_PER_BATCH] for start in range(0, len(items), ROWS_PER_BATCH))


def keeping_alive(sql: Connection, items: Iterable[T]) -> Iterator[T]:
    """Yield the items of long work that runs no statement. PostgreSQL ends a transaction that seems to have stalled."""
    for number, item in enumerate(items, 1):
        if not number % _ITEMS_BETWEEN_STATEMENTS:
            sql.exec_driver_sql("SELECT 1").close()
        yield item


@contextmanager
def many_rows(sql: Connection, count: int) -> Iterator[None]:
    """Surround the writing of this many rows, so that the last costs no more than the first."""
    if count < _MANY_ROWS:
        yield
    elif sql.dialect.name == "postgresql":
        sql.exec_driver_sql("SET LOCAL plan_cache_mode = force_custom_plan")  # a kept plan may be for an empty table
        yield
    else:
        # Names come in any order. With the indexes outside the cache, each row would read and write a page of each.
        usual = sql.exec_driver_sql("PRAGMA cache_size").scalar_one()
        sql.exec_driver_sql(f"PRAGMA cache_size = {usual - count * _CACHE_KIB_PER_THOUSAND_ROWS // 1000}")  # in -KiB
        try:
            yield
        finally:
            sql.exec_driver_sql(f"PRAGMA cache_size = {usual}")


def given_rows(
    sql: Connection, table: Table, columns: Mapping[str, Sequence[Any]]
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield batches of the values of some of a table's columns, each as a FROM item and its parameters.

    The item is named `given`, and has `column1`, `column2` and so on. Its values are as the table holds them.
    """
    start, count = 0, len(next(iter(columns.values())))
    while (left := count - start) > 0:
        # SQLite keeps a compiled statement of each length in memory, so the long ones have only two.
        size = ROWS_PER_BATCH if left >= ROWS_PER_BATCH else min(left, _FEW_ROWS)
        some = [stored_values(sql, table.c[name], values[start : start + size]) for name, values in columns.items()]
        if sql.dialect.name == "postgresql":  # its driver is slow to take many parameters
            arrays = ", ".join(f"%b::{_type_name(sql, table, name)}[]" for name in columns)
            names = ", ".join(f"column{number}" for number in range(1, len(columns) + 1))
            yield f"unnest({arrays}) AS given ({names})", tuple(map(list, some))
        else:
            marks = ",".join([f"({','.join('?' * len(columns))})"] * size)
            yield f"(VALUES {marks}) AS given", tuple(chain.from_iterable(zip(*some, strict=True)))
        start += size


def insert_columns(
    sql: Connection, table: Table, columns: Mapping[str, Sequence[Any]], same: Mapping[str, Any] = _NO_COLUMNS
) -> None:
    """Insert many rows, given column by column. `same` has the values that they all share."""
    names = ", ".join(map(sql.dialect.identifier_preparer.quote, (*same, *columns)))
    shared = [stored_values(sql, table.c[name], [value])[0] for name, value in same.items()]
    marks = ("?, " if sql.dialect.paramstyle == "qmark" else "%s, ") * len(same)
    insert = f"INSERT {_on_error(sql)} INTO {table.name} ({names})"
    for given, values in given_rows(sql, table, columns):
        sql.exec_driver_sql(f"{insert} SELECT {marks}* FROM {given}", (*shared, *values))


def update_columns(sql: Connection, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
    """Update many rows, given column by column. The first column is the key."""
    key, *others = map(sql.dialect.identifier_preparer.quote, columns)
    changes = ", ".join(f"{name} = column{number}" for number, name in enumerate(others, 2))
    update = f"UPDATE {_on_error(sql)} {table.name} SET {changes}"
    for given, values in given_rows(sql, table, columns):
        sql.exec_driver_sql(f"{update} FROM {given} WHERE {key} = column1", values)


def _on_error(sql: Connection) -> str:
    """An error undoes the whole transaction. To undo one statement alone, SQLite would copy each page it touches."""
    return "OR FAIL" if sql.dialect.name == "sqlite" else ""


def _type_name(sql: Connection, table: Table, column: str) -> str:
    return table.c[column].type.compile(sql.dialect).partition(" COLLATE ")[0]


def execute_values(sql: Connection, statement: str, rows: Sequence[Sequence[Any]]) -> None:
    """Run the statement with the rows, as parameters, in place of `{rows}`. The driver gets the values as they are."""
    mark = "?" if sql.dialect.paramstyle == "qmark" else "%s"
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[start : start + _ROWS_PER_STATEMENT]
        marks = ",".join([f"({','.join([mark] * len(some[0]))})"] * len(some))
        sql.exec_driver_sql(statement.format(rows=marks), tuple(chain.from_iterable(some)))


def insert_rows(sql: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert many rows. Every row must set the same columns, and more than one."""
    if rows:
        columns = list(rows[0])
        names = ", ".join(map(sql.dialect.identifier_preparer.quote, columns))
        values = stored(sql, [table.c[name] for name in columns], [*map(itemgetter(*columns), rows)])
        execute_values(sql, f"INSERT INTO {table.name} ({names}) VALUES {{rows}}", values)


def insert_new(sql: Connection, table: Table) -> Insert:
    """An insert that skips a row whose key is taken, even by a transaction that has yet to commit."""
    return _insert_new(sql.dialect.name, table)


@cache
def _insert_new(dialect: str, table: Table) -> Insert:
    statement: Insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table).on_conflict_do_nothing()
    return statement
