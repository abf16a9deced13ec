"""A server that is silent, and one that is merely at work."""

import asyncio
import os
import signal
import threading
import time
from contextlib import closing

import psycopg
import pytest

from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from tests.sql.statements import answers, run
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def short_silence(monkeypatch):
    monkeypatch.setattr("headend.sql.watchdog.MAX_SILENCE_SECONDS", 2)
    monkeypatch.setattr("headend.sql.watchdog._PROBE_AFTER_SECONDS", 0.25)


async def test_a_frozen_server_fails_all_calls_and_the_queued_writes_never_happen(freezable_postgres):
    with closing(Database(freezable_postgres.new_database())) as database:
        await database.write(run("CREATE TABLE kept (number int)"))
        with freezable_postgres.frozen():
            calls = [database.write(run("INSERT INTO kept VALUES (1)")) for _ in range(20)]
            calls += [database.read(run("SELECT 1")) for _ in range(20)]
            outcomes = await asyncio.gather(*calls, return_exceptions=True)
            assert {(type(each), str(each)) for each in outcomes} == {
                (DatabaseDownError, "the database does not answer: it was silent for 2 s")
            }
            assert not await answers(database)
        await eventually(lambda: answers(database))
        assert await database.read(run("SELECT count(*) FROM kept")) == 0


async def test_a_queued_write_that_starts_before_its_caller_is_told_of_the_outage_never_happens(postgres_url):
    with closing(Database(postgres_url)) as database:
        await database.write(run("CREATE TABLE kept (number int)"))
        holding, release, drained = threading.Event(), threading.Event(), threading.Event()
        first = asyncio.create_task(database.write(lambda _: holding.set() or release.wait(30)))
        queued = asyncio.create_task(database.write(run("INSERT INTO kept VALUES (1)")))
        await eventually(holding.is_set)

        # The event loop stands still from here, so it cancels nothing. The server is well, and takes a new connection.
        database._writer.submit(drained.set)
        database._watchdog._give_up()
        release.set()
        assert drained.wait(30)

        outcomes = await asyncio.gather(first, queued, return_exceptions=True)
        assert [type(each) for each in outcomes] == [DatabaseDownError] * 2
        await eventually(lambda: answers(database))
        assert await database.read(run("SELECT count(*) FROM kept")) == 0


@pytest.mark.long
@pytest.mark.parametrize("where", ["server", "client"])
async def test_a_long_write_is_not_cut_off_and_neither_is_one_that_waits_for_its_lock(postgres_url, where):
    with closing(Database(postgres_url)) as one, closing(Database(postgres_url)) as other:
        await one.write(run("CREATE TABLE turn AS SELECT 0 AS number"))
        count, locked = run("UPDATE turn SET number = number + 1 RETURNING number"), []

        def slow(sql):
            locked.append(count(sql))
            run("SELECT pg_sleep(6)")(sql) if where == "server" else time.sleep(6)

        writing = asyncio.create_task(one.write(slow))
        await eventually(lambda: locked)
        assert sorted(await asyncio.gather(one.write(count), other.write(count))) == [2, 3]
        await writing


@pytest.mark.long
async def test_one_frozen_connection_is_replaced(freezable_postgres):
    with closing(Database(freezable_postgres.new_database())) as database:
        backend = await database.write(run("SELECT pg_backend_pid()"))
        os.kill(backend, signal.SIGSTOP)
        try:
            assert not await answers(database)
            await eventually(lambda: answers(database))
        finally:
            os.kill(backend, signal.SIGCONT)


@pytest.mark.long
async def test_commits_that_wait_for_a_lost_synchronous_standby_are_an_outage(freezable_postgres):
    url = freezable_postgres.new_database()
    with closing(Database(url)) as database, psycopg.connect(url, autocommit=True) as admin:

        def wait_for(standby):
            admin.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{standby}'")
            admin.execute("SELECT pg_reload_conf()")

        async def says_why():
            try:
                await database.write(run("UPDATE turn SET number = 1"))
            except DatabaseDownError as error:
                return "waiting for a synchronous standby" in str(error)

        await database.write(run("CREATE TABLE turn AS SELECT 0 AS number"))
        wait_for("gone")
        await eventually(says_why)
        wait_for("")
        await eventually(lambda: answers(database))
