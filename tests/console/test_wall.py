"""The wall of thumbnails, in a browser and on real video."""

import pytest
from playwright.async_api import expect

from tests.support.pictures import BLUE, RED, is_near, painted
from tests.support.sources import H264, H265, SILENT, Sources
from tests.support.video import Agent, Camera, declare
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.asyncio(loop_scope="module")]

_CENTRE = "c => [...c.getContext('2d').getImageData(c.width / 2, c.height / 2, 1, 1).data.slice(0, 3)]"


async def test_the_wall_shows_the_cameras_in_view_and_a_dead_one_stands_out(plane, page, tmp_path):
    server, asked = plane.inventory, []
    page.on("request", lambda request: asked.append(request.url))
    await page.set_viewport_size({"width": 360, "height": 700})
    with Sources(tmp_path) as sources:
        async with Agent(tmp_path, "a", plane) as agent, Camera(tmp_path) as camera:
            urls = await sources.side_by_side(
                {
                    "red": lambda s: s.rtsp(f"{H264} {SILENT} {painted(RED)}"),
                    "blue": lambda s: s.rtsp(f"{H265} {SILENT} {painted(BLUE)}"),
                }
            )
            streams = [
                {"name": "a/open", "title": "<b>Lobby</b>", "sources": [urls["red"]], "dvr": {}},
                {"name": "b-private", "sources": [urls["blue"]], "private": True},
                {"name": "c-dying", "sources": [camera.rtsp]},
                {"name": "d-token", "sources": [urls["red"]], "play_token": "a-play-token"},
                *({"name": f"m-{number}", "disabled": True} for number in range(20)),
                {"name": "z-last", "sources": [urls["blue"]]},
            ]
            await declare(plane, [{"name": "a", "namespace": "east"}], [s | {"namespace": "east"} for s in streams])
            await declare(plane, streams=[{"name": "elsewhere"}])
            await agent.live("z-last")
            await page.goto(f"http://{server.http}/#/wall?search=namespace:east")

            def tile(text):
                return page.get_by_role("listitem").filter(has_text=text)

            async def shows(text, colour):
                await expect(canvas := tile(text).locator("canvas")).to_be_visible()
                assert is_near(await canvas.evaluate(_CENTRE), colour)

            await shows("<b>Lobby</b>", RED)
            await shows("b-private", BLUE)
            await shows("d-token", RED)
            await expect(page.get_by_role("listitem")).to_have_count(len(streams))
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360

            await expect(moving := tile("c-dying").locator("canvas")).to_be_visible()
            first = await moving.evaluate("c => c.toDataURL()")
            await eventually(lambda: moving.evaluate("(c, first) => c.toDataURL() !== first", first))
            camera.stop()
            await expect(tile("c-dying")).to_contain_text("the camera")
            await expect(tile("c-dying")).to_have_class("bad")
            await expect(moving).to_be_hidden()
            await expect(page.get_by_text("1 of these 25 failing")).to_be_visible()

            assert not [url for url in asked if "z-last" in url]
            await tile("z-last").scroll_into_view_if_needed()
            await shows("z-last", BLUE)
            assert [url for url in asked if "z-last" in url and f":{agent.ports[4]}/" in url]
            await tile("<b>Lobby</b>").get_by_role("link").click()
            await expect(page).to_have_url(f"http://{server.http}/#/stream/a/open")
