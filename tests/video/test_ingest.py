"""One agent with every kind of source, side by side. The tests share it, and each has streams of its own."""

import asyncio
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
import pytest
import pytest_asyncio

from headend.v1.inventory_pb2 import DeleteStreamRequest
from headend.v1.renderer_pb2 import LocateStreamRequest
from headend.v1.streamer_pb2 import STREAM_STATE_LIVE
from tests.support.ports import free_port
from tests.support.processes import Server, running_up
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames, pushing, video_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

PASSWORD = """p$a $G1 $MTX_QUERY "s's" w@rd 100% \\ é"""
# Were they passed on, MediaMTX would have no API and no RTSP.
ENVIRONMENT = {"MTX_API": "no", "RTSP_RTSP": "no", "HEADEND_DATABASE": "postgresql://user:secret@db/x"}


@dataclass
class Site:
    server: Server
    camera: Camera
    agent: Agent

    async def declare(self, *streams):
        return await declare(self.server, streams=streams)

    async def delete(self, *names):
        for name in names:
            await self.server.inventory.DeleteStream(DeleteStreamRequest(name=name))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    async with (
        running_up(folder) as server,
        Agent(folder, "a", server, env=ENVIRONMENT) as agent,
        Camera(folder, password=PASSWORD) as camera,
    ):
        await declare(server, streamers=[{"name": "a"}])
        yield Site(server, camera, await agent.online())


def dead_source(tail="cam"):
    return f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/{tail}"


async def test_every_kind_of_pulled_source_plays(site, tmp_path):
    camera, group = site.camera, f"udp://239.255.77.1:{free_port()}"
    sources = {"rtsp": camera.rtsp, "rtmp": camera.rtmp, "srt": camera.srt, "hls": camera.hls}
    sources["multicast"] = f"{group}?interface=lo"
    with pushing(tmp_path, f"{group}?localaddr=127.0.0.1&ttl=0&pkt_size=1316", "mpegts"):
        await site.declare(*({"name": name, "sources": [source]} for name, source in sources.items()))
        for name in sources:
            await site.agent.live(name)
        await asyncio.gather(*(has_frames(site.agent.rtsp(name)) for name in sources))
    await site.delete(*sources)


async def test_a_dead_source_gives_way_to_the_next_and_bad_ones_show_their_error_and_hold_up_nothing(site):
    agent = site.agent
    await site.declare(
        {"name": "falls-back", "sources": [dead_source(), site.camera.rtsp]},
        {"name": "dead", "sources": [dead_source("cam?key=sesame")]},
        {"name": "wrong-password", "sources": [site.camera.with_password.replace(PASSWORD, "hunter2")]},
        {"name": "half-a-login", "sources": ["rtmp://hunter2@127.0.0.1/live"]},
        {"name": "no-playlist", "sources": [f"http://admin:hunter2@127.0.0.1:{free_port()}/sesame.m3u8"]},
    )
    assert (await agent.live("falls-back")).error == ""
    await has_frames(agent.rtsp("falls-back"))
    await agent.failing("dead", "connection refused")
    await agent.failing("no-playlist", "connection refused")
    await agent.failing("wrong-password", "401")
    await agent.failing("half-a-login", "needs both a user and a password")
    told = str(await agent.reported()) + agent.output()
    assert "hunter2" not in told
    assert "sesame" not in told
    await site.delete("falls-back", "dead", "wrong-password", "half-a-login", "no-playlist")


async def test_a_stream_beside_its_namesake_with_an_awkward_password_records_and_is_not_disturbed(site):
    agent = site.agent
    await site.declare(
        {"name": "a", "sources": [site.camera.with_password], "dvr": {}},
        {"name": "a/b", "sources": [site.camera.rtsp], "dvr": {}},
    )
    await asyncio.gather(agent.live("a"), agent.live("a/b"))
    await asyncio.gather(has_frames(agent.rtsp("a")), has_frames(agent.rtsp("a/b")))
    segments = await eventually(lambda: agent.segments("a/b") and agent.segments("a"))

    await site.declare({"name": "a/b", "sources": [dead_source()], "dvr": {}})
    await agent.failing("a/b")
    await site.delete("a/b")
    recorded = await decoded_frames(segments[-1], None)

    async def grows():
        return await decoded_frames(segments[-1], None) > recorded

    await eventually(grows)
    assert agent.segments("a") == segments, "a restart of its path would have begun another segment"

    async def measured():
        report = await agent.reported()
        archived = {"a", "a/b"} <= set(report.archives.names)
        # The load is unknown for some seconds after each change of roles.
        return archived and report.load.cpu_percent and (await agent.status("a")).bitrate_kbps and report

    report = await eventually(measured)
    assert 10 < (await agent.status("a")).bitrate_kbps < 1000
    assert report.hardware.archive_disks == 1
    assert 0 < report.load.cpu_percent <= 100
    assert report.load.dvr_percent > 0
    assert report.endpoints.rtsp_url + "/a" == agent.rtsp("a")
    await site.delete("a")


