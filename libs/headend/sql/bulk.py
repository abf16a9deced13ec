"""Many rows in one statement.

SQLite's driver gives up the interpreter lock for every row of an `executemany`, and beside a busy event loop it then
waits far longer to get it back than the row took.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from itertools import chain
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Insert, Table

from headend.sql.encrypted import stored

_ROWS_PER_STATEMENT = 125  # more are no faster, and SQLite keeps a compiled statement of each length in memory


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
