"""The lists in a browser: searches, counts and filters, on a desk and on a phone."""

import pytest
from playwright.async_api import expect

from headend.v1.streamer_pb2 import StreamStatus
from tests.console.driving import card
from tests.console.test_pages import site, visit
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

LONG = "recorder-" + "x" * 120


async def test_lists_find_count_and_filter_and_fit_a_phone(page, plane):
    streamers = [{"name": LONG, "labels": ["roof", "y" * 60]}]
    streams = [
        {"name": "alps/gate", "title": "Zürich lobby door"},
        {"name": "alps/dark", "title": "Door to the lobby"},
        {"name": "alps/typo", "labels": ["required_rooof"]},
    ]
    async with site(plane, "alps", streamers, streams) as fleet:
        machine, error = fleet[LONG], "the camera refused the password"
        await eventually(lambda: len(machine.roles) == 2)
        live = StreamStatus(name="alps/gate", role="ROLE_INGEST", state="STREAM_STATE_LIVE")
        dark = StreamStatus(name="alps/dark", role="ROLE_INGEST", state="STREAM_STATE_FAILING", error=error)
        machine.reporter.update(streams=[live, dark])
        found, box = card(page, "Streams").locator("tbody td a[href*='#/stream/']"), page.get_by_role("searchbox")

        await visit(page, plane, "streams?search=kind:edge")
        await expect(card(page, "Streams")).to_contain_text("on the Fleet page")
        for typed, names in (
            ("zurich", ["alps/gate"]),
            ("namespace: alps state:failing", ["alps/dark"]),
            ('"Lobby door"', ["alps/gate"]),
        ):
            await box.fill(typed)
            await expect(found).to_have_text(names)
        await box.fill("")
        await expect(found).to_have_count(3)
        await page.get_by_role("button", name="Failing (1)").click()
        await expect(found).to_have_text(["alps/dark"])

        await visit(page, plane, "stream/alps/dark?tab=why")
        await expect(card(page, "Video and sound")).to_contain_text("refused the password")

        await visit(page, plane, "unmet?search=TYPO")
        for text in ("alps/typo", "did you mean 'roof'", "1 stream"):
            await expect(card(page, "Unmet demands")).to_contain_text(text)
        await box.fill("gate")
        await expect(card(page, "Unmet demands")).to_contain_text("0 streams")

        await visit(page, plane, "fleet?search=connection: online")
        await expect(page.get_by_role("columnheader", name="Archive")).to_be_in_viewport(ratio=1)
        await page.set_viewport_size({"width": 360, "height": 740})
        for address in ("fleet", "streams", "stream/alps/dark", f"streamer/{LONG}", "unmet", "operations"):
            await visit(page, plane, address)
            await expect(page.locator(".stack .card").first).to_be_visible()
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360, address
