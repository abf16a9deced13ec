import sqlite3
from contextlib import closing

from headend.sql.database import Database
from tests.sql.statements import run

MANY = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 6000) INSERT INTO kept SELECT i FROM n"


async def test_a_large_write_reaches_the_file_before_the_next_and_checkpoints_go_on(tmp_path):
    with closing(Database(path := tmp_path / "data.db")) as database:
        await database.write(run("CREATE TABLE kept (number int)"))
        await database.write(run(MANY))
        assert await database.write(run("PRAGMA wal_autocheckpoint")) == 1000
        with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as without_its_log:
            assert without_its_log.execute("SELECT count(*) FROM kept").fetchall() == [(6000,)]
