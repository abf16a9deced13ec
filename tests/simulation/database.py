"""Stands in for SQL, which would take most of a run's time: tables in dicts, and the statements that inventory runs.

A transaction is one step. A statement that is not known here fails the run, and is named.
"""

import asyncio
from types import SimpleNamespace

from sqlalchemy import Delete, Update

from headend.inventory.heartbeats import heartbeat_store
from headend.inventory.outbox import rows as outbox_rows
from headend.inventory.storage import store, streams
from headend.inventory.storage.comparing import Compared
from headend.inventory.storage.tables import CLUSTER, HOLD, OUTBOX, REQUEST, STREAM, STREAMER, TOKEN
from headend.sql.errors import DatabaseDownError

CLUSTER_ID = "simulated"


class Row(SimpleNamespace):
    """Replaced, and never changed, like the result of a query."""

    def _asdict(self):
        return dict(vars(self))


class _Result(list):
    def all(self):
        return self

    def first(self):
        return self[0] if self else None

    one = scalar_one = first

    def close(self):
        pass


class Write(store.Write):
    """Inventory's transaction, with its bulk statements carried out on `Tables`."""

    def rows(self, table, names):
        rows = self.sql.tables[table]
        return [rows[name] for name in sorted(names) if name in rows]

    def insert(self, table, rows):
        for row in rows:
            self.sql.insert(table, Row(**_blank(table) | row))

    def insert_columns(self, table, columns, same):
        self.insert(
            table, [dict(zip(columns, row, strict=True), **same) for row in zip(*columns.values(), strict=True)]
        )

    def compare_streams(self, names, settings):
        rows = self.rows(STREAM, names)
        return Compared(set(), {row.name for row in rows}, {row.name for row in rows if row.renamed_to})

    def update(self, table, rows):
        for name, columns in rows.items():
            self.sql.change(table, name, columns)

    def remember_edits(self):
        """A run neither lists nor undoes edits."""

    def audit(self, record, streams, streamers):
        """Nor does it read the audit log."""

    def execute_given(self, statement, table, columns):
        if statement is not heartbeat_store.UPDATE_HEARTBEATS:
            raise NotImplementedError(f"the simulated database does not know: {statement}")
        for name, heard, known, known_revision in zip(*columns.values(), strict=True):
            if (row := self.sql.tables[STREAMER].get(name)) and (row.report_time or 0) < heard:
                latest = known if row.record_revision == known_revision else row.latest
                self.sql.change(STREAMER, name, {"report_time": heard, "latest": latest})


_BLANKS = {table: dict.fromkeys(table.c.keys()) for table in (CLUSTER, HOLD, OUTBOX, REQUEST, STREAM, STREAMER)}
_blank = _BLANKS.__getitem__


class Tables:
    """The database's contents. It also plays the SQLAlchemy connection."""

    def __init__(self, on_commit):
        cluster = Row(**_blank(CLUSTER) | {"cluster_id": CLUSTER_ID, "revision": 0, "secret": b"secret"})
        self.tables = {CLUSTER: {"": cluster}, HOLD: {}, OUTBOX: {}, REQUEST: {}, STREAM: {}, STREAMER: {}}
        self._on_commit = on_commit

    @property
    def revision(self):
        return self.tables[CLUSTER][""].revision

    def insert(self, table, row):
        self.tables[table][getattr(row, {HOLD: "id", OUTBOX: "revision", REQUEST: "request_id"}.get(table, "name"))] = (
            row
        )
        if table is OUTBOX:
            self._on_commit(row)

    def change(self, table, key, columns):
        self.tables[table][key] = Row(**vars(self.tables[table][key]) | columns)

    def scalar(self, statement):
        return self.execute(statement).first()

    def execute(self, statement, given=None):
        return _Result(self._run(statement, given) or ())

    scalars = execute

    def _run(self, statement, given):
        streamers, outbox = self.tables[STREAMER], self.tables[OUTBOX]
        if statement is store.LOCK_CLUSTER:
            return self.tables[CLUSTER].values()
        if statement is heartbeat_store.SELECT_REVISIONS:
            return [(row.name, row.record_revision) for row in streamers.values()]
        if statement is heartbeat_store.SELECT_NAMED:
            return [streamers[name] for name in given["names"] if name in streamers]
        if statement is heartbeat_store.COUNT_PUNCTUAL:
            return [sum(row.approved and _is_punctual(row, given["due"]) for row in streamers.values())]
        if statement is heartbeat_store.SELECT_OVERDUE:
            overdue = (r for r in streamers.values() if r.connection != "offline" and not _is_punctual(r, given["due"]))
            return [(row.name, row.connection, row.report_time or 0.0, row.approved) for row in overdue]
        if statement is streams.SELECT_GRACE_OVER:
            return [
                row for row in self.tables[STREAM].values() if row.shorten_time and row.shorten_time <= given["due"]
            ]
        if statement is outbox_rows.SELECT_PAGE_AFTER:
            return [row for revision, row in outbox.items() if revision > given["after"]]
        if isinstance(statement, Update) and statement.table is CLUSTER:
            self.change(CLUSTER, "", given)
        elif isinstance(statement, Delete) and statement.table is STREAMER:
            for row in given:
                streamers.pop(row["key"], None)
        elif isinstance(statement, Delete) and statement.table is HOLD:
            self.tables[HOLD].pop(_compared(statement), None)
        elif isinstance(statement, Delete) and statement.table is OUTBOX:
            for revision in list(outbox):
                if statement.whereclause is None or statement.whereclause.operator(revision, _compared(statement)):
                    del outbox[revision]
        else:
            return self._select(statement)
        return None

    def _select(self, statement):
        what, outbox = _selected(statement), self.tables[OUTBOX]
        if what is REQUEST:
            return filter(None, [self.tables[REQUEST].get(_compared(statement))])
        if what is HOLD.c.hold:
            return [row.hold for row in self.tables[HOLD].values()]
        if what is TOKEN or getattr(what, "table", None) is TOKEN:
            return []  # a run has no tokens
        if what in self.tables and statement.whereclause is None:
            return self.tables[what].values()
        if what is CLUSTER.c.cluster_id:
            return [CLUSTER_ID]
        if what is OUTBOX.c.write_id:
            return [row.write_id for row in outbox.values() if row.revision == _compared(statement)]
        if what.name == "min":
            return [min(outbox, default=None)]
        if what.name == "count":
            return [sum(not row.approved for row in self.tables[STREAMER].values())]
        raise NotImplementedError(f"the simulated database does not know: {statement}")


def _is_punctual(row, due):
    return row.connection == "online" and due < (row.report_time or 0.0)


def _selected(statement):
    """The table if the statement selects all of it, and otherwise the first column."""
    columns = statement.selected_columns
    table = getattr(columns[0], "table", None)
    return table if table is not None and len(columns) == len(table.c) else columns[0]


def _compared(statement):
    return statement.whereclause.right.value


class Database:
    """One process's `headend.sql.database.Database`."""

    def __init__(self, tables, network, name):
        self._tables, self._network, self._name = tables, network, name

    async def read(self, work):
        if not self._network.joins(self._name, "database"):
            raise DatabaseDownError("the database does not answer")
        return work(self._tables)

    async def write(self, work):
        network, before = self._network, self._tables.revision
        if network.inject("delay", f"{self._name} to database"):
            await asyncio.sleep(network.clock.rng.random())
        result = await self.read(work)
        if self._tables.revision != before:
            await asyncio.sleep(0)
            if network.inject("commit in doubt", self._name):
                raise DatabaseDownError("the connection was lost")
        return result
