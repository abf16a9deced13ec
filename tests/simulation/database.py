"""Stands in for SQL, which would take most of a run's time: tables in dicts, and the statements that inventory runs.

A transaction is one step. A statement that is not known here fails the run, and is named.
"""

import asyncio
from types import SimpleNamespace

from sqlalchemy import Delete, Insert, Update

from headend.inventory import relay, roll, store
from headend.inventory.tables import CLUSTER, OUTBOX, REQUEST, STREAM, STREAMER, TOKEN
from headend.sql.database import DatabaseDownError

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
    def rows(self, table, names):
        rows = self.sql.tables[table]
        return [rows[name] for name in sorted(names) if name in rows]

    def insert(self, table, rows):
        for row in rows:
            self.sql.tables[table][row["request_id" if table is REQUEST else "name"]] = Row(**_blank(table) | row)

    def update(self, table, rows):
        for name, columns in rows.items():
            self.sql.change(table, name, columns)


_BLANKS = {table: dict.fromkeys(table.c.keys()) for table in (CLUSTER, REQUEST, STREAM, STREAMER)}
_blank = _BLANKS.__getitem__


class Tables:
    def __init__(self, on_commit):
        cluster = Row(**_blank(CLUSTER) | {"cluster_id": CLUSTER_ID, "revision": 0, "secret": b"secret"})
        self.tables = {CLUSTER: {"": cluster}, OUTBOX: {}, REQUEST: {}, STREAM: {}, STREAMER: {}}
        self._on_commit = on_commit

    @property
    def revision(self):
        return self.tables[CLUSTER][""].revision

    def change(self, table, key, columns):
        self.tables[table][key] = Row(**vars(self.tables[table][key]) | columns)

    def scalar(self, statement):
        return self.execute(statement).first()

    def execute(self, statement, given=None):
        return _Result(self._run(statement, given) or ())

    scalars = execute

    def _run(self, statement, given):
        streamers, outbox = self.tables[STREAMER], self.tables[OUTBOX]
        if statement is store._LOCK:
            return self.tables[CLUSTER].values()
        if statement is roll._ROLL:
            return [(r.name, r.connection, r.report_time, r.approved, r.record_revision) for r in streamers.values()]
        if statement is relay._PENDING:
            return [row for revision, row in outbox.items() if revision > given["after"]]
        if statement is roll._NOTE_HEARTBEAT:
            for beat in given:
                if (row := streamers.get(beat["key"])) and (row.report_time or 0) < beat["heard"]:
                    latest = beat["known"] if row.record_revision == beat["known_revision"] else row.latest
                    self.change(STREAMER, row.name, {"report_time": beat["report_time"], "latest": latest})
        elif isinstance(statement, Insert) and statement.table is OUTBOX:
            outbox[given["revision"]] = row = Row(**given)
            self._on_commit(row)
        elif isinstance(statement, Update) and statement.table is CLUSTER:
            self.change(CLUSTER, "", given)
        elif isinstance(statement, Delete) and statement.table is STREAMER:
            for row in given:
                streamers.pop(row["key"], None)
        elif isinstance(statement, Delete) and statement.table is OUTBOX:
            for revision in list(outbox):
                if statement.whereclause is None or statement.whereclause.operator(revision, _compared(statement)):
                    del outbox[revision]
        else:
            return self._select(statement)
        return None

    def _select(self, statement):
        what, outbox = statement._raw_columns[0], self.tables[OUTBOX]
        if what is REQUEST:
            return filter(None, [self.tables[REQUEST].get(_compared(statement))])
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
        if network.mishap("delay", f"{self._name} to database"):
            await asyncio.sleep(network.clock.dice.random())
        result = await self.read(work)
        if self._tables.revision != before:
            await asyncio.sleep(0)
            if network.mishap("commit in doubt", self._name):
                raise DatabaseDownError("the connection was lost")
        return result
