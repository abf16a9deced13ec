"""What a viewer, an operator and an orchestrator can do with the command and in a browser, on real video."""

import json

import pytest
import pytest_asyncio
from playwright.async_api import expect

from headend.rpc.channel import Target, open_channel
from headend.v1.inventory_pb2 import ApplyRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from tests.access.rig import ADMIN
from tests.console.driving import SOURCE, press, preview, sign_in
from tests.support.processes import run_headend, running_up
from tests.support.video import Agent, Camera, has_frames
from tests.support.waiting import eventually

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.long]

OWN, OTHER = "shops/12/door", "shops/13/door"


class Shops:
    def __init__(self, server):
        self.server = server

    async def run(self, token, *arguments, code=0):
        done = await run_headend(*arguments, "--server", self.server.address, "--token", token)
        assert done.returncode == code, done
        return done.stdout + done.stderr if code else done.stdout

    async def token(self, *arguments):
        return (await self.run(ADMIN, "token", "create", *arguments)).strip()

    async def open(self, page, token, path=""):
        await page.goto(f"http://{self.server.http}/#/{path}")
        await sign_in(page, token)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    (folder / "token").write_text(ADMIN)
    async with (
        running_up(folder, "--admin-token-file", folder / "token") as server,
        Camera(folder) as camera,
        open_channel(Target(server.address, ADMIN)) as channel,
    ):
        sources = {OWN: camera.rtsp, OTHER: SOURCE}
        streams = [{"name": name, "sources": [url], "private": True, "dvr": {}} for name, url in sources.items()]
        machine = {"name": "rack-7", "limits": {"cpu_percent": 100}}
        await InventoryServiceStub(channel).Apply(iter([ApplyRequest(streamers=[machine], streams=streams)]))
        shops = Shops(server)
        async with Agent(folder, "rack-7", server, "--token", await shops.token("streamer", "rack-7")):
            yield shops


async def test_a_viewer_watches_its_own_shop_and_is_offered_nothing_else(shops, page):
    token = await shops.token("viewer", "--streams", "shops/12/*", "--expires", "30d")
    [row] = [row for row in json.loads(await shops.run(ADMIN, "token", "list", "--json"))["tokens"] if row["streams"]]
    assert (row["role"], row["streams"], row["state"]) == ("viewer", ["shops/12/*"], "active")
    assert row["expire_time"] in await shops.run(ADMIN, "token", "list")
    await has_frames(f"http://{shops.server.http}/play/{OWN}?token={token}")
    listed = await shops.run(token, "stream", "list") + await shops.run(token, "stream", "get", OWN)
    assert (OWN in listed, OTHER in listed, "rack-7" in listed) == (True, False, False)
    assert "not for the stream" in await shops.run(token, "link", OTHER, code=1)

    await shops.open(page, token)
    await expect(page.get_by_role("navigation").get_by_role("link").first).to_have_text("Wall")
    await expect(page.get_by_role("link", name="Fleet")).to_have_count(0)
    await expect(page.locator("ul.wall li")).to_have_count(1)
    await expect(page.locator("live-thumbnail canvas")).to_be_visible(timeout=60_000)
    await page.locator("ul.wall a").click()
    await expect(page.get_by_role("region", name="Player")).to_be_visible()
    video = page.locator("headend-player video").first
    await eventually(lambda: video.evaluate("(video) => video.getVideoPlaybackQuality().totalVideoFrames > 2"), 60)
    await expect(page.locator("main")).not_to_contain_text("rack-7")
    await page.goto(f"http://{shops.server.http}/#/stream/{OTHER}")
    await expect(page.get_by_role("alert")).to_contain_text("not for the stream")


async def test_an_operator_edits_and_drains_and_is_told_what_needs_an_admin(shops, page):
    token = await shops.token("operator")
    await shops.run(token, "stream", "edit", OTHER, "--set", "dvr.retention=30d", "--yes")
    refused = await shops.run(token, "stream", "edit", OTHER, "--set", "dvr.retention=1d", "--yes", code=1)
    assert "an operator may not shorten the retention" in refused
    await shops.run(token, "drain", "rack-7", "--detach")
    await shops.run(token, "uncordon", "rack-7")
    await shops.open(page, token, f"stream/{OTHER}")
    dialog = await preview(page, "Labels", "west")
    await press(dialog, "Save")
    await expect(dialog).to_be_hidden()
    assert json.loads(await shops.run(token, "stream", "get", OTHER, "--json"))["labels"] == ["west"]


async def test_an_orchestrator_gets_the_operations_alone(shops, page):
    await shops.open(page, await shops.token("orchestrator"), "fleet")
    await expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Operations"])
    await expect(page.locator(".update-status")).to_have_text("Live")
