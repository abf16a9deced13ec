"""The player in Chromium, on real video. tests/console/test_pages.py has the one case that `make test` runs."""

import contextlib
import json
import re
import time
from datetime import datetime

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as OtherSite
from playwright.async_api import expect

from tests.access.rig import certificates
from tests.console.driving import SOURCE, press
from tests.console.watching import frames_advance, message, player, plays_past, point_at, shown_time
from tests.support.fleet import embedded
from tests.support.processes import Server, run_headend
from tests.support.programs import require, spawn
from tests.support.video import Agent, Camera, declare, decoded_frames
from tests.support.waiting import eventually

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.long]

TITLE = "<img src=x onerror=alert(1)> Gate"


async def output(server, *arguments):
    done = await run_headend(*arguments, "--json", "--server", server.address)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def stretches(server, token, since):
    async with aiohttp.ClientSession() as web_client:
        watch = await (await web_client.get(f"http://{server.http}/watch/cam", params={"token": token})).json()
        query = {"stream": "cam", "token": token, "from": str(since), "to": str(time.time())}
        found = await (await web_client.get(f"{watch['view']}/v1/view/timeline.json", params=query)).json()
    return [
        [datetime.fromisoformat(each[edge]).timestamp() for edge in ("start", "end")] for each in found["stretches"]
    ]


@contextlib.asynccontextmanager
async def framed(page, address):
    """Opens a page of another origin that holds `address` in an iframe."""

    async def home(_):
        return web.Response(text=f'<iframe src="{address}" width=800 height=600></iframe>', content_type="text/html")

    app = web.Application()
    app.router.add_get("/", home)
    async with OtherSite(app) as other:
        await page.goto(f"http://localhost:{other.port}/")
        yield page.frame_locator("iframe")


@pytest.mark.timeout(400)
async def test_a_viewer_watches_through_a_failover_and_scrubs_back_across_it(page, tmp_path):
    began = time.time()
    async with (
        embedded(tmp_path, "--signal-lost-after", "3s", "--offline-after", "5s") as plane,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "a", plane) as first,
        Agent(tmp_path, "b", plane) as second,
        Agent(tmp_path, "edge", plane, archive=False) as edge,
    ):
        server = plane.inventory
        stream = {"name": "cam", "title": TITLE, "sources": [camera.rtsp], "dvr": {}, "private": True}
        await declare(plane, [{"name": "a"}, {"name": "edge", "kind": "KIND_EDGE"}], [stream])
        await first.live("cam")
        await declare(plane, [{"name": "b"}])
        await second.online()
        await edge.online()
        token = (await output(server, "link", "cam", "--archive"))["token"]
        requested, loads = [], []
        page.on("request", lambda request: requested.append((request.resource_type, request.url)))
        page.on("load", loads.append)

        # The first viewer of an idle edge. The page's polling leaves the video alone.
        await page.goto(f"http://{server.http}/#/stream/cam")
        await frames_advance(page)
        source = await page.locator("video").get_attribute("src")
        for _ in range(3):
            await page.wait_for_event("response", lambda response: "/api/stream?" in response.url)
        assert await page.locator("video").get_attribute("src") == source
        assert any(url.startswith(edge.hls("cam")) for _, url in requested)

        await first.kill()
        await expect(message(page)).to_contain_text("keeps trying")
        await second.live("cam")
        await frames_advance(page)
        first.start()

        async def both_parts():
            found = await stretches(server, token, began)
            return len(found) == 2 and found[1][1] - found[1][0] > 10 and found

        (_, failed), (resumed, _) = await eventually(both_parts, 60)
        await expect(page.locator(".recorded span")).to_have_count(2)

        # From one machine's footage, over the gap, into the other's.
        await page.mouse.click(*await point_at(page, failed - 4))
        await frames_advance(page)
        assert failed - 7 < await shown_time(page) < failed + 1
        clicked = time.monotonic()
        await plays_past(page, resumed + 1)
        assert time.monotonic() - clicked < resumed - failed + 4, "it sat through the gap"
        await frames_advance(page)

        await page.mouse.move(*await point_at(page, failed - 3))
        await page.mouse.down()
        await page.mouse.move(*await point_at(page, resumed + 4), steps=3)
        await page.mouse.up()
        async with page.expect_download() as download:
            await page.get_by_role("link", name="Download").click()
        assert 40 <= await decoded_frames(await (await download.value).path(), None) <= 120

        await press(page, "Copy link")
        await press(page, "Copy")
        copied = await page.get_by_label("Link", exact=True).input_value()

        timeline = page.get_by_role("slider", name="Timeline")
        await timeline.press("Escape")
        await timeline.press("End")
        await expect(timeline).to_have_attribute("aria-valuetext", "Live")
        await timeline.press("Home")
        await frames_advance(page)
        assert await shown_time(page) < failed
        await timeline.press("Space")
        await expect(player(page)).to_have_attribute("data-state", "paused")
        await timeline.press("Shift+ArrowRight")
        await expect(page.locator(".range")).to_contain_text("5 seconds")
        assert len(loads) == 1
        assert all(url.startswith(f"http://{server.http}/") for kind, url in requested if kind == "script")

        # The copied link plays its range to the end on another site, and offers nothing else.
        async with framed(page, copied) as frame:
            await frames_advance(frame)
            await expect(frame.get_by_role("heading")).to_have_text(TITLE)
            await expect(frame.get_by_role("button", name="Live")).to_have_count(0)
            await expect(player(frame)).to_have_attribute("data-state", "ended")
            assert await shown_time(frame) > resumed

        # On a phone, and on with the control plane down.
        await page.set_viewport_size({"width": 360, "height": 640})
        await page.goto(f"http://{server.http}/embed/cam?token={token}")
        await frames_advance(page)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360
        await expect(page.locator(".recorded span")).to_have_count(2)
        await server.kill()
        await page.mouse.click(*await point_at(page, resumed + 4))
        await frames_advance(page)
        assert await shown_time(page) > resumed


