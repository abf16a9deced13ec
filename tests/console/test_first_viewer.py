"""The first viewer of an idle edge, in Chromium's own player, and the counts of viewers that follow."""

import asyncio
import contextlib
import json
import subprocess

import aiohttp
import pytest
from playwright.async_api import expect

from headend.v1.placement_pb2 import ListStreamHealthRequest
from tests.support.processes import Process, running_up
from tests.support.programs import require, spawn
from tests.support.video import Agent, Camera, declare
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

_FRAMES = "document.querySelector('video')?.getVideoPlaybackQuality().totalVideoFrames ?? 0"
_WHEP = """async (url) => {
  const peer = (window.peer = new RTCPeerConnection());
  peer.addTransceiver("video", { direction: "recvonly" });
  const video = document.body.appendChild(Object.assign(document.createElement("video"), { muted: true }));
  peer.ontrack = ({ track }) => { video.srcObject = new MediaStream([track]); video.play(); };
  await peer.setLocalDescription();
  const headers = { "Content-Type": "application/sdp", Authorization: "Bearer t0ken" };
  const answer = await fetch(url, { method: "POST", headers, body: peer.localDescription.sdp });
  await peer.setRemoteDescription({ type: "answer", sdp: await answer.text() });
}"""


@contextlib.asynccontextmanager
async def idle_edge(folder, names, gop_seconds, **settings):
    async with (
        running_up(folder) as server,
        Camera(folder, gop_seconds) as camera,
        Agent(folder, "a", server) as ingest,
        Agent(folder, "e", server) as edge,
        aiohttp.ClientSession(f"http://{server.http}") as web,
    ):
        streams = [{"name": name, "sources": [camera.rtsp], **settings} for name in names]
        await declare(server, [{"name": "a"}, {"name": "e", "kind": "KIND_EDGE"}], streams)

        async def applied():
            async with web.get(f"/watch/{names[-1]}?token=t0ken") as response:
                told = await response.json()
            has_config = (await edge.reported()).config_version
            return has_config and told.get("state") == "live" and told["hls"].startswith(edge.hls(names[-1]))

        await eventually(applied, 60)
        yield server, ingest, edge, web


async def shows_frames(page):
    async def advance():
        return await page.evaluate(_FRAMES) > 15

    await eventually(advance, 60)


@contextlib.contextmanager
def watching(*urls):
    options = ["-nostdin", "-v", "error", "-analyzeduration", "100000"]
    viewers = [
        spawn(
            [
                require("ffmpeg"),
                *options,
                *(["-rtsp_transport", "tcp"] * url.startswith("rtsp")),
                "-i",
                url,
                "-c",
                "copy",
                "-f",
                "null",
                "-",
            ],
            stderr=subprocess.DEVNULL,
        )
        for url in urls
    ]
    try:
        yield
    finally:
        for viewer in viewers:
            viewer.kill()
            viewer.wait()


def counts(server, ingest, edge, expected):
    async def match():
        (health,) = (await server.placement.ListStreamHealth(ListStreamHealthRequest())).streams
        return ((await ingest.reported()).viewers, (await edge.reported()).viewers, health.viewers) == expected

    return eventually(match, 60)


async def test_the_first_viewer_of_an_idle_edge_sees_frames_and_every_viewer_is_counted_but_no_peer(tmp_path, browser):
    async with idle_edge(tmp_path, ["cam"], 1) as (server, ingest, edge, web), await browser.new_page() as page:
        await page.goto(f"http://{server.http}/play/cam")
        await shows_frames(page)
        rtmp = f"rtmp://127.0.0.1:{edge.ports[2]}/cam"
        with watching(edge.hls("cam"), edge.hls("cam"), edge.rtsp("cam"), rtmp, ingest.rtsp("cam")):
            await counts(server, ingest, edge, (1, 5, 6))
            metrics = await (await web.get("/metrics")).text()
            series = {line.partition("{")[0].split()[0]: line for line in metrics.splitlines() if "viewers" in line}
            assert 'stream="cam"' in series["headend_stream_viewers"]
            assert float(series["headend_viewers"].split()[-1]) == 6
            assert 'streamer="e"' in metrics
            async with await browser.new_page() as console:
                for place, shown in (("", "5 viewers"), ("streams", "6 viewers")):
                    await console.goto(f"http://{server.http}/#/{place}")
                    await expect(console.get_by_text(shown)).to_be_visible()


@pytest.mark.long
@pytest.mark.parametrize("gop_seconds", [2, 5])
async def test_the_first_viewer_sees_frames_five_times_out_of_five(tmp_path, browser, gop_seconds):
    names = [f"cam{number}" for number in range(5)]
    async with idle_edge(tmp_path, names, gop_seconds, play_token="t0ken") as (server, *_):

        async def watch(name):
            async with await browser.new_page() as page:
                await page.goto(f"http://{server.http}/play/{name}?token=t0ken", timeout=60_000)
                await shows_frames(page)

        await asyncio.gather(*map(watch, names))


@pytest.mark.long
async def test_viewers_on_webrtc_and_srt_are_counted_until_they_leave(tmp_path, browser):
    async with idle_edge(tmp_path, ["cam"], 1, play_token="t0ken") as (server, ingest, edge, web):
        async with web.get("/play/cam?protocol=srt&token=t0ken", allow_redirects=False) as response:
            receiver = [require("srt-live-transmit"), "-q", response.headers["Location"], "file://con"]
        srt = spawn(receiver, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            async with await browser.new_page() as page:
                await page.goto(f"http://{server.http.replace('127.0.0.1', 'localhost')}/livez")  # another origin
                await page.evaluate(_WHEP, f"http://{server.http}/whep/cam")
                await shows_frames(page)
                await counts(server, ingest, edge, (0, 2, 2))
                async with Process(tmp_path, "stream", "list", "--json", "--server", server.address) as listing:
                    await asyncio.to_thread(listing.popen.wait, 30)
                assert json.loads(listing.output())["health"][0]["viewers"] == 2
        finally:
            srt.kill()
            srt.wait()
        await counts(server, ingest, edge, (0, 0, 0))
