"""Snapshots and tests of sources on real video, judged by their pixels."""

import asyncio
import time
from base64 import b64decode
from operator import methodcaller
from types import SimpleNamespace

import pytest
import pytest_asyncio

from headend.model import bounds
from headend.v1.renderer_pb2 import CreateLinkRequest, CreateSourceTestRequest
from tests.support.pictures import BLUE, GREEN, RED, assert_shows, decoded, fetch, is_near, painted, snapshot, tried
from tests.support.ports import free_ports
from tests.support.processes import running_up
from tests.support.sources import AAC, G711, H264, H265, INTERLACED_MPEG2, MJPEG, MP2, SILENT, Sources
from tests.support.sources.origin import PASSWORD
from tests.support.video import Agent, Camera, declare
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

CAMERAS = {"h264": (f"{H264} {AAC}", RED), "h265": (f"{H265} {SILENT}", GREEN), "mjpeg": (f"{MJPEG} {SILENT}", BLUE)}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshots")
    makers = {name: methodcaller("rtsp", f"{codecs} {painted(colour)}") for name, (codecs, colour) in CAMERAS.items()}
    with Sources(folder) as sources:
        async with running_up(folder) as server, Agent(folder, "a", server) as agent:
            urls, dead = await sources.side_by_side(makers), f"rtsp://127.0.0.1:{free_ports(1)[0]}/none"
            streams = [{"name": name, "sources": [url], "dvr": {}} for name, url in urls.items()]
            streams += [{"name": f"{name}-private", "sources": [url], "private": True} for name, url in urls.items()]
            await declare(server, [{"name": "a"}], [*streams, {"name": "dead", "sources": [dead]}])
            for stream in streams:
                await agent.live(stream["name"])
            yield SimpleNamespace(server=server, agent=agent, sources=sources, urls=urls, dead=dead, folder=folder)


async def link(site, name, **scope):
    return (await site.server.renderer.CreateLink(CreateLinkRequest(name=name, **scope))).token


def frame_of(result):
    assert result["error"] == ""
    return b64decode(result["frame"].removeprefix("data:image/jpeg;base64,"))


def decoders(agent):
    return [child for child in agent.children() if "headend.agent.snapshots.worker" in child.cmdline()]


async def test_each_codec_gives_its_picture_live_from_the_archive_and_before_it_is_saved(site):
    agent, recorded = site.agent, time.time()
    testing = asyncio.gather(tried(site.server, site.urls["h265"]), tried(site.server, site.dead))
    for name, (_, colour) in CAMERAS.items():
        assert_shows((await snapshot(agent, name, width=80)).body, colour, (80, 60))
        private = f"{name}-private"
        assert_shows((await snapshot(agent, private, token=await link(site, private))).body, colour)

    for name, (_, colour) in CAMERAS.items():

        async def from_the_archive(name=name):
            answer = await snapshot(agent, name, at=recorded, token=await link(site, name, archive=True))
            return answer.status == 200 and answer.body

        assert_shows(await eventually(from_the_archive), colour)

    assert (await snapshot(agent, "h264-private")).text == (await snapshot(agent, "no-such-stream")).text
    assert (await snapshot(agent, "h264-private", thumbnail="true", token=await link(site, "h264"))).status == 403
    assert (await snapshot(agent, "h264", at=recorded)).status == 401
    assert (await snapshot(agent, "h264", at=recorded, token=await link(site, "h264"))).status == 403
    gap = await snapshot(agent, "h264", at=recorded - 3600, token=await link(site, "h264", archive=True))
    assert (gap.status, gap.text[:22]) == (404, "Nothing is recorded at")
    await agent.failing("dead")
    dead = await snapshot(agent, "dead")
    assert (dead.status, "nothing listens" in dead.text, "127.0.0.1" in dead.text) == (503, True, False)

    works, fails = await testing
    assert_shows(frame_of(works), GREEN)
    assert (works["streamer"], works["media"]["video"]["codec"]) == ("a", "H.265")
    assert (fails["frame"], fails["error"][:45]) == (None, "nothing listens at the address of the camera ")


