"""Real agents record a real camera, and the commands read it back."""

import json
import time
from datetime import datetime, timedelta

import pytest

from headend.v1.inventory_pb2 import DeleteStreamRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.archive.rig import lay, segments
from tests.support.ports import free_port
from tests.support.processes import run_headend, running_up
from tests.support.video import FPS, Agent, Camera, declare, decoded_frames
from tests.support.waiting import eventually

RECORDS = {"retention": "3600s"}


async def headend(server, *arguments, **options):
    return await run_headend(*arguments, "--server", server.address, **options)


def seconds(part):
    return (datetime.fromisoformat(part["end"]) - datetime.fromisoformat(part["start"])).total_seconds()


async def timeline_with(server, stream, *streamers):
    """The timeline, once it has two seconds from each of these machines."""

    done = None

    async def enough():
        nonlocal done
        done = await headend(server, "timeline", stream, "--json")
        found = json.loads(done.stdout or '{"stretches": []}')
        long = [part["streamer"] for part in found["stretches"] if seconds(part) >= 2]
        return set(streamers) <= set(long) and found

    try:
        return await eventually(enough, 60)
    finally:
        print(done and done.stdout + done.stderr)


async def test_a_killed_ingest_returns_as_parts_and_a_clip_holds_both_sides(tmp_path):
    async with (
        running_up(tmp_path, "--signal-lost-after", "3s", "--offline-after", "4s") as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "old", server) as old,
    ):
        cam = {"name": "site/cam", "sources": [camera.rtsp], "dvr": RECORDS}
        await declare(server, streamers=[{"name": "old"}, {"name": "new"}], streams=[cam])
        await old.live("site/cam")
        async with Agent(tmp_path, "new", server) as new:
            await new.online()
            await timeline_with(server, "site/cam", "old")
            await old.kill()
            await new.live("site/cam")
            old.start()
            timeline = await timeline_with(server, "site/cam", "old", "new")
            layout = json.loads((await headend(server, "layout", "--json")).stdout)
            assert {row["streamer"]: row["role"] for row in layout["assignments"]} == {
                "old": "dvr_parts",
                "new": "ingest",
            }

            before, after = timeline["stretches"][0], timeline["stretches"][-1]
            assert timeline["start"] == before["start"] < timeline["gaps"][0]["start"]
            ask = ("clip", "site/cam", "--from", before["start"], "--to", after["end"])
            done = await headend(server, *ask, cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            [clip] = tmp_path.glob("site_cam-*Z.mp4")
            assert [line.split()[-1] for line in done.stdout.splitlines()[2:]] == ["old", "(gap)", "new"]
            expected = FPS * (seconds(before) + seconds(after))
            assert abs(await decoded_frames(clip, None) - expected) <= FPS

            again = await headend(server, *ask, cwd=tmp_path)
            assert (again.returncode, "--overwrite" in again.stderr) == (2, True)


async def test_recording_switched_off_and_on_loses_nothing_and_a_deleted_stream_takes_only_its_own(tmp_path):
    async with (
        running_up(tmp_path, "--archive-grace", "8s") as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "m", server) as agent,
    ):
        outer, inner = ({"name": name, "sources": [camera.rtsp]} for name in ("a", "a/b"))
        await declare(server, [{"name": "m"}], [{**outer, "dvr": RECORDS}, {**inner, "dvr": RECORDS}])
        await agent.live("a")
        before = (await timeline_with(server, "a/b", "m"))["stretches"][0]
        files = agent.segments("a/b")

        revision = await declare(server, streams=[inner])
        switched_off = await server.renderer.GetConfig(GetConfigRequest(streamer="m", min_revision=revision))

        async def applied():
            return (await agent.reported()).config_version == switched_off.version

        await eventually(applied)
        await declare(server, streams=[{**inner, "dvr": RECORDS}])
        await eventually(lambda: len(agent.segments("a/b")) > len(files))

        # Its grace period began later, so once this orphan is gone, that of `a/b` would have ended too.
        deleted = time.monotonic()
        await server.inventory.DeleteStream(DeleteStreamRequest(name="a"))
        await eventually(lambda: not agent.segments("a"), 60)
        assert time.monotonic() - deleted > 7

        assert all(file.exists() for file in files)
        clip = tmp_path / "kept.mp4"
        done = await headend(server, "clip", "a/b", "--from", before["start"], "--to", before["end"], "-o", clip)
        assert "with 0 gaps" in done.stdout, done.stderr
        assert await decoded_frames(clip, None) >= FPS * seconds(before) - 1