async def test_the_player_says_why_it_has_no_picture(page, plane, tmp_path):
    server = plane.inventory
    async with Camera(tmp_path) as camera, Agent(tmp_path, "a", plane) as agent:
        streams = [
            {"name": "open", "sources": [camera.rtsp], "dvr": {}},
            {"name": "closed", "sources": [camera.rtsp], "private": True},
            {"name": "dead", "sources": [SOURCE]},
            {"name": "hevc", "sources": ["publish://"], "publish_key": "k3y"},
        ]
        await declare(plane, [{"name": "a"}], streams)
        await agent.live("closed")

        async def says(address, words):
            await page.goto(f"http://{server.http}/embed/{address}")
            await expect(message(page)).to_contain_text(re.compile(words, re.DOTALL), timeout=60_000)

        await says("dead", "source cannot be reached.*camera or encoder is on")
        await says("closed", "private and needs a link.*headend link")
        await says("absent", "no stream named")
        await says(f"open?from={time.time() - 5:.0f}", "archive needs a link")
        other = (await output(server, "link", "open"))["token"]
        await says(f"closed?token={other}", "for another stream")
        await page.goto(f"http://{server.http}/embed/open?from=20&to=10")
        await expect(page.locator("body")).to_contain_text("reversed")

        await says("hevc", "No encoder is sending")
        pattern = "-re -f lavfi -i testsrc=size=160x90:rate=10 -c:v libx265 -preset ultrafast -pix_fmt yuv420p -g 10"
        push = f"-x265-params log-level=none -f rtsp -rtsp_transport tcp {agent.rtsp('hevc')}?token=k3y"
        encoder = spawn([require("ffmpeg"), "-nostdin", "-v", "error", *pattern.split(), *push.split()])
        try:
            if await page.evaluate("""MediaSource.isTypeSupported('video/mp4; codecs="hvc1.1.6.L93.B0"')"""):
                await frames_advance(page)
            else:
                await expect(message(page)).to_contain_text(re.compile(r"cannot play H\.265.*H\.264"))
        finally:
            encoder.kill()
            encoder.wait()

        brief = (await output(server, "link", "closed", "--expires", "15s"))["token"]
        await page.goto(f"http://{server.http}/embed/closed?token={brief}")
        await frames_advance(page)
        await expect(message(page)).to_contain_text(re.compile("link has expired.*new link"))

        # A build without hls.js. The browser's own player taints a canvas, so its frames are counted.
        await page.route("**/hls.js", lambda route: route.fulfill(status=404))
        await page.goto(f"http://{server.http}/embed/open")
        video = page.locator("video")
        if await video.evaluate("video => video.canPlayType('application/vnd.apple.mpegurl')"):
            await eventually(lambda: video.evaluate("video => video.getVideoPlaybackQuality().totalVideoFrames > 30"))
            assert (await video.get_attribute("src")).startswith(agent.hls("open"))
        else:
            await expect(message(page)).to_contain_text("no HLS of its own")


async def test_it_plays_over_tls_and_switches_renditions(browser, tmp_path):
    certificates(tmp_path)
    media = "--media-cert", tmp_path / "server.pem", "--media-key", tmp_path / "server.key"
    secure = "--tls-cert", tmp_path / "server.pem", "--tls-key", tmp_path / "server.key"
    async with (
        embedded(tmp_path) as plane,
        Server(tmp_path, "serve", "console", "--server", plane.inventory.address, *secure) as console,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "a", plane, *media) as agent,
        await browser.new_context(ignore_https_errors=True) as context,
    ):
        renditions = [{"height": 90, "video_kbps": 200}, {"height": 72, "video_kbps": 100}]
        stream = {"name": "cam", "sources": [camera.rtsp], "dvr": {}, "transcode": {"renditions": renditions}}
        await declare(plane, [{"name": "a"}], [stream | {"cpu_percent": 0}])
        await agent.live("cam")
        origin = await eventually(lambda: re.search(r"https://[\d.:]+", console.output()))
        page, requested = await context.new_page(), []
        page.on("request", lambda request: requested.append(request.url))
        await page.goto(f"{origin[0]}/#/stream/cam")
        await frames_advance(page)
        for height in (72, 90):
            await page.get_by_label("Quality").select_option(label=f"{height}p")
            await expect(page.locator("video")).to_have_js_property("videoHeight", height)
            await frames_advance(page)
        await page.get_by_role("slider", name="Timeline").press("Home")
        await frames_advance(page)
        assert await shown_time(page)
        assert {url.partition(":")[0] for url in requested} <= {"https", "blob"}

        async def in_clear(route):
            answer = await route.fetch()
            await route.fulfill(json=await answer.json() | {"hls": "http://streamer.invalid/cam/index.m3u8"})

        await page.route("**/watch/*", in_clear)
        await press(page, "Live")
        await expect(message(page)).to_contain_text(re.compile("not encrypted.*--media-cert"))
