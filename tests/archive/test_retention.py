import os
import shutil
import time
from datetime import timedelta

import pytest

from headend.agent.archive import Archives, archives, cleanup, deletion, disk, saved_clock, segment_duration
from headend.agent.archive.retention import Instruction, next_hold
from headend.v1.renderer_pb2 import HeldRange, Retention, StreamConfig
from tests.archive.rig import SECOND, age, lay, running, segments, start_of
from tests.support.waiting import eventually

HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True)
def quick_passes(monkeypatch):
    monkeypatch.setattr(archives, "_PAUSE_SECONDS", 0.01)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "disk"


@pytest.fixture
def old(recorded, root):
    """Lays an archive of two hours ago."""
    return lambda path, count=1: lay(segments(recorded / "main")[:count], root / path, later=-2 * HOUR)


def keep(name, max_age=HOUR, **more):
    return StreamConfig(name=name, retention=Retention(max_age=max_age), **more)


def gone(name, *, unaccounted=False, seconds_left=-1):
    retention = Retention(delete_time={"seconds": int(time.time()) + seconds_left}, unaccounted=unaccounted)
    return StreamConfig(name=name, retention=retention)


async def test_nothing_goes_without_an_instruction_that_is_due(root, old):
    files = [*old("unnamed"), *old("no-rule"), *old("zero"), *old("in-grace"), *old("young")]
    async with running(root) as machine:
        await machine.settled()
        machine.configure(
            StreamConfig(name="no-rule"),
            keep("zero", timedelta()),
            gone("in-grace", seconds_left=600),
            keep("young", 3 * HOUR),
        )
        await machine.settled()
        assert machine.archives.names == {"unnamed", "no-rule", "zero", "in-grace", "young"}
    assert all(file.exists() for file in files)


@pytest.mark.parametrize("instruction", [keep, gone])
async def test_deleting_an_archive_keeps_nested_streams_links_and_foreign_files(root, old, tmp_path, instruction):
    own = [*old("a", 2), *old("a/_alt")]
    name = own[0].name
    spared = [*old("a/b"), *old("a/b/_alt"), *old("a/_alt/deeper"), *old("_top"), *old("."), *old("../outside")]
    for foreign in ("notes.txt", f"{name}.bak", f"x{name}", "1000000000-1.mp4"):
        (root / "a" / foreign).write_text("mine")
        spared.append(root / "a" / foreign)
    for link, target in {
        "a/_link": "outside",
        "linked": "outside",
        "a/1000000000-000000.mp4": f"outside/{name}",
    }.items():
        (root / link).symlink_to(tmp_path / target)
        spared.append(root / link)
    async with running(root, instruction("a"), instruction("linked")) as machine:
        await eventually(lambda: machine.archives.names == {"a/b"})
        assert machine.changes
    assert not any(file.exists() for file in own)
    assert all(file.exists() for file in spared)


async def test_a_segment_goes_only_when_all_of_it_is_too_old(recorded, root, monkeypatch):
    first, second, *rest = lay(segments(recorded / "main"), root / "cam", later=-HOUR)
    now, max_age = time.time_ns(), age(second) - SECOND
    monkeypatch.setattr(cleanup.time, "time_ns", lambda: now)
    async with running(root, keep("cam", max_age)) as machine:
        await machine.settled()
    assert not first.exists()
    assert segments(root / "cam") == [second, *rest]


async def test_a_segment_that_is_partly_due_is_read_once_and_goes_as_soon_as_all_of_it_is(recorded, root, monkeypatch):
    first, *rest = lay(segments(recorded / "main"), root / "cam", later=-HOUR)
    now, looks, latest_time = round(start_of(first).timestamp() * 1e6) + 3_600_100_000, [], deletion.latest_time
    monkeypatch.setattr(saved_clock.SavedClock, "now", lambda *_: now)
    monkeypatch.setattr(disk, "_SETTLED_NANOS", -1)
    monkeypatch.setattr(deletion, "latest_time", lambda segment: looks.append(latest_time(segment)) or looks[-1])
    async with running(root, keep("cam")) as machine:
        await machine.settled()
        (end,) = looks
        now += 1
        await machine.settled()
        assert looks == [end]
        now = end + 3_600_000_000
        await machine.settled()
        assert first.exists()
        now += 1
        await machine.settled()
    assert segments(root / "cam") == rest


@pytest.mark.parametrize("instruction", [keep, gone])
async def test_a_segment_that_reaches_into_a_hold_outlives_retention_and_the_stream(root, old, instruction):
    _, held, _ = old("cam", 3)
    stream = instruction("cam")
    stream.holds.append(HeldRange(start_time=start_of(held) + SECOND / 2, end_time=start_of(held) + SECOND * 0.6))
    async with running(root, stream) as machine:
        await machine.settled()
    assert segments(root / "cam") == [held]