async def test_after_a_lost_database_cleanup_waits_for_an_operator(recorded, tmp_path):
    async with running_up(tmp_path, "--archive-grace", "1s") as server:
        agent = Agent(tmp_path, "m", server)
        files = lay(segments(recorded / "main"), agent.archive / "forgotten", later=-timedelta(hours=1))
        await declare(server, [{"name": "m"}])
        async with agent:

            async def waits():
                status = await agent.status("forgotten")
                return status and "`headend approve-cleanup m`" in status.error

            await eventually(waits, 60)
            await agent.kill()
            for name in ("tip", "the", "balance"):
                lay(segments(recorded / "main"), agent.archive / name)
                await declare(server, streams=[{"name": name, "dvr": RECORDS}])
            agent.start()

            async def knows_all():
                config = await server.renderer.GetConfig(GetConfigRequest(streamer="m"))
                return len(config.streams) == 4 and (await agent.reported()).config_version == config.version

            await eventually(knows_all, 60)
            await eventually(waits)
            assert all(file.exists() for file in files)

            done = await headend(server, "approve-cleanup", "m")
            assert done.returncode == 0, done.stderr
            await eventually(lambda: not agent.segments("forgotten"), 60)
            assert agent.segments("balance")


async def test_a_bad_request_is_refused_before_any_server_is_asked(tmp_path):
    for arguments, cause in [
        (["cam", "--from", "-7h", "--to", "now"], "6h at most"),
        (["cam", "--from", "now", "--to", "-1m"], "before the end"),
        (["my cam", "--from", "-1m", "--to", "now"], "not a stream name"),
        (["cam", "--from", "-1m", "--to", "now", "-o", "nowhere/clip.mp4"], "no folder nowhere"),
    ]:
        done = await run_headend("clip", *arguments, "--server", f"127.0.0.1:{free_port()}", cwd=tmp_path)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.long
async def test_the_ingest_records_until_a_declared_recorder_is_installed_and_leaves_no_gap(tmp_path):
    async with running_up(tmp_path) as server, Camera(tmp_path) as camera, Agent(tmp_path, "a", server) as ingest:
        await declare(server, [{"name": "a"}], [{"name": "cam", "sources": [camera.rtsp], "dvr": RECORDS}])
        await ingest.live("cam")
        await declare(server, [{"name": "nas", "kind": "KIND_DVR"}])
        await timeline_with(server, "cam", "a")
        async with Agent(tmp_path, "nas", server) as recorder:
            await recorder.live("cam")

            async def relieved():
                return not (await server.renderer.GetConfig(GetConfigRequest(streamer="a"))).streams[0].record

            await eventually(relieved)
            timeline = await timeline_with(server, "cam", "a", "nas")
            start, end = timeline["start"], timeline["stretches"][-1]["end"]
            done = await headend(server, "clip", "cam", "--from", start, "--to", end, "-o", tmp_path / "cam.mp4")
            assert "with 0 gaps" in done.stdout, done.stdout + done.stderr
            expected = FPS * seconds({"start": start, "end": end})
            assert abs(await decoded_frames(tmp_path / "cam.mp4", None) - expected) <= FPS / 2
            assert (len(timeline["spans"]["a"]), len(timeline["spans"]["nas"])) == (1, 1)
