"""Footage that exists and cannot be read is named, with its cure, by every way of asking."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import aiohttp
from typer.testing import CliRunner

from headend.archive import read_timeline
from headend.cli.main import app
from headend.v1.inventory_pb2 import DeleteStreamRequest, ReportStatusRequest
from headend.v1.placement_pb2 import ExplainStreamRequest
from headend.v1.renderer_pb2 import LocateArchiveRequest
from tests.support.fleet import ControlPlane
from tests.support.processes import running_up
from tests.support.video import declare

CAM = {"name": "cam", "dvr": {"retention": "3600s"}}
ADDRESS = {"archive_url": "http://127.0.0.1:9"}
# The code, a part of the cure, and what differs in the stream, the streamer and its report.
CASES = [
    ("disabled", "`headend stream edit cam --set disabled=false`", {"disabled": True}, {}, {}),
    ("recording_off", "give cam `dvr` again", {"dvr": None}, {}, {}),
    ("namespace", "put a and cam in one namespace", {"namespace": "east"}, {}, {}),
    ("labels", "give a the label 'vault'", {"labels": ["required_vault"]}, {}, {}),
    ("not_approved", "`headend approve a`", {}, {"approved": False}, {}),
    ("edge", "kind streamer or dvr", {}, {"kind": "KIND_EDGE"}, {}),
    ("no_archive", "--archive", {}, {}, {"hardware": {}}),
    ("no_address", "give a a private_url", {}, {}, {"endpoints": {}}),
]


async def arrange(server, stream=(), streamer=(), report=()):
    await declare(server, [{"name": "a", "approved": True, **dict(streamer)}], [CAM | dict(stream)])
    told = {"hardware": {"archive_disks": 1}, "archives": {"names": ["cam"]}, "endpoints": ADDRESS} | dict(report)
    await server.inventory.ReportStatus(ReportStatusRequest(streamer="a", **told))
    revision = await ControlPlane(server, server, server).revision()
    located = await server.renderer.LocateArchive(LocateArchiveRequest(name="cam", min_revision=revision))
    return located, await server.placement.ExplainStream(ExplainStreamRequest(stream="cam", min_revision=revision))


async def answers(server, folder):
    """What the three commands and the console say."""
    said = []
    for words in ("timeline cam", f"clip cam --from -1m --to now -o {folder}", "explain cam"):
        done = await asyncio.to_thread(CliRunner().invoke, app, words, env={"HEADEND_SERVER": server.address})
        assert done.exit_code == (0 if words == "explain cam" else 1), done.output
        said.append(done.output)
    async with aiohttp.ClientSession(f"http://{server.http}") as session:
        async with session.get("/console/api/timeline?name=cam&last=1h") as response:
            text = await response.text()
        return [*said, json.loads(text)["unreachable"][0]["why"] if response.ok else text]


async def test_each_cause_is_named_with_its_cure_and_the_cure_works(tmp_path):
    async with running_up(tmp_path, "--signal-lost-after", "4m", "--offline-after", "4m30s") as server:
        for code, cure, *changes in CASES:
            located, explained = await arrange(server, *changes)
            assert [(each.streamer, each.codes) for each in located.unreadable_archives] == [("a", [code])]
            assert explained.unreadable_archives == located.unreadable_archives
            now = datetime.now(UTC)
            timeline = await read_timeline("cam", located, now - timedelta(hours=1), now)
            for text in (timeline.unreachable["a"], *await answers(server, tmp_path)):
                assert cure in text, code

            located, explained = await arrange(server)
            assert [peer.archive_url for peer in located.peers] == [ADDRESS["archive_url"]], code
            assert not located.unreadable_archives
            assert not explained.unreadable_archives

        await server.inventory.DeleteStream(DeleteStreamRequest(name="cam"))
        await ControlPlane(server, server, server).layout()
        url = f"http://{server.http}/console/api/stream?name=cam"
        async with aiohttp.ClientSession() as session, session.get(url) as page:
            for text in (await page.text(), *await answers(server, tmp_path)):
                assert "declare cam again" in text
