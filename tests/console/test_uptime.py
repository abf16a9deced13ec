"""An outage in the console, in its CSV, and in the commands."""

import csv
import io

import pytest
from playwright.async_api import expect

from headend.v1.streamer_pb2 import StreamStatus
from tests.cli.rig import Operator
from tests.console.driving import ask, card, press, row
from tests.console.test_pages import site, visit
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

TITLE, ERROR = "=1+1 <b>Zürich</b>", "the camera refused the password"


async def test_an_outage_is_listed_with_its_cause_and_saved_as_csv(page, plane, tmp_path):
    async with site(plane, "alps", [{"name": "m"}], [{"name": "alps/dark", "title": TITLE}, {"name": "gate"}]) as fleet:
        await eventually(lambda: len(fleet["m"].roles) == 2)
        live = StreamStatus(name="gate", role="ROLE_INGEST", state="STREAM_STATE_LIVE")
        dark = StreamStatus(name="alps/dark", role="ROLE_INGEST", state="STREAM_STATE_FAILING", error=ERROR)
        fleet["m"].reporter.update(streams=[live, dark])

        await visit(page, plane, "uptime")
        await expect(row(card(page, "Uptime"), "gate")).to_contain_text("100%")
        await press(page, "Troubled")
        await expect(card(page, "Uptime").locator("tbody td bdi")).to_have_text([TITLE])
        async with page.expect_download() as download:
            await press(page, "Shares as CSV")
        (saved,) = csv.DictReader(io.StringIO((await (await download.value).path()).read_text("utf-8-sig")))
        assert (saved["stream"], saved["title"], saved["outages"]) == ("alps/dark", f"'{TITLE}", "1")
        await page.get_by_role("link", name="alps/dark").click()
        await expect(row(card(page, "Outages"), ERROR)).to_contain_text("so far")
        for query in ("last=91d", "from=2030-01-01&to=x", "search=zone:a"):
            assert (await ask(plane.inventory, f"/console/api/uptime-csv?{query}"))[0] == 400

        operator = Operator(plane.inventory, tmp_path)
        (printed,) = csv.DictReader(await operator.lines("uptime", "alps/*", "--outages", "--csv"))
        assert (printed["title"], printed["cause"], printed["ongoing"]) == (f"'{TITLE}", f"on m: {ERROR}", "true")
        for command in ("uptime", "history"):
            (line,) = [line for line in await operator.lines(command, "alps/dark") if ERROR in line]
            assert " outage " in line
        await operator.run("uptime", "--from", "now", code=2)
