"""Disks that are missing, replaced, full or failing, as the archives see them."""

import errno
import os
import shutil
from collections import namedtuple
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from headend.agent.archive import Archives, archives, disk_faults, disk_monitor
from headend.agent.archive.disk_faults import FULL, FaultBackoff, is_full
from headend.agent.archive.disk_set import DiskSet
from headend.cli.main import app
from headend.model import bounds
from headend.v1 import streamer_pb2 as pb
from headend.v1.renderer_pb2 import StreamConfig
from tests.archive.rig import running
from tests.support.waiting import eventually

START, END = 1_700_000_000, 1_700_003_600
Usage = namedtuple("Usage", "total used free")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(archives, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(disk_monitor, "_PROBE_SECONDS", 0)
    monkeypatch.setattr(disk_faults, "FIRST_PAUSE_SECONDS", 0.01)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "disk"


def segment(folder, start=START, content=b"video"):
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / f"{start}-000000.mp4").write_bytes(content)
    os.utime(file, (END, END))
    return file


def started(root):
    return Archives([root], root.with_name("disk-state"))


def faults(machine):
    return [problem.fault for problem in machine.hardware.disk_problems]


def test_a_new_folder_is_created_and_an_unmarked_archive_is_taken_as_it_is(root, tmp_path):
    segment(root / "cam")
    for _ in range(2):
        machine = Archives([root, tmp_path / "new/folder"], tmp_path / "state")
        usage = shutil.disk_usage(tmp_path)  # of both disks, which share a file system
        assert machine.hardware.archive_gb == pytest.approx((usage.used + usage.free) / 1e9, rel=0.02)
        healthy = pb.Hardware(archive_disks=2, archive_gb=machine.hardware.archive_gb)
        assert (machine.hardware, machine.names) == (healthy, {"cam"})
        assert machine.recording_path("cam").resolve() == root


@pytest.mark.parametrize("place", ["nothing", "an empty folder", "another agent's disk"])
def test_a_disk_that_is_not_there_at_a_start_is_reported_with_what_it_held_and_is_not_written(root, tmp_path, place):
    segment(root / "shop/cam"), segment(root / "yard", START + 60)
    started(root)
    root.rename(tmp_path / "away")
    if place == "an empty folder":
        root.mkdir()
    elif place != "nothing":
        segment(root / "theirs")
        Archives([root], tmp_path / "their-state")
    before = root.exists(), sorted(root.rglob("*"))

    for _ in range(2):
        machine = started(root)
        [problem] = machine.hardware.disk_problems
        assert problem.fault == (pb.DISK_FAULT_MISSING if place == "nothing" else pb.DISK_FAULT_REPLACED)
        assert (problem.path, problem.streams, problem.stream_count) == (str(root), ["shop/cam", "yard"], 2)
        assert (problem.start_time.seconds, problem.end_time.seconds) == (START, END)
        assert (machine.hardware.archive_failing, machine.hardware.archive_disks, machine.names) == (True, 1, set())
        with pytest.raises(LookupError, match=str(root)):
            machine.recording_path("yard")
    assert (root.exists(), sorted(root.rglob("*"))) == before

    shutil.rmtree(root, ignore_errors=True)
    (tmp_path / "away").rename(root)
    assert (faults(started(root)), started(root).names) == ([], {"shop/cam", "yard"})


async def test_an_emptied_disk_is_written_again_only_once_it_is_accepted(root):
    segment(root / "cam")
    async with running(root) as machine:
        old_path = machine.archives.recording_path("cam")
        for entry in sorted(root.glob("[!.]*")):
            shutil.rmtree(entry)
        with pytest.raises(OSError):  # noqa: PT011
            (old_path / "cam").mkdir(parents=True)
        await eventually(lambda: faults(machine.archives) == [pb.DISK_FAULT_REPLACED])
        assert not list(root.iterdir())

        assert CliRunner().invoke(app, ["accept-disk", str(root / "mistyped")]).exit_code == 2
        assert CliRunner().invoke(app, ["accept-disk", str(root)]).exit_code == 0
        await eventually(lambda: not faults(machine.archives))
        assert (machine.archives.names, machine.archives.recording_path("cam").resolve()) == (set(), root)
    assert not faults(started(root))


