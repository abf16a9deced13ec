"""Behind PgBouncer."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from headend.sql.database import Database
from headend.sql.errors import UnusableDatabaseError
from headend.v1 import inventory_pb2 as api
from tests.faults.rig import create, delivered, working_fleet
from tests.sql.statements import answers, run
from tests.support.fleet import embedded
from tests.support.operations import succeed
from tests.support.pgbouncer import running_pgbouncer
from tests.support.waiting import eventually


async def test_in_transaction_mode_statements_repeat_and_time_limits_hold_and_are_left_to_nobody_else(postgres_url):
    with running_pgbouncer(postgres_url) as url, closing(Database(url)) as one, closing(Database(url)) as other:
        calls = [call for _ in range(20) for each in (one, other) for call in (each.read, each.write)]
        limits = await asyncio.gather(*(call(run("SELECT current_setting('lock_timeout')")) for call in calls))
        assert set(limits) == {"1min"}
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as stranger:
            assert {stranger.execute("SHOW lock_timeout").fetchone() for _ in range(8)} == {("0",)}


async def test_statements_are_still_prepared_without_a_pooler(postgres_url):
    with closing(Database(postgres_url)) as database:
        counts = [await database.write(run("SELECT count(*) FROM pg_prepared_statements")) for _ in range(8)]
    assert counts[-1] > 0


async def test_statement_mode_is_refused_by_name(postgres_url):
    with (
        running_pgbouncer(postgres_url, "statement") as url,
        closing(Database(url)) as database,
        pytest.raises(UnusableDatabaseError, match="PgBouncer in statement mode"),
    ):
        await database.write(run("SELECT 1"))


@pytest.mark.long
async def test_a_long_statement_is_waited_for_and_a_frozen_server_is_not(freezable_postgres):
    with running_pgbouncer(freezable_postgres.new_database()) as url, closing(Database(url)) as database:
        assert await database.write(run("SELECT 7 FROM pg_sleep(7)")) == 7
        with freezable_postgres.frozen():
            assert not await answers(database)
        await eventually(lambda: answers(database))


@pytest.mark.long
async def test_a_whole_server_migrates_places_and_runs_operations(tmp_path, postgres_url):
    with running_pgbouncer(postgres_url) as url:
        async with embedded(tmp_path, "--database", url) as plane, working_fleet(plane) as fleet:
            await asyncio.gather(*(create(plane.inventory, f"more-{number}") for number in range(10)))
            await delivered(plane, fleet, "last")
            assert (await plane.inventory.inventory.ListStreams(api.ListStreamsRequest())).total_size > 10
            for number in range(8):
                await succeed(
                    plane.inventory, "blob.container.create", containerName=f"made-{number}", storageAccountName="local"
                )
            assert "does not answer" not in plane.inventory.output()
