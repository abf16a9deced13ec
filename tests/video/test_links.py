"""Links on real streamers: every protocol, and whatever happens to the stream and the control plane."""

import asyncio
import json
import time

import aiohttp
import jwt
import pytest

from headend.links import signing_key
from tests.support.processes import run_headend, running_up
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames
from tests.support.waiting import eventually


async def command(server, *arguments):
    done = await run_headend(*arguments, "--json", "--server", server.address)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def addresses(agent, name, token):
    return [
        f"{agent.rtsp(name)}?token={token}",
        f"{agent.hls(name)}?token={token}",
        f"rtmp://127.0.0.1:{agent.ports[2]}/{name}?token={token}",
    ]


async def status(url, method="GET"):
    async with aiohttp.request(method, url) as response:
        return response.status


async def test_a_link_opens_a_private_stream_on_every_protocol_and_nothing_else_does(tmp_path):
    name = "site/" + "n" * 195
    async with (
        running_up(tmp_path, "--log-level", "debug") as server,
        Agent(tmp_path, "a", server, "--log-level", "debug") as agent,
        Camera(tmp_path) as camera,
    ):
        await declare(server, [{"name": "a"}], [{"name": name, "sources": [camera.rtsp], "private": True}])
        await agent.live(name)
        link, ranged, key = await asyncio.gather(
            command(server, "link", name, "--expires", "1h", "--archive"),
            command(server, "link", name, "--from", "-1h", "--to", "now"),
            command(server, "link-key"),
        )
        assert link["embed"] == f"http://{server.http}/embed/{name}?token={link['token']}"
        claims = jwt.decode(link["token"], options={"verify_signature": False})

        def signed(private_key=key["private_key"], **changed):
            return jwt.encode(claims | changed, private_key, key["algorithm"], {"kid": key["key_id"], "typ": None})

        await asyncio.gather(*map(has_frames, addresses(agent, name, link["token"])), has_frames(link["play"]))
        bad = [
            "",
            ranged["token"],
            signed(exp=int(time.time()) - 1),
            signed(sub="other"),
            signed(signing_key(b"guess").pem()),
            jwt.encode(claims, None, "none"),
        ]
        frames = await asyncio.gather(*(decoded_frames(url) for token in bad for url in addresses(agent, name, token)))
        assert frames == [0] * 18
        # Not every ffmpeg has SRT, so the agent's own MediaMTX is the viewer.
        srt = f"srt://127.0.0.1:{agent.ports[3]}?streamid=read:{name}:viewer:"
        pulls = [{"name": f"srt-{i}", "sources": [srt + token]} for i, token in enumerate([link["token"], *bad])]
        await declare(server, streams=pulls)
        await asyncio.gather(agent.live("srt-0"), *(agent.failing(pull["name"]) for pull in pulls[1:]))
        whep = f"http://127.0.0.1:{agent.ports[7]}/{name}/whep?token="
        statuses = await asyncio.gather(*(status(whep + token, "OPTIONS") for token in [link["token"], *bad]))
        assert statuses == [204, *[401] * 6]

        brief = f"{agent.hls(name)}?token={signed(exp=time.time() + 3)}"
        assert await status(brief) == 200

        async def is_refused():
            return await status(brief) == 401

        await eventually(is_refused)
        logs = server.output() + agent.output()
        assert not [token for token in [link["token"], *bad[1:]] if token[-40:] in logs]


@pytest.mark.long
async def test_a_link_outlasts_a_move_the_control_plane_and_a_restart_of_the_agent(tmp_path):
    async with (
        running_up(tmp_path) as server,
        Agent(tmp_path, "a", server) as first,
        Agent(tmp_path, "b", server) as second,
        Agent(tmp_path, "e", server) as edge,
        Camera(tmp_path) as camera,
    ):
        streamers = [{"name": name, "labels": [name]} for name in "ab"]
        streamers.append({"name": "e", "kind": "KIND_EDGE", "labels": ["a", "b"]})
        stream = {"name": "cam", "sources": [camera.rtsp]}
        await declare(server, streamers, [stream | {"labels": ["required_a"], "private": True}])
        await first.live("cam")
        token = (await command(server, "link", "cam"))["token"]
        await declare(server, streams=[stream | {"labels": ["required_b"]}])  # as a command that knows no `private`
        await second.live("cam")

        async def only_the_link_plays():
            await asyncio.gather(*(has_frames(url) for each in (second, edge) for url in addresses(each, "cam", token)))
            assert await asyncio.gather(status(second.hls("cam")), status(edge.hls("cam"))) == [401, 401]

        await only_the_link_plays()
        await server.kill()
        for agent in (second, edge):
            await agent.stop()
            agent.start()
        await only_the_link_plays()
