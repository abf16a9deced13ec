"""Encodes that are interrupted. ffmpeg is paused in the middle, so that no test is a race with it."""

import signal
from contextlib import suppress

import psutil
import pytest

from tests.media.footage import H264, encoding, ffmpeg, file_of, probe
from tests.support.operations import outcome, submit, succeed
from tests.support.processes import Server
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

FRAMES = 500


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    file = tmp_path_factory.mktemp("master") / "match.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=640x360:r=25", "-frames:v", FRAMES, *H264, file)
    return file.read_bytes()


async def paused_encode(server, master, container):
    file_of(server, uri := "store://local/masters/match.mp4").parent.mkdir(parents=True, exist_ok=True)
    file_of(server, uri).write_bytes(master)
    request = await submit(server, "encode.create", **encoding("H264SingleBitrateSD", container, uri))

    def writing():
        for child in psutil.Process(server.popen.pid).children():
            with suppress(psutil.Error):
                if child.name() == "ffmpeg" and any("output" in file.path for file in child.open_files()):
                    child.suspend()
                    return child
        return None

    return request, await eventually(writing, 90)


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


async def assert_one_success_and_a_whole_file(server, request, container):
    done = await outcome(server, request)
    steps = [kind for kind in done.types if kind != "encode.processing"]
    assert steps == ["acknowledge", "encode.dispatched", "encode.scheduled", "encode.success"]
    percents = [event["percentComplete"] for event in done.events if "percentComplete" in event]
    assert percents
    assert percents == sorted(set(percents))
    (file,) = file_of(server, f"store://local/{container}").iterdir()
    assert file == file_of(server, done.data["outputs"][0]["blobUri"])
    assert len(ffmpeg("-i", file, "-s", "2x2", "-pix_fmt", "gray", "-f", "rawvideo", "-")) == 4 * FRAMES
    assert float(probe(file, "format=duration")["format"]["duration"]) == FRAMES / 25


async def test_other_requests_are_answered_during_an_encode_and_a_cancel_leaves_nothing(server, master):
    request, encoder = await paused_encode(server, master, "canceled")
    assert {psutil.Process(thread.id).nice() for thread in encoder.threads()} == {19}
    await succeed(server, "blob.container.create", storageAccountName="local", containerName="meanwhile")
    await succeed(server, "blob.analysis.create", blobUri="store://local/masters/match.mp4")

    await succeed(server, "operation.cancel", id=request)
    assert gone(encoder)
    assert (await outcome(server, request)).types[-1] == "encode.canceled"
    assert not file_of(server, "store://local/canceled").exists()
    assert not list(server.data.glob("scratch/*/*"))


async def test_an_encode_whose_ffmpeg_is_killed_is_run_again(server, master):
    request, encoder = await paused_encode(server, master, "again")
    encoder.kill()
    await assert_one_success_and_a_whole_file(server, request, "again")


@pytest.mark.parametrize(("number", "status", "lease"), [(signal.SIGKILL, -9, "3s"), (signal.SIGTERM, 0, "30s")])
async def test_another_worker_finishes_the_encode_of_one_that_is_stopped(tmp_path, master, number, status, lease):
    flags = ["serve", "operations", "--finish-within", "1s"]
    async with Server(tmp_path, *flags, "--lease", lease) as first:
        request, encoder = await paused_encode(await first.ready(), master, "out")
        async with Server(tmp_path, *flags) as second:
            await second.ready()
            assert not gone(encoder)
            assert not file_of(first, "store://local/out").exists()
            assert await first.stop(number) == status
            await eventually(lambda: gone(encoder))
            await assert_one_success_and_a_whole_file(second, request, "out")