@pytest.mark.long
async def test_a_tested_source_takes_the_routes_of_an_ingest_and_leaves_no_trace_of_its_password(site):
    sources = site.sources
    urls = await sources.side_by_side(
        {
            "g711": lambda s: s.rtsp(f"{H264} {G711} {painted(RED)}", password=PASSWORD),
            "wrong": lambda s: s.rtsp(f"{H264} {G711} {painted(RED)}", password="not-the-secret"),
            "broadcast": lambda s: s.udp(f"{INTERLACED_MPEG2} {MP2}"),
            "hls": lambda s: s.hls(f"{H264} {AAC} {painted(BLUE)}"),
        }
    )
    results = dict(zip(urls, await asyncio.gather(*(tried(site.server, url) for url in urls.values())), strict=True))
    assert_shows(frame_of(results["g711"]), RED)
    assert results["g711"]["in_words"]["sound"] == "AAC"
    assert results["wrong"]["error"] == "the camera refused the password (401)"
    assert results["broadcast"]["media"]["video"]["codec"] == "MPEG-2"
    assert decoded(frame_of(results["broadcast"]))[0] >= 160
    assert_shows(frame_of(results["hls"]), BLUE)

    def stored():
        return b"".join(file.read_bytes() for file in site.agent.data.rglob("*") if file.is_file())

    await eventually(lambda: b"_test-" not in (site.agent.data / "mediamtx" / "mediamtx.yml").read_bytes())
    assert b"not-the-secret" not in stored()
    assert "not-the-secret" not in site.agent.output() + site.server.output()
    assert not site.agent.children("ffmpeg")
    assert not [each for each in site.agent.archive.iterdir() if "test" in each.name]
    assert "_test-" not in str(await site.agent.reported())


@pytest.mark.long
async def test_a_streamer_tests_only_with_a_fresh_ticket_and_only_a_few_at_once(site):
    url = f"http://127.0.0.1:{site.agent.ports[4]}/v1/test-source"
    assert (await fetch(url, "POST", body={"source": site.urls["h264"]})).status == 403
    ticket = (await site.server.renderer.CreateSourceTest(CreateSourceTestRequest(source=site.dead))).ticket
    assert [(await fetch(url, "POST", body=ticket)).status for _ in range(2)] == [200, 403]

    silent = [f"udp://127.0.0.1:{port}" for port in free_ports(bounds.MAX_SOURCE_TESTS + 1)]
    results = await asyncio.gather(*(tried(site.server, source) for source in silent))
    [refused] = [each for each in results if not isinstance(each, dict)]
    assert (refused.status, "which is its limit" in refused.text) == (429, True)
    assert all(each["error"] and not each["frame"] for each in results if each is not refused)


@pytest.mark.long
async def test_snapshots_past_the_limit_are_refused_and_a_crashed_decoder_is_replaced(site):
    token = await link(site, "h264-private")
    answers = await asyncio.gather(*(snapshot(site.agent, "h264-private", token=token) for _ in range(60)))
    assert {answer.status for answer in answers} == {200, 503}
    assert all("which is its limit" in answer.text for answer in answers if answer.status == 503)

    [decoder] = decoders(site.agent)
    decoder.kill()

    async def picture():
        return (answer := await snapshot(site.agent, "h264")).status == 200 and answer.body

    assert_shows(await eventually(picture), RED)


@pytest.mark.long
async def test_a_picture_of_the_archive_is_the_frame_at_that_time_and_not_its_keyframe(site):
    # One keyframe, which is red, and then blue from half-way.
    turning = f"{painted(RED)},{painted(BLUE)[4:]}:enable=gte(mod(n\\,40)\\,20)"
    url = await asyncio.to_thread(site.sources.rtsp, f"{H264} {SILENT} -g 40 -sc_threshold 0 -t 4 {turning}")
    await declare(site.server, streams=[{"name": "turning", "sources": [url], "dvr": {}}])
    await site.agent.live("turning")
    start, token = time.time(), await link(site, "turning", archive=True)

    async def colour_at(at):
        answer = await snapshot(site.agent, "turning", at=at, token=token)
        return answer.status == 200 and decoded(answer.body)[2]

    await eventually(lambda: colour_at(start + 4))
    colours = [await colour_at(start + half / 2) for half in range(8)]
    assert 3 <= sum(is_near(colour, BLUE) for colour in colours) <= 5
    assert all(is_near(colour, BLUE) or is_near(colour, RED) for colour in colours)


@pytest.mark.long
async def test_an_edge_pulls_nothing_for_pictures_and_passes_on_that_a_camera_has_died(site):
    async with Camera(site.folder) as camera, Agent(site.folder, "e", site.server, archive=False) as edge:
        await edge.online()
        stream = {"name": "dying", "sources": [camera.rtsp], "dvr": {}}
        await declare(site.server, [{"name": "e", "kind": "KIND_EDGE"}], [stream])

        async def thumbnail(status):
            return (answer := await snapshot(edge, "dying", thumbnail="true")).status == status and answer

        first = await eventually(lambda: thumbnail(200))
        assert decoded(first.body)[:2] == (160, 90)
        assert int(first.headers["Refresh"]) >= 1

        async def renewed():
            return (await thumbnail(200)).body != first.body

        await eventually(renewed)
        assert_shows((await snapshot(edge, "h265", width=320)).body, GREEN, (320, 240))
        assert not (await edge.reported()).streams.entries  # an edge reports each stream that it pulls

        camera.stop()
        await site.agent.failing("dying")
        for asked in (edge, site.agent):
            for query in ({}, {"thumbnail": "true"}):
                answer = await snapshot(asked, "dying", **query)
                assert (answer.status, "the camera" in answer.text) == (503, True), answer.text
