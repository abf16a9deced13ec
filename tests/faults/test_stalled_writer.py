"""An inventory may be paused at any moment of a transaction, with the lock that all the others need."""

import asyncio
import threading

import psycopg
import pytest

from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError

_LOCK = "SELECT * FROM turn FOR UPDATE"


async def test_a_writer_that_stalls_halfway_through_a_batch_of_statements_loses_its_lock(postgres_url, monkeypatch):
    """PostgreSQL's own time-out misses it, as the session is not idle."""
    monkeypatch.setattr("headend.sql.activity._IDLE_TRANSACTION_SECONDS", 1)
    paused, other = Database(postgres_url), Database(postgres_url)
    await paused.write(lambda sql: sql.exec_driver_sql("CREATE TABLE turn AS SELECT 0 AS number").close())
    loop, stalled, woken = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def stall(sql):
        sql.exec_driver_sql(_LOCK).all()
        connection = sql.connection.driver_connection

        def rows():
            yield (1,)
            connection.pgconn.flush()
            loop.call_soon_threadsafe(stalled.set)
            woken.wait(30)
            yield (2,)

        with pytest.raises(psycopg.OperationalError):
            connection.cursor().executemany("UPDATE turn SET number = %s", rows())
        sql.exec_driver_sql(_LOCK)

    stalling = asyncio.create_task(paused.write(stall))
    await stalled.wait()
    try:
        assert await asyncio.wait_for(other.write(lambda sql: sql.exec_driver_sql(_LOCK).scalar_one()), 20) == 0
    finally:
        woken.set()
    with pytest.raises(DatabaseDownError):
        await stalling
    paused.close(), other.close()
