"""Encodes that are interrupted. ffmpeg is paused in the middle, so that no test is a race with it."""

import signal
from contextlib import suppress

import psutil
import psycopg
import pytest

from headend.operations.storage.tables import OPERATION
from tests.faults.rig import health_says
from tests.operations.media.footage import H264, encoding, ffmpeg, file_of, probe
from tests.support.operations import outcome, submit, succeed
from tests.support.processes import Server
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="session")

FRAMES = 300


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    file = tmp_path_factory.mktemp("master") / "match.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=640x360:r=25", "-frames:v", FRAMES, *H264, file)
    return file.read_bytes()


async def paused_encode(server, master, container):
    file_of(server, uri := "store://local/masters/match.mp4").parent.mkdir(parents=True, exist_ok=True)
    file_of(server, uri).write_bytes(master)
    request = await submit(server, "encode.create", **encoding("H264SingleBitrateSD", container, uri))
    return request, await paused_ffmpeg(server)


async def paused_ffmpeg(server):
    def writing():
        for child in psutil.Process(server.popen.pid).children():
            with suppress(psutil.Error):
                if child.name() == "ffmpeg" and any("output" in file.path for file in child.open_files()):
                    child.suspend()
                    return child
        return None

    return await eventually(writing, 90)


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


async def test_an_encode_outlives_its_ffmpeg_a_worker_that_is_killed_and_one_that_is_sent_sigterm(master, tmp_path):
    flags = ["serve", "operations", "--finish-within", "1s"]
    async with Server(tmp_path, *flags, "--lease", "3s") as killed:
        request, first = await paused_encode(await killed.ready(), master, "out")
        first.kill()
        await eventually(lambda: gone(first))
        encoder = await paused_ffmpeg(killed)
        async with Server(tmp_path, *flags, "--lease", "30s") as stopped:
            await stop_with(signal.SIGKILL, -9, killed, encoder, await stopped.ready())
            encoder = await paused_ffmpeg(stopped)
            async with Server(tmp_path, *flags) as last:
                await stop_with(signal.SIGTERM, 0, stopped, encoder, await last.ready())
                await assert_one_success_and_a_whole_file(last, request, "out")


async def stop_with(number, status, worker, encoder, successor):
    assert not gone(encoder)
    assert not file_of(successor, "store://local/out").exists()
    assert await worker.stop(number) == status
    await eventually(lambda: gone(encoder))


@pytest.mark.long
@pytest.mark.parametrize("taken", [False, True])
async def test_ffmpeg_finishes_while_the_database_is_frozen_and_its_file_is_stored_only_under_the_lease(
    master, tmp_path, freezable_postgres, taken
):
    url = freezable_postgres.new_database()
    async with Server(tmp_path, "serve", "operations", "--lease", "3s", "--database", url) as worker:
        request, encoder = await paused_encode(await worker.ready(), master, "out")
        with psycopg.connect(url) as successor:
            if taken:  # the worker's renewals wait for this, so it learns of it only after the outage
                successor.execute(f"UPDATE {OPERATION.name} SET lease = lease + 1, due_time = due_time + 3600")
            with freezable_postgres.frozen():
                await health_says(worker, "not_ready", "the database does not answer")
                assert not gone(encoder)
                encoder.resume()
                await eventually(lambda: gone(encoder), 90)
                assert not file_of(worker, "store://local/out").exists()
        await worker.ready()
        if taken:
            await eventually(lambda: "lost the lease" in worker.output())
            assert not file_of(worker, "store://local/out").exists()
        else:
            await assert_one_success_and_a_whole_file(worker, request, "out")
            with psycopg.connect(url) as sql:
                assert sql.execute(f"SELECT lease FROM {OPERATION.name}").fetchall() == [(1,)]
