"""A database URL with several hosts."""

import pytest

from headend.sql.database import Database
from headend.sql.engine import create_engine
from headend.sql.errors import DatabaseDownError, UnusableDatabaseError
from tests.sql.statements import answers, run
from tests.support.ports import free_port
from tests.support.postgres import local_postgres
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("url", "hosts", "ports"),
    [
        ("postgresql://me:a,b%40@one:1,two:2/name?sslmode=require", "one,two", "1,2"),
        ("postgres://me:a,b%40@one,two:2/name?sslmode=require", "one,two", "5432,2"),
        ("postgresql://me:a,b%40@[::1]:1,[::2],three:3/name?sslmode=require", "::1,::2,three", "1,5432,3"),
        ("postgresql://me:a,b%40@/name?host=one,two&port=1,2&sslmode=require", "one,two", "1,2"),
    ],
)
def test_hosts_are_read_as_libpq_reads_them(url, hosts, ports):
    engine = create_engine(url)
    _, options = engine.dialect.create_connect_args(engine.url)
    found = [options[key] for key in ("host", "port", "user", "password", "dbname", "sslmode")]
    assert found == [hosts, ports, "me", "a,b@", "name", "require"]


@pytest.mark.parametrize(
    "rest", ["one:x,two/n", "one,/n", "one:70000,two/n", "MARKER@one:1,two:2/n", "/n?host=a,b&port=x"]
)
def test_a_bad_list_of_hosts_is_refused_without_showing_the_password(rest):
    with pytest.raises(UnusableDatabaseError) as refusal:
        create_engine(f"postgresql://me:MARKER@{rest}")
    assert "MARKER" not in str(refusal.value)


async def test_a_host_that_is_down_is_passed_over(postgres_url):
    database = Database(postgres_url.replace("@", f"@127.0.0.1:{free_port()},"))
    assert await database.write(run("SELECT 7")) == 7
    database.close()


@pytest.mark.long
@pytest.mark.parametrize("standby_first", [True, False])
async def test_writes_follow_the_primary_across_a_promotion_and_stay_when_the_former_one_returns(standby_first):
    with local_postgres() as first:
        first.start()
        with local_postgres(replica_of=first) as second:
            second.start()
            ports = [second.port, first.port] if standby_first else [first.port, second.port]
            database = Database(f"postgresql://headend@127.0.0.1:{ports[0]},127.0.0.1:{ports[1]}/postgres")
            standby = Database(f"postgresql://headend@127.0.0.1:{second.port}/postgres")
            await database.write(run("CREATE TABLE kept AS SELECT 7 AS number"))
            await eventually(lambda: standby.read(run("SELECT to_regclass('kept')")))

            first.stop()
            for _ in range(2):
                with pytest.raises(DatabaseDownError) as outage:
                    await database.read(run("SELECT 1"))
            assert "read-only" in str(outage.value)
            assert "refused" in str(outage.value)
            second.promote()
            assert await database.write(run("UPDATE kept SET number = 8 RETURNING *")) == 8

            first.start()
            database._engine.dispose()
            assert await database.write(run("SELECT inet_server_port()")) == second.port
            database.close(), standby.close()


@pytest.mark.long
async def test_writes_leave_a_frozen_primary_for_the_promoted_standby():
    with local_postgres() as first:
        first.start()
        with local_postgres(replica_of=first) as second:
            second.start()
            database = Database(f"postgresql://headend@127.0.0.1:{first.port},127.0.0.1:{second.port}/postgres")
            assert await database.write(run("SELECT inet_server_port()")) == first.port
            with first.frozen():
                second.promote()
                with pytest.raises(DatabaseDownError):
                    await database.write(run("SELECT 1"))
                await eventually(lambda: answers(database))
                assert await database.write(run("SELECT inet_server_port()")) == second.port
            database.close()