async def test_an_ingest_that_cannot_write_says_so_and_still_plays(site):
    (site.agent.archive / "blocked").write_text("a file where its folder belongs")
    await site.declare({"name": "blocked", "sources": [site.camera.rtsp], "dvr": {}})
    assert (await site.agent.failing("blocked", "cannot record")).not_recording
    await has_frames(site.agent.rtsp("blocked"))
    await site.delete("blocked")


async def test_an_encoder_pushes_only_with_the_streams_key(site, tmp_path):
    agent, key = site.agent, "the key+&"
    await site.declare(
        *({"name": name, "sources": ["publish://"], "publish_key": key} for name in ("pushed", "over-rtmp")),
        {"name": "other", "sources": ["publish://"], "publish_key": "another"},
    )
    await eventually(lambda: agent.status("other"))
    token = f"?token={quote(key)}"
    with (
        pushing(tmp_path, agent.rtsp("pushed")) as keyless,
        pushing(tmp_path, agent.rtsp("other") + token) as wrong,
        pushing(tmp_path, agent.rtsp("unlisted") + token) as unlisted,
    ):
        await eventually(lambda: all(encoder.poll() for encoder in (keyless, wrong, unlisted)))
    with (
        pushing(tmp_path, agent.rtsp("pushed").replace("//", f"//anyone:{quote(key)}@")),
        pushing(tmp_path, f"rtmp://127.0.0.1:{agent.ports[2]}/over-rtmp{token}", "flv"),
    ):
        await asyncio.gather(has_frames(agent.rtsp("pushed")), has_frames(agent.rtsp("over-rtmp")))
    assert (await agent.status("other")).state != STREAM_STATE_LIVE
    await site.delete("pushed", "over-rtmp", "other")


async def test_a_play_token_is_asked_of_every_viewer_and_the_api_of_nobody_without_its_key(site):
    agent = site.agent
    await site.declare({"name": "paid", "sources": [site.camera.rtsp], "play_token": "ticket"})
    await agent.live("paid")
    rtsp, hls = agent.rtsp("paid"), agent.hls("paid")
    admitted = [f"{rtsp}?token=ticket", rtsp.replace("//", "//me:ticket@"), f"{hls}?token=ticket"]
    await asyncio.gather(*map(has_frames, admitted))
    assert await asyncio.gather(*map(decoded_frames, [rtsp, f"{rtsp}?token=forged", hls])) == [0, 0, 0]
    async with aiohttp.ClientSession() as web, web.get(f"http://127.0.0.1:{agent.ports[5]}/v3/paths/list") as answer:
        assert answer.status == 401
    await site.delete("paid")


async def test_a_transcoded_stream_has_the_size_asked_for_and_outlives_its_ffmpeg(site, tmp_path):
    agent = site.agent
    await site.declare(
        {"name": "small", "sources": [site.camera.rtsp], "transcode": {"width": 80, "fps": 5, "video_kbps": 50}},
        {"name": "hevc", "sources": ["publish://"], "publish_key": "k", "transcode": {"video_codec": 2, "height": 72}},
    )
    await eventually(lambda: agent.status("hevc"))
    located = await site.server.renderer.LocateStream(LocateStreamRequest(name="hevc", publish=True))
    with pushing(tmp_path, f"{located.rtsp_url}?token={located.publish_key}"):
        await asyncio.gather(agent.live("small"), agent.live("hevc"))
        small, hevc = await asyncio.gather(video_of(agent.rtsp("small")), video_of(agent.rtsp("hevc")))
    assert (small["codec_name"], small["width"], small["height"]) == ("h264", 80, 46)
    assert (hevc["codec_name"], hevc["width"], hevc["height"]) == ("hevc", 128, 72)
    assert await decoded_frames(agent.rtsp("small/_in")) == 0

    await eventually(lambda: len(agent.children("ffmpeg")) == 1)
    for child in agent.children():
        assert not child.environ().keys() & ENVIRONMENT.keys()
    (transcoder,) = agent.children("ffmpeg")
    transcoder.kill()
    await eventually(lambda: agent.children("ffmpeg") not in ([], [transcoder]))
    await has_frames(agent.rtsp("small"))
    await site.delete("small", "hevc")
    await eventually(lambda: not agent.children("ffmpeg"))
