"""Requests about streams and streamers, with real video, and the commands that send them."""

import asyncio
import json

import pytest

from headend.v1.inventory_pb2 import GetStreamRequest
from tests.support.operations import fail, outcome, run, submit, succeed
from tests.support.ports import free_port
from tests.support.processes import run_headend, running_up
from tests.support.programs import require, spawn
from tests.support.video import Agent, Camera, declare, decoded_frames
from tests.support.waiting import eventually


async def test_success_means_that_the_video_is_live_as_asked(tmp_path):
    async with (
        running_up(tmp_path) as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "a", server) as a,
        Agent(tmp_path, "b", server) as b,
    ):
        await declare(server, streamers=[{"name": "a"}, {"name": "b"}])
        agents = {"a": await a.online(), "b": await b.online()}
        stream = {"Name": "cam", "sources": [camera.rtsp], "dvr": {"retention": "30d"}, "bitrateKbps": 100}
        made = await run(server, "stream.create", stream=stream)
        assert made.types == ["acknowledge", "stream.create.scheduled", "stream.create.success"]
        holder = agents.pop(made.data["streamer"])
        assert await decoded_frames(holder.rtsp("cam"), 3) == 3
        assert (made.data["play"]["urls"]["rtsp"].endswith("/cam"), made.data["publish"]) == (True, None)
        assert await decoded_frames(made.data["play"]["urls"]["rtsp"], 3) == 3
        await fail(server, "stream.create", "already_exists", stream=stream)

        assert (await succeed(server, "streamer.drain", name=holder.name))["name"] == holder.name
        (successor,) = agents.values()
        assert await decoded_frames(successor.rtsp("cam"), 3) == 3
        stuck = await run(server, "streamer.drain", name=successor.name, deadlineSeconds=1)
        assert stuck.data["details"] == ["cam ingest: 2 cordoned"]

        dead = {"name": "cam", "sources": [f"rtsp://127.0.0.1:{free_port()}/none"]}
        await fail(server, "stream.update", "deadline_exceeded", stream=dead, deadlineSeconds=3)
        await succeed(server, "stream.update", stream={"name": "cam", "sources": [camera.rtsp], "dvr": {"backups": 0}})
        stored = (await server.inventory.GetStream(GetStreamRequest(name="cam"))).stream
        assert (stored.dvr.retention.seconds, stored.bitrate_kbps) == (30 * 86_400, 100)


@pytest.mark.long
async def test_an_encoder_can_push_to_the_address_that_a_workflow_reads(tmp_path):
    async with running_up(tmp_path) as server, Agent(tmp_path, "a", server) as a:
        await declare(server, streamers=[{"name": "a"}])
        await a.online()
        await fail(server, "stream.get", "not_found", name="live")
        idle = {
            "name": "idle",
            "sources": ["rtsp://me:hunter2@127.0.0.1:9/a"],
            "playToken": "hunter2",
            "disabled": True,
        }
        await succeed(server, "stream.create", stream=idle)
        found = await succeed(server, "stream.get", name="idle")
        assert ("hunter2" in str(found), found["live"], found["play"]) == (False, False, None)
        creating = await submit(server, "stream.create", stream={"name": "live", "sources": ["publish://"]})

        async def place():
            return (await run(server, "stream.get", name="live")).data.get("publish")

        publish = await eventually(place)
        url = f"{publish['urls']['rtmp']}?token={publish['publishKey']}"
        command = "-v error -re -f lavfi -i testsrc=s=160x90:r=10 -t 100 -pix_fmt yuv420p -c:v libx264 -g 10 -f flv"

        async def push():
            while True:  # until the streamer has applied the stream
                encoder = spawn([require("ffmpeg"), "-nostdin", *command.split(), url])
                try:
                    await eventually(lambda: encoder.poll() is not None, 120)  # noqa: B023
                finally:
                    encoder.kill()
                    encoder.wait()

        pushing = asyncio.create_task(push())
        try:
            made = (await outcome(server, creating)).data
            assert (made["publish"], (await succeed(server, "stream.get", name="live"))["live"]) == (publish, True)
            assert await decoded_frames(made["play"]["urls"]["rtsp"], 3) == 3
        finally:
            pushing.cancel()
            await asyncio.wait([pushing])


async def test_the_commands_submit_follow_cancel_and_list(tmp_path):
    async with running_up(tmp_path) as server:

        async def op(*arguments, code=0, **options):
            done = await run_headend("op", *arguments, "--server", server.address, **options)
            assert done.returncode == code, done.stderr
            return done.stdout + done.stderr * bool(code)

        idle = '{"stream": {"name": "idle"}, "operationContext": {"n": 12345678901234567890123}}'
        lines = (await op("submit", "stream.create", "-", "--wait", "--json", input=idle)).splitlines()
        assert json.loads(lines[-1])["data"]["operationContext"] == {"n": 12345678901234567890123}
        cam = {"stream": {"name": "cam", "sources": ["rtsp://127.0.0.1:9/cam"]}}
        assert await op("submit", "stream.create", json.dumps(cam), "--id", "one") == "one\n"
        late = await run(server, "stream.update", stream={"name": "idle", "sources": ["publish://"]}, deadlineSeconds=1)
        assert late.data["details"] == ["idle ingest: no streamers"]
        assert "waiting for cam to go live" in await op("get", "one")
        assert await op("cancel", "one") == "one is canceled\n"
        assert "response.stream.create.canceled" in await op("watch", "one", code=1)
        listed = json.loads(await op("list", "--json", "--limit", 2))
        assert ([row["state"] for row in listed["operations"]], listed["more"]) == (["failed", "canceled"], True)
        assert [row["id"] for row in json.loads(await op("list", "state=canceled", "--json"))["operations"]] == ["one"]
        assert "data.name: Field required" in await op("submit", "stream.delete", code=2)
        assert "data.stream.sorces" in await fail(server, "stream.create", "invalid_data", stream={"sorces": []})
        await succeed(server, "stream.delete", name="cam")
        await fail(server, "stream.delete", "not_found", name="cam")
