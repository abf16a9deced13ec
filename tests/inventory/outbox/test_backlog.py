"""The outbox while it cannot be published."""

import random
from contextlib import closing

import pytest

from headend.events.topics import CLUSTER_CHANGES
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.outbox import backlog, rows
from headend.inventory.storage.store import SCHEMA, Store
from headend.inventory.storage.tables import CLUSTER, OUTBOX
from headend.sql.database import Database
from headend.v1 import inventory_pb2 as api
from tests.inventory.outbox.test_outbox import QUICK, create, follow, keys
from tests.support.inventory import published, refusal, running_inventory
from tests.support.waiting import eventually


async def test_compaction_changes_nothing_that_a_relay_publishes_from_any_position(database_url):
    rng, value = random.Random(16), bytes(100_000)
    with closing(Database(database_url)) as database:
        await database.write(SCHEMA.migrate)
        store = Store(database)
        for number in range(30):
            records = {f"key-{rng.randrange(6)}": rng.choice([None, value + bytes([number])]) for _ in range(3)}
            await store.write(lambda write, records=records: write.records.update(records))

        def from_each_position(sql):
            return [rows.merge(rows.entries_after(sql, position)) for position in range(30)]

        page = await database.read(lambda sql: sql.execute(rows.SELECT_PAGE_AFTER, {"after": 0}).all())
        assert sum(len(row.records) for row in page[:-1]) < 2**20 <= sum(len(row.records) for row in page)
        before = await database.read(from_each_position)
        await backlog.compact(store)
        assert await database.read(from_each_position) == before
        left = await database.read(lambda sql: list(rows.entries_after(sql, 0)))
        assert sorted(key for entry in left for key in entry.records) == [f"key-{number}" for number in range(6)]
        assert len(left) == before[0].writes == 30


@pytest.fixture
def small_outbox(monkeypatch):
    for name, value in {"MAX_OUTBOX_BYTES": 20_000, "_COMPACT_FROM_BYTES": 0, "_STUCK_SECONDS": 0}.items():
        monkeypatch.setattr(backlog, name, value)
    monkeypatch.setattr("headend.inventory.service._HOUSEKEEPING_SECONDS", 0.05)


async def test_a_full_outbox_refuses_edits_but_not_reports_and_is_then_published_as_one_commit(
    database_url, events, small_outbox
):
    async with running_inventory(database_url, events) as inventory:
        await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "a"}))
        await published(events, await create(inventory, "early"))
    commits = follow(events, CLUSTER_CHANGES)
    await anext(commits)
    holding = events.lead(CLUSTER_CHANGES)
    await holding.__aenter__()
    async with running_inventory(database_url, events, Timeouts(0.6, 1)) as inventory:

        async def connection():
            return (await inventory.GetStreamer(api.GetStreamerRequest(name="a"))).streamer.status.connection

        large = api.ApplyRequest(streams=[{"name": f"s{i}", "title": "x" * 1000} for i in range(30)], request_id="1")
        first = await inventory.Apply([large])
        await eventually(lambda: "the outbox is full" in str(inventory.health()))
        assert inventory.health().ready
        assert "wait for the event log" in await refusal(create(inventory, "refused"), "RESOURCE_EXHAUSTED")
        assert await inventory.Apply([large]) == first
        hold = {"stream": "early", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}}
        await inventory.CreateHold(api.CreateHoldRequest(hold=hold))
        offline = await connection()
        await inventory.ReportStatus(api.ReportStatusRequest(streamer="a"))
        assert await connection() != offline

        await holding.__aexit__(None, None, None)
        streams = [key for key in keys(await anext(commits)) if key.startswith("stream/")]
        assert set(streams) - {"stream/early"} == {f"stream/s{i}" for i in range(30)}
        await eventually(lambda: not inventory.health().problems)
        await create(inventory, "taken")
    await commits.aclose()


async def test_edits_of_one_stream_do_not_fill_the_outbox(database_url, small_outbox):
    with closing(Database(database_url)) as database:
        await database.write(SCHEMA.migrate)
        store = Store(database)
        for _ in range(5):
            await store.write(lambda write: write.records.update(same=bytes(15_000)))
        await (outbox := backlog.Backlog(store)).check(log_reachable=False)
        assert not outbox.full
        await store.write(lambda write: write.records.update(other=bytes(15_000)))
        await outbox.check(log_reachable=False)
        assert outbox.full


async def test_one_large_write_gets_time_to_be_published_before_the_outbox_counts_as_full(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_OUTBOX_BYTES", 2**20)
    now = 0
    with closing(Database(tmp_path / "inventory.db")) as database:
        await database.write(SCHEMA.migrate)
        store = Store(database, clock=lambda: now)
        for size in (1, 3 * 2**20):
            await store.write(lambda write, size=size: write.records.update(key=bytes(size)))
        outbox = backlog.Backlog(store)
        for now, full in ((0, False), (32, False), (34, True)):
            await outbox.check(log_reachable=True)
            assert bool(outbox.full) == full, now


@pytest.mark.long
async def test_a_database_that_loses_its_last_writes_under_a_running_relay_is_published_anew(postgres_url, events):
    """So it looks when a standby that lags is promoted between two polls."""
    async with running_inventory(postgres_url, events, QUICK) as inventory:
        kept = await create(inventory, "kept")
        await published(events, lost := await create(inventory, "lost"))

        def fall_back(sql):
            sql.execute(CLUSTER.update(), {"revision": kept})
            sql.execute(OUTBOX.delete().where(OUTBOX.c.revision > kept))
            for table in ("inventory_edit", "inventory_write", "inventory_stream"):
                sql.exec_driver_sql(f"DELETE FROM {table} WHERE revision > {kept}")

        with closing(Database(postgres_url)) as database:
            await database.write(fall_back)
        assert keys(await published(events, lost + 1)) == ["stream/kept"]