async def test_a_clock_that_leaps_ahead_stops_all_deleting_until_it_is_set_right(root, old, monkeypatch, caplog):
    due, young = old("due"), [*old("cam", 2), *old("in-grace")]
    clocks, year = saved_clock._clocks, 365 * 24 * 3600 * 10**6
    monkeypatch.setattr(saved_clock, "_clocks", lambda: (clocks()[0] + year, clocks()[1]))
    caplog.set_level("INFO")
    size = due[0].stat().st_size
    async with running(root, keep("due"), keep("cam", 3 * HOUR), gone("in-grace", seconds_left=600)) as machine:
        await machine.settled()
        assert all(file.exists() for file in due + young)
        assert caplog.text.count("the clock is +31536000 s from the server's") == 1
        monkeypatch.setattr(saved_clock, "_clocks", clocks)
        await eventually(lambda: "due" not in machine.archives.names)
        assert machine.archives.cleanup.deleter.totals == {"retention": (1, size)}
    assert all(file.exists() for file in young)
    assert f"deleted 1 segment of due ({size:,} bytes)" in caplog.text
    assert f"{start_of(due[0]):%H:%M:%S}Z; reason: retention" in caplog.text


async def test_a_full_disk_overwrites_the_lowest_priority_first_and_no_more_than_it_must(root, old, monkeypatch):
    high, low, kept = old("high", 3), old("low", 3), old("kept", 3)
    streams = [keep("kept", 3 * HOUR)]
    for name, priority in (("high", 1), ("low", 0)):
        streams.append(
            StreamConfig(name=name, retention={"max_age": 3 * HOUR, "overwrite": True, "priority": priority})
        )
    streams[-1].holds.add(start_time=start_of(low[0]), end_time=start_of(low[0]) + SECOND / 2)
    usage, size, room = shutil.disk_usage(root), 10**11, 0

    def stored():
        return sum(file.stat().st_size for file in root.rglob("*.mp4"))

    def disk_usage(path):
        free = 2 * 10**9 + room - stored()
        return usage._replace(total=size, used=size - free, free=free)

    room = stored()
    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    async with running(root, *streams) as machine:
        [only_disk] = machine.archives._disks
        for left in ([*high, low[0], low[2]], [*high, low[0]], [*high[1:], low[0]]):
            await machine.settled()
            assert machine.archives.cleanup.can_overwrite(only_disk)
            room = stored() - 1
            await machine.settled()
            assert {*root.rglob("*.mp4")} == {*left, *kept}
        room = 0
        await eventually(lambda: not machine.archives.cleanup.can_overwrite(only_disk))
    assert {*root.rglob("*.mp4")} == {low[0], *kept}
    assert machine.archives.cleanup.deleter.totals["disk_full"].segments == 5


async def test_the_segment_being_written_stays_however_old_its_name(root, old):
    _, newest = old("cam", 2)
    os.utime(newest)
    async with running(root, keep("cam", record=True)) as machine:
        await machine.settled()
    assert segments(root / "cam") == [newest]


async def test_a_config_that_may_be_stale_trims_archives_but_takes_no_whole_one(root, old):
    old("trimmed"), old("whole")
    async with running(root) as machine:
        machine.current = False
        await machine.settled()
        machine.configure(keep("trimmed"), gone("whole"))
        await eventually(lambda: "trimmed" not in machine.archives.names)
        await machine.settled()
        assert machine.archives.names == {"whole"}
        machine.current = True
        await eventually(lambda: not machine.archives.names)
    assert list(root.glob("[!_]*")) == []


@pytest.mark.parametrize(
    ("orphans", "others", "held"),
    [([1, 1], [100], True), ([100], [1, 1], True), ([1], [1], False), ([1], [5, 5], False), ([1], [], True)],
)
def test_orphans_are_held_when_they_are_most_by_count_or_by_bytes(orphans, others, held):
    sizes = {f"o{n}": size for n, size in enumerate(orphans)} | {f"k{n}": size for n, size in enumerate(others)}
    instructions = {name: Instruction(unaccounted=True) for name in sizes if name.startswith("o")}
    result = next_hold(frozenset(), instructions, sizes.keys(), sizes.get, current=True)
    assert result == (instructions.keys() if held else set())


