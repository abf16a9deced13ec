"""Renames and undoes with the real commands, on a real agent."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from headend.v1.renderer_pb2 import GetConfigRequest
from tests.cli.rig import Operator
from tests.support.processes import run_headend, running_up
from tests.support.video import Agent, Camera, decoded_frames
from tests.support.waiting import eventually

PATIENT = ("--signal-lost-after", "4m", "--offline-after", "4m30s")


@pytest.mark.long
async def test_a_clip_spans_a_rename_and_its_undo_and_the_stream_stays_where_it_is(tmp_path):
    async with (
        running_up(tmp_path, *PATIENT) as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "m", server) as agent,
    ):
        operator, start = Operator(server, tmp_path), datetime.now(UTC).isoformat()
        await agent.online()
        stream = {"name": "a", "sources": [camera.rtsp], "play_token": "hunter2", "dvr": {"retention": "1h"}}
        await operator.run("apply", "-", file={"streamers": [{"name": "m"}], "streams": [stream]})

        async def recorded(name, source):
            async def has_video():
                timeline = await operator.json("timeline", name, "--from", start)
                spans = [row for row in timeline["stretches"] if row["streamer"] == source]
                return (
                    any(
                        datetime.fromisoformat(row["end"]) - datetime.fromisoformat(row["start"]) > timedelta(seconds=1)
                        for row in spans
                    )
                    and timeline
                )

            await agent.live(name)
            await eventually(lambda: agent.segments(name))
            return await eventually(has_video)

        await recorded("a", "m")
        await operator.run("apply", "-", file={"streamers": [{"name": "idle"}]})
        await operator.report("idle", hardware={"archive_disks": 1})  # a new stream would go here
        await operator.run("stream", "rename", "a", "a/b", code=2)
        revision = (await operator.json("stream", "rename", "a", "a/b", "--yes"))["revision"]
        assert await operator.layout() == {("a/b", "m", "ingest"), ("a", "m", "dvr_cleanup")}
        await recorded("a/b", "m")
        await recorded("a/b", "m (as a)")
        assert "renamed to a/b" in (await operator.run("timeline", "a", code=1)).stderr
        assert "renamed to 'a/b'" in (await operator.run("apply", "-", file={"streams": [stream]}, code=1)).stderr

        before = sum(await asyncio.gather(*(decoded_frames(file, None) for file in agent.segments("a"))))
        times = "--from", start, "--to", datetime.now(UTC).isoformat()
        clip = await run_headend("clip", "a/b", *times, "-o", tmp_path / "clip.mp4", "--server", server.address)
        assert clip.returncode == 0, clip.stderr
        clipped = await decoded_frames(tmp_path / "clip.mp4", None)
        assert clipped > before + 5 > 10, "the clip has the frames of both names"

        # A machine that turns up later with the old folder gets the stream's retention, and no time to delete it all.
        await operator.report("idle", archives={"names": ["a"]})
        latest = (await operator.json("stream", "edit", "a/b", "--set", "dvr.retention=2h"))["revision"]
        (late,) = (await server.renderer.GetConfig(GetConfigRequest(streamer="idle", min_revision=latest))).streams
        assert (late.name, late.retention.max_age.seconds, late.serve_archive) == ("a", 7200, True)
        await operator.report("idle", archives={})

        await operator.run("stream", "edit", "a/b", "--set", "play_token=hunter3")
        assert (await operator.json("undo", str(revision), "--dry-run"))["edits"][0]["action"] == "rename"
        await operator.run("undo", str(revision), "--yes")
        await recorded("a", "m (as a/b)")
        history = await operator.json("history", "a")
        assert [(event["action"], event["to"]) for event in history["events"] if event["role"] == "ingest"] == [
            ("add", "m")
        ]
        assert [edit["action"] for edit in history["edits"]] == ["create", "rename", "edit", "edit", "rename"]
        deleted = (await operator.json("stream", "delete", "a", "--yes"))["revision"]
        for words in (
            ["history", "a"],
            ["history"],
            ["undo", str(deleted), "--dry-run"],
            ["undo", str(deleted), "--yes"],
        ):
            assert "hunter" not in (await operator.run(*words)).output
            assert "hunter" not in (await operator.run(*words, "--json")).output
        await recorded("a", "m (as a/b)")
