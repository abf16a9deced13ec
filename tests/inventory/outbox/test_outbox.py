import asyncio
import sqlite3
from contextlib import aclosing, closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from headend.eventlog.sqlite import SqliteLog
from headend.events.commits import Assembler
from headend.events.topics import CLUSTER_CHANGES
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.storage.store import SCHEMA
from headend.inventory.storage.tables import METADATA
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError, UnusableDatabaseError
from headend.v1 import inventory_pb2 as api
from headend.v1.events_pb2 import ClusterRecord
from tests.support.inventory import published, refusal, running_inventory
from tests.support.waiting import eventually

QUICK = Timeouts(signal_lost_after=0.3, offline_after=1)


async def create(inventory, name):
    return (await inventory.CreateStream(api.CreateStreamRequest(stream={"name": name}))).revision


def keys(state):
    return sorted(key for key, value in state.values.items() if value is not None and key != "cluster")


async def test_the_migrations_make_the_declared_tables_and_refuse_a_newer_format(database_url):
    with closing(Database(database_url)) as database:
        await database.write(lambda sql: SCHEMA.run_migrations(sql, up_to=SCHEMA.version))
        await database.write(SCHEMA.migrate)
        options = {"version_table": "inventory_schema"}
        assert (
            await database.read(lambda sql: compare_metadata(MigrationContext.configure(sql, opts=options), METADATA))
            == []
        )
        await database.write(lambda sql: sql.exec_driver_sql("UPDATE inventory_schema SET version_num = '99'"))
        with pytest.raises(UnusableDatabaseError, match="format 99"):
            await database.write(SCHEMA.migrate)


async def test_concurrent_writes_on_two_replicas_all_reach_the_topic_in_order(database_url, events):
    async with running_inventory(database_url, events) as one, running_inventory(database_url, events) as other:
        revisions = await asyncio.gather(*(create((one, other)[i % 2], f"s{i}") for i in range(60)))
        assert len(set(revisions)) == 60
        assert len(keys(await published(events, max(revisions)))) == 60


async def follow(events, topic):
    """The first commit holds the whole state, and the rest are differences."""
    assembler = Assembler(topic)
    async with aclosing(events.read(topic)) as batches:
        async for batch in batches:
            assembler.add(batch.records)
            if batch.caught_up and (commit := assembler.take()):
                yield commit


async def test_an_apply_is_one_commit_however_many_records_it_makes(inventory, events):
    commits = follow(events, CLUSTER_CHANGES)
    await anext(commits)
    await inventory.Apply([api.ApplyRequest(streams=[{"name": f"s{p}-{i}"} for i in range(3000)]) for p in range(2)])
    assert len((await anext(commits)).values) == 6000
    await commits.aclose()


async def test_writes_made_while_the_relay_cannot_lead_are_published_after_a_restart(database_url, events):
    async with running_inventory(database_url, events) as inventory:
        await published(events, await create(inventory, "early"))
    async with events.lead(CLUSTER_CHANGES), running_inventory(database_url, events) as inventory:
        revision = await create(inventory, "late")
    async with running_inventory(database_url, events):
        state = await published(events, revision)
    assert (keys(state), state.checkpoint.revision) == (["stream/early", "stream/late"], revision)


async def test_a_lost_topic_is_filled_again(database_url, events, tmp_path):
    async with running_inventory(database_url, events) as inventory:
        await published(events, revision := await create(inventory, "cam"))
    empty = SqliteLog(tmp_path / "empty.db")
    async with running_inventory(database_url, empty, QUICK):
        assert keys(await published(empty, revision + 1)) == ["stream/cam"]
    await empty.close()


async def test_a_restored_database_replaces_the_topic_at_a_higher_revision(events, tmp_path):
    async with running_inventory(tmp_path / "live.db", events) as inventory:
        await published(events, await create(inventory, "kept"))
        with closing(sqlite3.connect(tmp_path / "live.db")) as live:
            live.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
        await published(events, revision := await create(inventory, "forgotten"))
    async with running_inventory(tmp_path / "backup.db", events, QUICK):
        state = await published(events, revision + 1)
    assert keys(state) == ["stream/kept"]
    assert ClusterRecord.FromString(state.values["cluster"]).HasField("restore_time")


async def test_a_streamer_with_a_later_config_reveals_a_restore(inventory, events):
    await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "a"}))
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="stranger", config_revision=500))
    await refusal(
        inventory.ReportStatus(api.ReportStatusRequest(streamer="a", config_revision=500, cluster_id="another")),
        "FAILED_PRECONDITION",
    )
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="a", config_revision=2**53))  # would lock others out
    assert not (await inventory.GetCluster(api.GetClusterRequest())).HasField("restore_time")

    await inventory.ReportStatus(api.ReportStatusRequest(streamer="a", config_revision=500))  # a mere heartbeat by now
    assert ClusterRecord.FromString((await published(events, 501)).values["cluster"]).HasField("restore_time")
    await eventually(lambda: "approve-cleanup --all" in str(inventory.health()))
    await inventory.ApproveCleanup(api.ApproveCleanupRequest(name="-"))
    await eventually(lambda: not inventory.health().problems)


async def test_an_empty_database_does_not_overwrite_another_clusters_topic(events, tmp_path):
    async with running_inventory(tmp_path / "lost.db", events) as inventory:
        await published(events, revision := await create(inventory, "cam"))
    async with running_inventory(tmp_path / "new.db", events) as inventory:
        await eventually(lambda: not inventory.health().ready)
        assert "belongs to cluster" in await refusal(create(inventory, "other"), "FAILED_PRECONDITION")
    assert keys(await published(events, revision)) == ["stream/cam"]


async def test_a_database_that_has_become_read_only_is_an_outage_and_not_a_crash(postgres_url):
    with closing(Database(f"{postgres_url}?options=-c%20default_transaction_read_only%3Don")) as database:  # noqa: SIM117
        with pytest.raises(DatabaseDownError, match="read-only"):
            await database.write(SCHEMA.migrate)
