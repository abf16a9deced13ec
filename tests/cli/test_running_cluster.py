"""The client commands against `headend up`."""

import asyncio
import json
import signal

import pytest

from headend.v1.inventory_pb2 import DeleteStreamRequest, ReportStatusRequest
from tests.support.processes import running_up

CLUSTER = """
streamers: [{name: a, private_url: "rtsp://127.0.0.1:9"}]
streams:
  - name: cam
    sources: ["rtsp://admin:hunter2 $x@127.0.0.1:9/main?key=hunter2"]
    play_token: hunter2
    transcode: {height: 720}
    dvr: {retention: 36h}
  - {name: far, labels: [required_far], sources: ["publish://"]}
"""
UNMET = [{"stream": "far", "role": "ingest", "missing": 1, "reasons": {"labels": 1}}]


@pytest.fixture
async def server(tmp_path):
    async with running_up(tmp_path, "--signal-lost-after", "4m", "--offline-after", "5m") as server:
        await server.inventory.ReportStatus(ReportStatusRequest(streamer="a", hardware={"archive_disks": 1}))
        yield server


@pytest.fixture
def run(headend, server):
    async def run(*arguments, text=""):
        done = await asyncio.to_thread(headend, *arguments, "--server", server.address, text=text)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


async def next_line(process):
    return await asyncio.to_thread(process.stdout.readline)


async def test_apply_reports_what_it_did_and_layout_shows_the_effect_at_once(run):
    applied = json.loads(await run("apply", "-", "--json", text=CLUSTER))
    assert applied["streams"] == {"created": 2, "replaced": 0, "unchanged": 0, "deleted": 0}
    assert (applied["planned"], applied["unmet"]) == (True, UNMET)
    assert json.loads(await run("layout", "--json")) == {
        "assignments": [{"stream": "cam", "streamer": "a", "role": "ingest"}],
        "unmet": UNMET,
        "stages": [{"stream": "cam", "streamer": "a", "stage": "assigned", "error": ""}],
        "handovers": [],
    }

    without_far = CLUSTER.rpartition("  - {name: far")[0]
    assert "streams: 0 created, 0 replaced, 1 unchanged, 0 deleted" in await run("apply", "-", text=without_far)
    assert (await run("apply", "-", "--prune", text=without_far)).splitlines() == [
        "streamers: 0 created, 0 replaced, 1 unchanged, 0 deleted",
        "streams: 0 created, 0 replaced, 1 unchanged, 1 deleted",
        "0 unmet demands",
    ]

    stranded = [{"name": f"lost-{index}", "namespace": "none", "sources": ["publish://"]} for index in range(30)]
    lines = (await run("apply", "-", text=json.dumps({"streams": stranded}))).splitlines()
    assert lines[2].startswith("the first 20 unmet demands")
    assert sum("lost-" in line for line in lines) == 20


async def test_watch_shows_changes_without_secrets_and_outlives_a_restart(headend, server, run):
    layout, config, config_json = watches = [
        headend.start("watch", *arguments, "--server", server.address) for arguments in ([], ["a"], ["a", "--json"])
    ]
    assert "watching 0 assignments" in await next_line(layout)
    assert "snapshot of 0 streams" in await next_line(config)
    assert json.loads(await next_line(config_json))["snapshot"]

    await run("apply", "-", text=CLUSTER)
    assert (await next_line(layout)).endswith("add     cam  ingest on a  (demand)\n")
    details = "from rtsp://***@127.0.0.1:9/***, transcodes to h264 on the cpu, records, serves its archive, keeps 1d12h"
    assert details in await next_line(config)
    line = await next_line(config_json)
    assert "hunter2" not in line
    assert [(stream["name"], stream["role"]) for stream in json.loads(line)["streams"]] == [("cam", "ingest")]

    await server.restart(signal.SIGTERM)
    assert "watching 1 assignment" in await next_line(layout)
    await server.inventory.DeleteStream(DeleteStreamRequest(name="cam"), wait_for_ready=True)
    assert (await next_line(layout)).endswith("remove  cam  ingest on a  (stream_removed)\n")

    for watch in watches:
        watch.send_signal(signal.SIGINT)
    for watch in watches:
        errors = (await asyncio.to_thread(watch.communicate, timeout=60))[1]
        assert watch.returncode == 130
        assert [line.rpartition("; ")[2] for line in errors.splitlines()] == ["reconnecting"]
