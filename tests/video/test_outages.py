"""What an agent does when the things around it fail."""

import asyncio
import os
import socket
import stat

from headend.agent.control.data_folder import locked
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.support.ports import free_port, free_ports
from tests.support.processes import run_headend, running_up
from tests.support.programs import require
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames, is_alive
from tests.support.waiting import eventually


async def records_anew(agent, stream, earlier):
    newest = await eventually(lambda: set(agent.segments(stream)) - set(earlier))
    await eventually(lambda: decoded_frames(max(newest)))


async def test_video_goes_on_through_a_crash_of_mediamtx_a_lost_control_plane_a_restart_and_another_cluster(tmp_path):
    async with (
        running_up(tmp_path) as server,
        Agent(tmp_path, "a", server) as agent,
        Camera(tmp_path) as camera,
    ):
        await agent.online()
        cam = {"name": "cam", "sources": [camera.rtsp], "dvr": {}}
        small = {"name": "small", "sources": [camera.rtsp], "transcode": {"width": 64}}
        revision = await declare(server, streamers=[{"name": "a"}], streams=[cam, small])
        await agent.live("cam")
        await eventually(lambda: agent.segments("cam"))

        async def applied():
            config = await server.renderer.GetConfig(GetConfigRequest(streamer="a", min_revision=revision))
            return (await agent.reported()).config_version == config.version

        await eventually(applied)
        for file in (agent.data / "config", agent.data / "mediamtx" / "mediamtx.yml"):
            assert stat.S_IMODE(file.stat().st_mode) == 0o600

        await server.kill()
        (mediamtx,) = agent.children("mediamtx")
        earlier = agent.segments("cam")
        mediamtx.kill()
        await asyncio.gather(records_anew(agent, "cam", earlier), has_frames(agent.rtsp("cam")))

        await eventually(lambda: agent.children("ffmpeg"))
        children = agent.children()
        await agent.kill()
        await eventually(lambda: not any(map(is_alive, children)))
        earlier = agent.segments("cam")
        agent.start()
        await asyncio.gather(records_anew(agent, "cam", earlier), has_frames(agent.rtsp("cam")))

        # The same address, and a new database.
        server.data.rename(tmp_path / "lost")
        await server.start().ready()
        foreign = {"name": "foreign", "sources": [camera.rtsp]}
        await eventually(lambda: "the server is of another cluster" in agent.output())
        assert f"remove {agent.data / 'config'}" in agent.output()
        for edit in range(revision + 5):  # until now, the renderer was behind the agent's revision and did not answer
            await declare(server, streamers=[{"name": "a"}], streams=[{**foreign, "title": str(edit)}])
        await server.renderer.GetConfig(GetConfigRequest(streamer="a", min_revision=revision + 5))
        assert await decoded_frames(agent.rtsp("foreign")) == 0
        await has_frames(agent.rtsp("cam"))

        children = agent.children()
        assert await agent.stop() == 0
        assert not any(map(is_alive, children))
        assert "Traceback" not in agent.output()


async def test_an_agent_that_cannot_start_says_why(tmp_path):

    require("mediamtx"), require("ffmpeg")

    async def complaint(data, port=None, **environment):
        flags = [
            "--data",
            tmp_path / data,
            "--base-port",
            port or free_ports(10)[0],
            "--server",
            f"127.0.0.1:{free_port()}",
        ]
        done = await run_headend("agent", "--name", "a", *flags, env={**os.environ, **environment})
        assert done.returncode == 1
        return done.stderr

    ports = free_ports(10)
    with locked(tmp_path / "held"), socket.create_server(("127.0.0.1", ports[1])):
        missing, taken, held = await asyncio.gather(
            complaint("one", PATH=str(tmp_path)), complaint("two", ports[0]), complaint("held")
        )
    assert missing == "headend: mediamtx is not on PATH: install it, for example from conda-forge\n"
    assert taken.startswith(f"headend: cannot listen on 127.0.0.1:{ports[1]} for HLS: Address already in use")
    assert held.startswith("headend: another agent is using")
