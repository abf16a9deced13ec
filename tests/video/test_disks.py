"""A real agent whose small disks are unmounted, filled and swapped while it records."""

import asyncio
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from headend.v1 import streamer_pb2 as pb
from tests.support.processes import HEADEND, running_up
from tests.support.programs import needs_a_process, spawn
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames
from tests.support.waiting import eventually


class AgentWithMounts(Agent):
    """Runs in a mount namespace of its own, with two disks of 4 MB."""

    def __init__(self, folder, name, server):
        self.disks = [folder / "one", folder / "two"]
        for disk in self.disks:
            disk.mkdir()
        super().__init__(folder, name, server, "--archive", self.disks[0], "--archive", self.disks[1], archive=False)

    def start(self):
        script = 'for _ in 1 2; do mount -t tmpfs -o size=4m none "$1" || exit; shift; done; exec "$@"'
        with self.log.open("ab") as log:
            command = ["unshare", "-rm", "sh", "-c", script, "-", *self.disks, HEADEND, *self.arguments]
            self.popen = spawn(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def inside(self, *command):
        enter = ["nsenter", "--target", str(self.popen.pid), "--user", "--mount", "--preserve-credentials"]
        subprocess.run([*enter, *command], check=True)

    def sees(self, path):
        return Path(f"/proc/{self.popen.pid}/root{path}")

    async def faults_are(self, *faults):
        async def reported():
            hardware = (await self.reported()).hardware
            return tuple(problem.fault for problem in hardware.disk_problems) == faults and hardware

        return await eventually(reported, 60)


async def records_in(folder):
    async def decodes():
        files = sorted(folder.rglob("*.mp4"))
        return len(files) > 1 and await decoded_frames(files[-2]) == 5

    await eventually(decodes, 60)


def printed(server, *command):
    return subprocess.run([HEADEND, *command, "--server", server.address], capture_output=True, text=True).stdout


@pytest.fixture
def _may_mount(tmp_path):
    needs_a_process()
    trial = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path]
    if not (shutil.which("unshare") and shutil.which("nsenter")) or subprocess.run(trial).returncode:
        pytest.skip("it needs util-linux, and the right to mount a tmpfs in a user namespace")


@pytest.mark.usefixtures("_may_mount")
@pytest.mark.long
async def test_a_recording_goes_to_the_other_disk_and_then_to_another_machine(tmp_path):
    async with running_up(tmp_path) as server, Camera(tmp_path) as camera, AgentWithMounts(tmp_path, "a", server) as a:
        stream = {"name": "cam", "sources": [camera.rtsp], "dvr": {"retention": "59s"}}  # segments of a second
        await declare(server, streamers=[{"name": "a", "private_url": a.rtsp("").rstrip("/")}], streams=[stream])
        await a.live("cam")
        first, second = sorted(a.disks, key=lambda disk: not a.sees(disk / "cam").exists())
        await records_in(a.sees(first))

        # The agent is paused, so that MediaMTX meets the empty mount point before anything can be done about it.
        a.popen.send_signal(signal.SIGSTOP)
        try:
            a.inside("umount", "--lazy", first)
            [mediamtx] = a.children("mediamtx")
            await eventually(lambda: not any(file.endswith(".mp4") for file in open_files(mediamtx.pid)))
        finally:
            a.popen.send_signal(signal.SIGCONT)
        hardware = await a.faults_are(pb.DISK_FAULT_MISSING)
        assert (hardware.archive_failing, hardware.disk_problems[0].streams) == (False, ["cam"])
        await records_in(a.sees(second))

        with suppress(OSError):
            a.sees(second / "ballast").write_bytes(bytes(5 * 2**20))
        faults = [pb.DISK_FAULT_MISSING if disk == first else pb.DISK_FAULT_FULL for disk in a.disks]
        assert (await a.faults_are(*faults)).archive_failing
        assert (await a.failing("cam", "is full")).not_recording
        await has_frames(a.rtsp("cam"))
        said = await asyncio.to_thread(printed, server, "status")
        assert f"the disk {first} of a is missing: it is not mounted; it held cam, from 2" in said
        assert "0 off the air" in said
        assert "archive_failing" in said

        async with Agent(tmp_path, "b", server) as b:
            await declare(server, streamers=[{"name": "b"}])
            await b.live("cam")
            await records_in(b.archive)
            assert "cannot_write" in await asyncio.to_thread(printed, server, "history", "cam", "--json")
            await eventually(lambda: all(file.stat().st_size for file in a.sees(second).rglob("*.mp4")), 60)
            assert not list(a.sees(first).iterdir())

            a.inside("mount", "-t", "tmpfs", "-o", "size=4m", "none", first)
            await a.faults_are(*(pb.DISK_FAULT_REPLACED if disk == first else pb.DISK_FAULT_FULL for disk in a.disks))
            await asyncio.to_thread(a.inside, HEADEND, "accept-disk", first)
            assert not (await a.faults_are(pb.DISK_FAULT_FULL)).archive_failing
            await b.live("cam")


def open_files(pid):
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            yield str(descriptor.readlink())
