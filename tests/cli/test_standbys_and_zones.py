"""Standbys, zones, pre-emption and the size of disks, as an operator sets and sees them."""

import aiohttp
import grpc
import pytest
import pytest_asyncio
import yaml

from headend.v1 import inventory_pb2 as api
from headend.v1.layout_pb2 import CAUSE_NO_DEMAND
from headend.v1.placement_pb2 import PreviewChangeRequest
from tests.cli.rig import Operator
from tests.support.processes import running_up

pytestmark = pytest.mark.asyncio(loop_scope="module")

SOURCES = ["rtsp://127.0.0.1:9/none"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def server(tmp_path_factory):
    async with running_up(tmp_path_factory.mktemp("zones"), "--signal-lost-after", "4m", "--offline-after", "5m") as up:
        yield up


@pytest_asyncio.fixture(loop_scope="module")
async def operator(server, tmp_path):
    await server.inventory.Apply(iter([api.ApplyRequest(prune=True)]))
    return Operator(server, tmp_path)


async def declare(operator, streamers, streams, **hardware):
    await operator.run("apply", "-", file={"streamers": streamers})
    for each in streamers:
        await operator.report(each["name"], hardware={"archive_disks": 1, "knows_standby": True, **hardware})
    return await operator.run("apply", "-", file={"streams": [{"sources": SOURCES, **each} for each in streams]})


async def new_settings(operator):
    stream, streamer = await operator.json("stream", "get", "tv"), await operator.json("streamer", "get", "a")
    return stream["standby"], stream["preemption"], streamer["zone"]


async def standby_reports(operator, streamer, state, error=""):
    entry = {"name": "tv", "role": "ROLE_STANDBY", "state": f"STREAM_STATE_{state}", "error": error}
    await operator.report(streamer, streams={"entries": [entry]})


async def test_a_write_that_leaves_the_settings_out_keeps_them_and_its_preview_agrees(operator):
    await declare(
        operator, [{"name": "a", "zone": "r1"}, {"name": "b"}], [{"name": "tv", "standby": True, "preemption": "move"}]
    )
    inventory, placement = operator.server.inventory, operator.server.placement
    for title, flags in enumerate([{}, {"as_updates": True}, {"keep_cordoned": ["a"]}]):
        streams = [{"name": "tv", "sources": SOURCES, "title": str(title)}]
        old = {"streams": streams, "streamers": [{"name": "a", "labels": [f"x{title}"]}], **flags}
        preview = PreviewChangeRequest(**old, lose_zones=["r1"])
        (answer,) = [part async for part in placement.PreviewChange(iter([preview]))]
        assert answer.lost_streamers == ["a"]
        assert CAUSE_NO_DEMAND not in [change.cause for change in answer.changes]
        await inventory.Apply(iter([api.ApplyRequest(**old)]))
        assert await new_settings(operator) == (True, "move", "r1")
    whole = {"paths": ["*"]}
    await inventory.UpdateStream(api.UpdateStreamRequest(stream={"name": "tv", "title": "t"}, update_mask=whole))
    await inventory.UpdateStreamer(api.UpdateStreamerRequest(streamer={"name": "a"}, update_mask=whole))
    assert await new_settings(operator) == (True, "move", "r1")


@pytest.mark.long
async def test_every_command_that_sets_them_can_also_unset_them(operator):
    streamer, stream = {"name": "a", "zone": "r1"}, {"name": "tv", "standby": True, "preemption": "stop"}
    await declare(operator, [streamer, {"name": "b"}], [stream])
    exported = (await operator.run("export")).stdout
    assert yaml.safe_load(exported)["streams"] == [stream | {"sources": SOURCES}]
    assert [row["name"] for row in (await operator.json("streamer", "list", "zone=r*"))["streamers"]] == ["a"]
    for terms, count in (("standby=true preemption=stop", 1), ("standby=false", 0), ("preemption=none", 0)):
        assert len((await operator.json("stream", "list", terms))["streams"]) == count

    await operator.run("cordon", "a")
    plain = {"streamers": [{"name": "a"}], "streams": [{"name": "tv", "sources": SOURCES}]}
    dry = await operator.json("apply", "-", "--dry-run", file=plain)
    assert [row["field"] for row in dry["differences"]] == ["zone", "standby", "preemption"]
    await operator.run("apply", "-", file=plain)
    assert await new_settings(operator) == (False, "none", "")

    for tv, a in ((["tv"], ["a"]), (["--where", "name=tv"], ["--where", "name=a"])):
        await operator.run("apply", "-", file=exported)
        assert await new_settings(operator) == (True, "stop", "r1")
        unset = ("stream", "edit", *tv, "--set", "standby=", "--set", "preemption=none")
        assert [row["role"] for row in (await operator.json(*unset, "--dry-run"))["changes"]] == ["standby"]
        await operator.run(*unset)
        await operator.run("streamer", "edit", *a, "--set", "zone=")
        assert await new_settings(operator) == (False, "none", "")

    revision = (await operator.json("apply", "-", file=exported))["revision"]
    undone = await operator.json("undo", str(revision), "--dry-run")
    assert [row["role"] for row in undone["changes"]] == ["standby"]
    await operator.run("undo", str(revision), "--yes")
    assert await new_settings(operator) == (False, "none", "")

    await operator.run("import", "-", "--yes", file="name,Standby,Preemption\ntv,x,Move\n")
    assert await new_settings(operator) == (True, "move", "")


async def test_bad_values_are_refused_by_name(operator):
    file = {"streamers": [{"name": "a", "zone": "rack 1"}], "streams": [{"name": "tv", "preemption": "moves"}]}
    refused = (await operator.run("apply", "-", file=file, code=2)).stderr
    assert "must be one word" in refused
    assert "did you mean 'move'" in refused
    for size in (-1, float("nan"), float("inf")):
        with pytest.raises(grpc.aio.AioRpcError, match=r"hardware\.archive_gb"):
            await operator.report("a", hardware={"archive_gb": size})


async def test_a_standby_is_ready_only_while_its_streamer_has_video(operator):
    streamers = [{"name": "a", "labels": ["x"], "zone": "r1"}, {"name": "b", "zone": "r2"}]
    await declare(
        operator, streamers, [{"name": "tv", "standby": True, "labels": ["preferred_x"]}], knows_standby=False
    )

    async def shown(state, words):
        assert f"standby: {words}" in await operator.lines("explain", "tv")
        status, ready = await operator.lines("status"), int(state == "ready")
        assert f"{ready} of 1 standby ready" in status[0]
        assert sum(line.startswith("tv standby ") for line in status) == 1 - ready
        assert f"tv {words}" in await operator.lines("what-if", "--zone", "r1")
        assert (f"tv {words}" in await operator.lines("what-if")) != ready
        assert [each["state"] for each in (await operator.json("what-if", "a"))["standbys"]] == [state]

    await shown("unplaced", "not ready: no streamer can take it (2 without an agent that knows the role)")
    await operator.report("b", hardware={"knows_standby": True}, streams={"entries": []})
    await shown("starting", "not ready: b has not applied it yet")
    await standby_reports(operator, "b", "FAILING", "453 too many connections")
    await shown("failing", "not ready: it fails on b: 453 too many connections")
    await standby_reports(operator, "b", "LIVE")
    await shown("ready", "ready on b")
    assert "tv not ready: b would be lost too" in await operator.lines("what-if", "--zone", "r1", "--zone", "r2")
    misspelt = await operator.run("what-if", "--zone", "r11", code=1)
    assert "no streamer is in the zone 'r11': did you mean 'r1'? `headend" in misspelt.stderr
    assert "must not be empty" in (await operator.run("what-if", "--zone", "", code=2)).stderr
    async with aiohttp.request("GET", f"http://{operator.server.http}/metrics") as response:
        series = [line for line in (await response.text()).splitlines() if line.startswith("headend_standbys{")]
    assert {line.split('state="')[1].split('"')[0] for line in series if float(line.split()[-1])} == {"ready"}


async def test_copies_that_share_a_zone_are_named_until_they_are_parted(operator):
    streamers = [{"name": "a", "zone": "r1"}, {"name": "b", "zone": "r1"}]
    await declare(operator, streamers, [{"name": "cam", "dvr": {"backups": 1}}])
    await declare(operator, [{"name": "c", "zone": "r2"}], [])
    assert (await operator.lines("status"))[0].startswith(
        "warning: The zone r1 holds more than one copy of the archive of cam."
    )
    explained = await operator.json("explain", "cam")
    assert "holds the ingest on a and the dvr_backup on b" in explained["warnings"][0]["message"]
    details = {each["streamer"]: each["detail"] for each in explained["roles"][1]["verdicts"]}
    assert details["b"].startswith("shares the zone r1 with another copy, ")
    assert details["c"].startswith("zone r2, ")
    await operator.run("rebalance", "--yes")
    assert (await operator.json("status"))["warnings"] == []


async def test_a_preview_warns_once_of_copies_that_would_share_a_zone_and_stops_no_write(operator):
    await declare(operator, [{"name": "a", "zone": "r1"}, {"name": "b"}], [{"name": "tv", "standby": True}])
    said = "warning: The zone r1 would hold both the ingest and the standby of tv."
    assert said in (await operator.run("streamer", "edit", "b", "--set", "zone=r1", "--refuse-harm")).stderr
    assert (await operator.json("stream", "edit", "tv", "--set", "title=x", "--dry-run"))["warnings"] == []


async def test_plan_gives_the_same_advice_beside_its_json(operator):
    streamers = [{"name": name, "zone": "r1", "status": {"archive_disks": 1}} for name in "ab"]
    streamers[0]["status"]["archive_gb"] = 240
    streams = [{"name": "cam", "sources": SOURCES, "dvr": {"retention": "30d", "backups": 1}}]
    done = await operator.run("plan", "-", "--json", file={"streamers": streamers, "streams": streams})
    assert len(yaml.safe_load(done.stdout)["assignments"]) == 2
    assert "a could not keep its retentions: its 240 GB hold 5 days" in done.stderr
    assert "The zone r1 would hold more than one copy of the archive of cam." in done.stderr


async def test_what_if_counts_a_stream_that_would_be_stopped_for_a_lost_one(operator):
    streamers = [{"name": name, "labels": [name], "limits": {"streams": 1}} for name in "ab"]
    tv = {"name": "tv", "labels": ["preferred_a"], "priority": 1, "preemption": "stop"}
    await declare(operator, streamers, [tv, {"name": "cam"}])
    critical = (await operator.json("what-if"))["critical_streamers"]
    assert [row["streamer"] for row in critical] == ["a", "b"]
    assert "warning: cam would stop: it would give way to a stream of higher priority." in await operator.lines(
        "what-if", "a"
    )


async def test_a_standby_with_disks_is_not_taken_for_a_recorder(operator):
    streamers = [{"name": "a", "labels": ["x"]}, {"name": "b"}, {"name": "rec", "kind": "dvr"}]
    await declare(operator, streamers, [{"name": "tv", "standby": True, "dvr": {}, "labels": ["preferred_x"]}])
    await operator.report("a", hardware={"knows_standby": True})
    assert [row["kind"] for row in (await operator.json("what-if", "rec"))["warnings"]] == ["recording_stops"]


async def test_a_disk_that_is_too_small_is_named_with_its_days_and_stops_no_write(operator):
    # 4,000 kbit/s fill 43.2 GB a day, and the limit is 90% of 240 GB.
    applied = await declare(operator, [{"name": "a"}], [{"name": "cam", "dvr": {"retention": "4d"}}], archive_gb=240)
    assert "warning" not in applied.output
    said = "keep its retentions: its 240 GB hold 5 days of its recordings, and the longest retention is 30 days."
    longer = ("stream", "edit", "cam", "--set", "dvr.retention=30d", "--refuse-harm")
    assert f"warning: a could not {said}" in await operator.lines(*longer, "--dry-run")
    assert f"warning: a could not {said}" in (await operator.run(*longer)).stderr
    assert f"warning: a cannot {said}" in await operator.lines("status")
    assert "predicted fill 540% (over its 90%)" in (await operator.run("explain", "cam")).stdout
    assert (await operator.json("stream", "edit", "cam", "--set", "title=x", "--dry-run"))["warnings"] == []
    await operator.report("a", hardware={"archive_disks": 1, "archive_gb": 2_000})
    assert (await operator.json("status"))["warnings"] == []


async def test_explain_says_when_moves_would_place_a_stream_and_history_names_the_cause(operator):
    streamers = [{"name": "a", "labels": ["x"], "limits": {"streams": 1}}, {"name": "b"}]
    await declare(operator, streamers, [{"name": "cam", "labels": ["preferred_x"]}])
    await declare(operator, [], [{"name": "tv", "labels": ["required_x"], "priority": 1}])
    hint = "`preemption: move` would place it, by moving the ingest of cam from a to b."
    assert (await operator.lines("explain", "tv"))[0].endswith(hint)
    await operator.run("stream", "edit", "tv", "--set", "preemption=move")
    assert (await operator.lines("explain", "tv"))[0] == "tv is assigned to a."
    assert any(line.endswith("move ingest a b preempted") for line in await operator.lines("history", "cam"))


async def test_a_preview_names_the_stream_that_pre_emption_would_stop(operator):
    await declare(operator, [{"name": "a", "limits": {"streams": 1}}], [{"name": "cam"}])
    await declare(operator, [], [{"name": "tv", "priority": 1}])
    dry = await operator.json("stream", "edit", "tv", "--set", "preemption=stop", "--dry-run")
    changes = [(row["action"], row["stream"], row["cause"]) for row in dry["changes"]]
    assert changes == [("remove", "cam", "preempted"), ("add", "tv", "demand")]
    assert [row["stream"] for row in dry["warnings"]] == ["cam"]
    assert (await operator.lines("explain", "cam"))[0] == "cam is assigned to a."
