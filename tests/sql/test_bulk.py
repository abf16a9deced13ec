"""Many rows in few statements."""

import time
from contextlib import closing

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, select
from sqlalchemy.exc import IntegrityError

from headend.sql import bulk
from headend.sql.database import Database
from tests.sql.statements import run

TABLE = Table("numbers", MetaData(), Column("number", Integer, primary_key=True))


async def test_an_insert_that_fails_half_way_stores_nothing_and_gives_back_its_cache(tmp_path):
    caches = []

    def insert(sql):
        caches.append(run("PRAGMA cache_size")(sql))
        try:
            with bulk.many_rows(sql, 100_000):
                caches.append(run("PRAGMA cache_size")(sql))
                bulk.insert_columns(sql, TABLE, {"number": [1, 2, 1]})
        finally:
            caches.append(run("PRAGMA cache_size")(sql))

    with closing(Database(tmp_path / "numbers.db")) as database:
        await database.write(TABLE.create)
        with pytest.raises(IntegrityError):
            await database.write(insert)
        assert await database.read(lambda sql: sql.execute(select(TABLE)).all()) == []
    assert abs(caches[1]) > abs(caches[0]) == abs(caches[2])


@pytest.mark.long
async def test_postgresql_does_not_end_a_transaction_that_is_kept_alive(postgres_url, monkeypatch):
    monkeypatch.setattr(bulk, "_ITEMS_BETWEEN_STATEMENTS", 2)

    def work(sql):
        sql.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2s'")
        for _ in bulk.keeping_alive(sql, range(30)):
            time.sleep(0.1)
        return run("SELECT 7")(sql)

    with closing(Database(postgres_url)) as database:
        assert await database.write(work) == 7
