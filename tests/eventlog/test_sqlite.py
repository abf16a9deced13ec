import asyncio
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from headend.eventlog.log import DeposedError, LogError, Record
from headend.eventlog.sqlite import SqliteLog
from headend.eventlog.sqlite_file import MANY_RECORDS, LogFile
from tests.eventlog.owner import TOPIC, read_until, replay, write

A, B = Record("a", b"1"), Record("b", b"2")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def place(path):
    return "sqlite", path


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


async def test_the_file_keeps_one_row_for_a_key_and_is_private(log, path):
    await write(log, *([Record("a", b"%d" % number)] for number in range(20)))
    assert execute(path, "SELECT key, value FROM records") == [("a", b"19")]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_a_reader_that_missed_a_purged_tombstone_is_told_so(log, path):
    forgetful = SqliteLog(path, keep_tombstones=0)
    await write(forgetful, [A])
    reader = log.read(TOPIC)
    await read_until(reader, A)
    await write(forgetful, [Record("a", None)], [B])
    await forgetful.close()
    with pytest.raises(LogError, match="missed deletions"):
        await anext(reader)
    assert await replay(log) == [B]


async def test_readers_that_start_together_share_a_replay_and_miss_no_append_before_their_start(log, monkeypatch):
    await write(log, [A])
    after, positions, has_read, go_on = LogFile.after, [], threading.Event(), threading.Event()

    def slow(file, topic, position):
        span = after(file, topic, position)
        positions.append(position)
        has_read.set()
        go_on.wait(30)
        return span

    monkeypatch.setattr(LogFile, "after", slow)
    early, leaving = asyncio.create_task(replay(log)), asyncio.create_task(replay(log))
    await asyncio.to_thread(has_read.wait, 30)
    await write(log, [B])
    late = asyncio.create_task(replay(log))
    await asyncio.sleep(0)
    leaving.cancel()
    go_on.set()
    assert (await early, await late) == ([A], [A, B])
    assert positions.count(0) == 1


async def test_a_large_append_reaches_the_file_before_the_next_and_leaves_no_setting_changed(log, path):
    def settings(file):
        return [file._db.execute(f"PRAGMA {name}").fetchall() for name in ("cache_size", "wal_autocheckpoint")]

    usual = await log._writing.run(settings)
    await write(log, [Record(str(number), b"") for number in range(MANY_RECORDS)])
    assert await log._writing.run(settings) == usual
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as without_its_log:
        assert without_its_log.execute("SELECT count(*) FROM records").fetchall() == [(MANY_RECORDS,)]


async def test_a_killed_writer_loses_nothing_and_gives_way(log, rival):
    standby = asyncio.create_task(write(log, [B]))
    rival.stdin.write("a\n")
    assert await asyncio.to_thread(rival.stdout.readline) == "stored\n"
    assert not standby.done()
    rival.kill()
    await standby
    assert await replay(log) == [Record("a", b"rival"), B]


async def test_a_writer_whose_lock_file_was_removed_is_fenced_by_the_next(log, new_log, tmp_path):
    async with log.lead(TOPIC) as writer:
        shutil.rmtree(tmp_path / "log.db-locks")
        await write(new_log(), [B])
        with pytest.raises(DeposedError):
            await writer.append([A])
        await writer.deposed()
    assert await replay(log) == [B]


async def test_an_append_that_fails_half_way_stores_nothing(log, path):
    execute(path, "CREATE TRIGGER t BEFORE INSERT ON records WHEN new.key = 'b' BEGIN SELECT raise(FAIL, 'full'); END")
    with pytest.raises(LogError, match="full"):
        await write(log, [A, B])
    assert await replay(log) == []


async def test_a_newer_format_is_refused(log, path):
    execute(path, "PRAGMA user_version = 2")
    with pytest.raises(LogError, match=r"format 2 .* upgrade Headend"):
        SqliteLog(path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("a letter " * 100), "not a database"),
        (lambda path: execute(path, "CREATE TABLE streams (name)"), "not a Headend event log"),
    ],
)
def test_some_other_file_is_refused_and_left_alone(path, make, message):
    make(path)
    before = path.read_bytes()
    with pytest.raises(LogError, match=message):
        SqliteLog(path)
    assert path.read_bytes() == before


def test_it_loads_no_kafka_client():
    program = "import sys, headend.eventlog.sqlite; print('aiokafka' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
