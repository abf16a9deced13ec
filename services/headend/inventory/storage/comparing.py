"""Compares streams' settings with the stored ones inside the database, so that equal ones fetch no row."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from sqlalchemy import Connection

from headend.inventory.storage.tables import STREAM
from headend.sql.bulk import ROWS_PER_BATCH, given_rows


class Compared(NamedTuple):
    """The names that have a row. An unchanged stream is in `other` if its settings are under an earlier key."""

    same: set[str]
    other: set[str]  # with other settings, or deleted
    former: set[str]  # those of `other` that a stream had before a rename


# A subquery looks each name up in the index, whatever the planner believes of the table's size.
_MARKED_NAME = f"""(
    SELECT CASE WHEN renamed_to IS NOT NULL THEN '>' WHEN delete_time IS NULL AND settings = column2 THEN '=' ELSE '!'
    END || name FROM {STREAM.name} WHERE name = column1
)"""


def compare_streams(sql: Connection, names: Sequence[str], settings: Sequence[bytes]) -> Compared:
    """Each statement answers in one row, since SQLite's driver gives up the interpreter lock for every row."""
    found = Compared(set(), set(), set())
    joined = "string_agg" if sql.dialect.name == "postgresql" else "group_concat"
    if len(names) >= ROWS_PER_BATCH:
        # When the table is small beside the apply, as at a first import, reading its names beats looking each up.
        most = len(names) // 4
        some = f"SELECT count(*), {joined}(name, ' ') FROM (SELECT name FROM {STREAM.name} LIMIT {most}) AS listed"
        count, listed = sql.exec_driver_sql(some).one()
        if count < most:
            have_rows = [*map(set((listed or "").split()).__contains__, names)]
            names, settings = [*compress(names, have_rows)], [*compress(settings, have_rows)]
    for given, values in given_rows(sql, STREAM, {"name": names, "settings": settings}):
        if answer := sql.exec_driver_sql(f"SELECT {joined}({_MARKED_NAME}, ' ') FROM {given}", values).scalar():
            for marked in answer.split():
                (found.same if marked[0] == "=" else found.other).add(marked[1:])
                if marked[0] == ">":
                    found.former.add(marked[1:])
    return found
