"""docs/managing.md, run from top to bottom on the fleet of examples/two-sites.yaml."""

import asyncio
import json
import re
import shlex

from typer.testing import CliRunner

from headend.cli.main import app
from headend.clusterfile import read_cluster
from headend.model.streamer import Status
from headend.v1.inventory_pb2 import ApplyRequest, ReportStatusRequest
from headend.wire.streamers import streamer_to_proto
from tests.support.fleet import ControlPlane
from tests.support.manual import blocks
from tests.support.processes import running_up
from tests.support.programs import ROOT

FLEET = ROOT / "examples/two-sites.yaml"
MISTYPED = {"name": "harbour/radar", "namespace": "harbour", "sources": ["publish://"], "labels": ["required_qauy"]}
FAILING = {("harbour/crane-2", "ingest"): "the source answered 401 Unauthorized"}


async def headend(server, *arguments, text=None):
    flags = {"HEADEND_SERVER": server.address}
    done = await asyncio.to_thread(CliRunner().invoke, app, arguments, text, flags, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


async def report(server, statuses):
    """Each machine says what the file says of it, and that it runs what it was given."""
    plane = ControlPlane(server, server, server)
    layout = await plane.layout()
    for name, status in statuses.items():
        entries = [
            {"name": stream, "role": f"ROLE_{role.upper()}", "state": "STREAM_STATE_LIVE"}
            | ({"state": "STREAM_STATE_FAILING", "error": error} if (error := FAILING.get((stream, role))) else {})
            for (stream, streamer), role in layout.items()
            if streamer == name
        ]
        request = ReportStatusRequest(
            streamer=name,
            load={key: getattr(status, key) for key in ("cpu_percent", "network_kbps", "dvr_percent")},
            hardware={"gpus": status.gpus, "archive_disks": status.archive_disks},
            archives={"names": status.archives},
            streams={"entries": entries},
        )
        await server.inventory.ReportStatus(request)
    await plane.layout()


async def start_fleet(server):
    """The machines are online before there are streams, so that the first to report does not take them all."""
    cluster = read_cluster(str(FLEET))
    statuses = {streamer.name: cluster.statuses.get(streamer.name, Status()) for streamer in cluster.streamers}
    await server.inventory.Apply([ApplyRequest(streamers=map(streamer_to_proto, cluster.streamers))])
    await report(server, statuses)
    await headend(server, "apply", str(FLEET))
    await headend(server, "apply", "-", text=json.dumps({"streams": [MISTYPED]}))
    await report(server, statuses)


def timeless(text):
    """Times and revisions differ from run to run, and a column is as wide as its times."""
    text = re.sub(r"\d{4}-\d\d-\d\dT\S+", "TIME", re.sub(r"revision \d+", "revision N", text))
    text = re.sub(r", with \d+ interruptions?|.*TIME +(outage|not_recorded) .*\n", "", text)  # if a handover timed out
    return [line.split() for line in text.splitlines()]


async def test_each_command_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = set()
    async with running_up(tmp_path, "--signal-lost-after", "4m", "--offline-after", "4m30s") as server:
        await start_fleet(server)
        for language, text in blocks("docs/managing.md"):
            if language == "yaml" and (named := re.match(r"# (\S+\.yaml)\n", text)):
                (tmp_path / named[1]).write_text(text)
            for example in re.split(r"(?m)^\$ headend ", text)[1:] if language == "console" else ():
                command, _, shown = example.partition("\n")
                arguments = shlex.split(command)
                printed = await headend(server, *arguments)
                assert timeless(printed) == timeless(shown), f"$ headend {command}\n{printed}"
                ran.add(arguments[0])
    assert ran >= {"status", "explain", "apply", "history", "what-if", "drain", "stream", "streamer"}
