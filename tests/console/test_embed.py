import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from headend.console.embed import embed_routes
from tests.console.driving import SOURCE
from tests.support.video import declare

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_page_may_be_framed_runs_only_its_own_scripts_and_names_a_bad_range():
    app = web.Application()
    app.add_routes(embed_routes())
    async with TestClient(TestServer(app)) as client:
        page, other = await client.get("/embed/east/<b>?token=t0ken"), await client.get("/embed/other")
        assert (page.status, await page.text()) == (200, await other.text())
        policy = page.headers["Content-Security-Policy"].split("; ")
        assert {"default-src 'none'", "script-src 'self'"} <= set(policy)
        assert not any(rule.startswith("frame-ancestors") for rule in policy)
        assert page.headers["Referrer-Policy"] == "no-referrer"
        statuses = [
            (await client.get(f"/player/{file}")).status for file in ("embed.js", "index.html", "..%2Fembed.py")
        ]
        assert statuses == [200, 404, 404]
        for query, says in (("from=20&to=10", "reversed"), ("to=10", "missing"), ("from=soon", "not a time")):
            refused = await client.get(f"/embed/cam?{query}")
            assert (refused.status, says in await refused.text()) == (400, True)


async def test_the_console_makes_a_link_to_just_what_was_asked_for(plane):
    await declare(plane, streams=[{"name": "cam", "sources": [SOURCE], "dvr": {}, "private": True}])
    async with aiohttp.ClientSession(f"http://{plane.inventory.http}") as client:

        async def opened(**wanted):
            made = await (await client.post("/console/api/link", json={"name": "cam", **wanted})).json()
            watch = await (await client.get("/watch/cam", params={"token": made["token"]})).json()
            assert watch["expires"] == made["expires"]
            return watch["live"], watch["archive"], watch["range"]

        times = {"from": "2024-01-01T00:00:00Z", "to": "2024-01-01T00:01:00Z"}
        assert await opened() == (True, False, None)
        assert await opened(opens="archive", expires="7d") == (True, True, None)
        assert await opened(opens="range", **times) == (False, True, times)
        for wanted, says in (
            ({"opens": "all"}, "must be one of"),
            ({"opens": "archive", **times}, "must be range"),
            ({"opens": "range", "from": "20", "to": "10"}, "reversed"),
            ({"opens": "range", "from": "20"}, "missing"),
            ({"expires": "soon"}, "expires"),
            ({"name": 7}, "name"),
        ):
            refused = await client.post("/console/api/link", json={"name": "cam"} | wanted)
            assert (refused.status, says in await refused.text()) == (400, True), wanted