def test_with_a_damaged_memory_only_a_marked_disk_is_written(root, tmp_path):
    started(root)
    (tmp_path / "disk-state/disks.json").write_text("{")
    machine = Archives([root, tmp_path / "unmounted"], tmp_path / "disk-state")
    assert (faults(machine), machine.folder_for("cam")) == ([pb.DISK_FAULT_MISSING], root)
    assert not (tmp_path / "unmounted").exists()


@pytest.mark.parametrize(
    ("number", "fault"),
    [(errno.EROFS, pb.DISK_FAULT_READ_ONLY), (errno.EIO, pb.DISK_FAULT_FAILED), (errno.EDQUOT, pb.DISK_FAULT_FULL)],
)
async def test_a_stream_leaves_a_disk_that_cannot_be_written_and_does_not_return(root, monkeypatch, number, fault):
    def write(file, content):
        if file.is_relative_to(root):
            raise OSError(number, os.strerror(number))

    segment(root / "cam")
    other = root.with_name("other")
    async with running(root, more_disks=[other]) as machine:
        assert machine.archives.folder_for("cam") == root
        with monkeypatch.context() as patch:
            patch.setattr(type(root), "write_bytes", write)
            await eventually(lambda: faults(machine.archives) == [fault])
            assert (machine.archives.folder_for("cam"), machine.archives.hardware.archive_failing) == (other, False)
            assert machine.archives.names == {"cam"}
        await eventually(lambda: not faults(machine.archives))
        assert machine.archives.folder_for("cam") == other


async def test_a_full_disk_loses_its_empty_files_and_fails_unless_it_can_be_overwritten(root, monkeypatch):
    kept = [segment(root / "cam", START + n) for n in (0, 2)]
    for n in (1, 3, 4, 5, 6):
        segment(root / "cam", START + n, b"")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Usage(10**12, 10**12, 0))
    async with running(root, StreamConfig(name="cam", record=True)) as machine:
        await eventually(lambda: sorted((root / "cam").iterdir()) == kept)
        assert (faults(machine.archives), machine.archives.hardware.archive_failing) == ([pb.DISK_FAULT_FULL], True)
        monkeypatch.setattr(machine.archives.cleanup, "can_overwrite", lambda _: True)
        await eventually(lambda: not machine.archives.hardware.archive_failing)


def test_the_report_of_many_lost_disks_with_long_names_stays_within_its_limit(tmp_path):
    roots = [tmp_path / f"disk{n}" for n in range(3)]
    for root in roots:
        for n in range(20):
            segment(root / f"{n:0200}")
    Archives(roots, tmp_path / "state")
    for root in roots:
        shutil.rmtree(root)
    hardware = Archives(roots, tmp_path / "state").hardware
    assert hardware.ByteSize() <= bounds.MAX_REPORTED_HARDWARE_BYTES
    assert [(problem.stream_count, bool(problem.streams)) for problem in hardware.disk_problems] == [(20, True)] * 3


def test_a_full_disk_stays_full_until_it_has_room_to_last():
    def full(free, was_full):
        return is_full(10**12 - free, free, was_full=was_full)

    assert (full(249 * 10**6, False), full(251 * 10**6, False)) == (True, False)
    assert (full(4 * 10**9, True), full(6 * 10**9, True)) == (True, False)


def test_a_disk_that_fails_whenever_it_is_used_is_tried_ever_more_rarely(monkeypatch):
    monkeypatch.setattr(disk_faults, "FIRST_PAUSE_SECONDS", 5)
    backoff, uses = FaultBackoff(), []
    for now in range(2000):
        if backoff.step(FULL if uses[-1:] == [now - 1] else None, now) is None:
            uses.append(now)
    assert uses == [0, 6, 27, 108, 429, 1030, 1631]


def test_the_size_that_is_reported_follows_a_disk_that_grows_and_not_one_that_drifts(root, tmp_path, monkeypatch):
    disks, reported = DiskSet([root], tmp_path / "state"), []
    for gigabytes in (1_000, 1_004, 996, 2_000):
        usage = SimpleNamespace(used=10**9, free=(gigabytes - 1) * 10**9)
        monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=usage: usage)
        disks.check(lambda _: False)
        reported.append(disks.hardware().archive_gb)
    root.rename(tmp_path / "gone")
    disks.check(lambda _: False)
    assert [*reported, disks.hardware().archive_gb] == [1_000, 1_000, 1_000, 2_000, 0]