async def test_a_hold_outlasts_new_recordings_silence_and_a_restart_and_ends_on_approval(root, old):
    [evidence] = old("orphan")
    async with running(root, gone("orphan", unaccounted=True)) as machine:
        await eventually(lambda: machine.archives.errors)
        assert "`headend approve-cleanup m1`" in machine.archives.errors["orphan"]
        old("new1", 3), old("new2", 3)
        machine.configure(StreamConfig(name="new1"))
        await machine.settled()
    async with running(root, gone("orphan", unaccounted=True)) as machine:
        await machine.settled()
        assert evidence.exists()
        assert machine.archives.errors.keys() == {"orphan"}
        machine.configure(gone("orphan"))
        await eventually(lambda: machine.archives.names == {"new1", "new2"} and not machine.archives.errors)


@pytest.mark.parametrize(("saved", "kept"), [(None, False), ("{", True), ('{"version": 2, "held": []}', True)])
async def test_a_few_orphans_go_unless_the_saved_hold_cannot_be_understood(root, old, tmp_path, saved, kept):
    [orphan], _, _ = old("orphan"), old("k1"), old("k2")
    if saved:
        (tmp_path / "disk-state").mkdir()
        (tmp_path / "disk-state/cleanup-hold.json").write_text(saved)
    async with running(root, gone("orphan", unaccounted=True)) as machine:
        await machine.settled()
    assert orphan.exists() == kept


@pytest.mark.parametrize("leaves_mount_point", [False, True])
async def test_a_disk_that_is_away_for_a_moment_keeps_its_archives(root, old, tmp_path, leaves_mount_point):
    old("cam")
    async with running(root) as machine:
        root.rename(tmp_path / "away")
        if leaves_mount_point:
            root.mkdir()
        await machine.settled()
        assert (machine.archives.names, machine.archives.hardware.archive_disks) == ({"cam"}, 1)
        assert "cannot read" in machine.archives.errors["cam"]
        (tmp_path / "away").rename(root)
        await eventually(lambda: not machine.archives.errors)
        assert machine.archives.names == {"cam"}


async def test_a_disk_that_stays_away_is_given_up(root, old, tmp_path, monkeypatch):
    old("cam")
    monkeypatch.setattr(disk, "_LOST_AFTER_SECONDS", 0)
    async with running(root, more_disks=[tmp_path / "other"]) as machine:
        assert machine.archives.folder_for("cam") == root
        root.rename(tmp_path / "away")
        await eventually(lambda: not machine.archives.names)
        assert machine.archives.folder_for("cam") == tmp_path / "other"


async def test_an_idle_pass_lists_no_folder_and_a_new_archive_still_shows(root, old, monkeypatch):
    old("site/cam", 3)
    monkeypatch.setattr(disk, "_SETTLED_NANOS", 50_000_000)
    listings = []
    monkeypatch.setattr(disk, "opened", lambda *place, real=disk.opened: listings.append(place) or real(*place))
    async with running(root, keep("site/cam", 3 * HOUR)) as machine:

        async def idle():
            listings.clear()
            await machine.settled()
            return not listings

        await eventually(idle)
        old("site/cam/inner"), old("all/x"), old("all"), old("not a name")
        await machine.settled()
        assert machine.archives.names == {"site/cam", "site/cam/inner", "all/x"}


def test_a_stream_records_where_its_archive_lies_and_new_ones_spread(root, old, tmp_path):
    old("cam")
    disks = Archives([tmp_path / "other", root, root], tmp_path / "state")
    assert (disks.hardware.archive_disks, disks.folder_for("cam")) == (2, root)
    chosen = [disks.folder_for(f"new{n}") for n in range(4)]
    assert chosen.count(root) == 2
    assert [disks.folder_for(f"new{n}") for n in range(4)] == chosen
    assert 0 < disks.dvr_percent < 100


def test_one_archive_folder_inside_another_is_refused(root, tmp_path):
    with pytest.raises(ValueError, match="lies inside"):
        Archives([root, root / "second"], tmp_path / "state")


@pytest.mark.parametrize("retention", [10 * SECOND, 60 * SECOND, HOUR, 168 * HOUR])
def test_a_segment_is_at_most_a_tenth_of_the_retention(retention):
    assert SECOND <= segment_duration(retention) <= retention / 10


async def test_a_machine_that_cannot_hear_of_holds_trims_only_a_disk_that_is_nearly_full(root, old, monkeypatch):
    (expired,), usage, free = old("cam"), shutil.disk_usage(root), 11 * 10**10
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(total=10**12, used=10**12 - free, free=free))
    async with running(root) as machine:
        machine.archives.cleanup.in_touch = lambda: False
        machine.configure(keep("cam"))
        await machine.settled()
        assert expired.exists()
        free = 10**11
        await eventually(lambda: not expired.exists())
