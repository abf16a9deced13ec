"""approve, cordon, drain and rebalance, against one `headend up`. Each test has its own namespace."""

import asyncio

import pytest
import pytest_asyncio

from tests.cli.rig import Operator, within
from tests.support.processes import run_headend, running_up
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def operator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    flags = ("--signal-lost-after", "4m", "--offline-after", "4m30s", "--handover-timeout", "2m")
    async with running_up(folder, *flags) as server:
        yield Operator(server, folder)


def cams(prefix, count, **settings):
    return [{"name": f"{prefix}{index}", "sources": ["rtsp://camera/main"], **settings} for index in range(count)]


async def held_by(operator, streamer):
    return {stream for stream, holder, _ in await operator.layout() if holder == streamer}


async def test_a_machine_gets_work_once_it_is_approved_and_none_while_it_is_cordoned(operator):
    await operator.report("new")
    await operator.declare("", [], cams("n", 1))
    assert await held_by(operator, "new") == set()
    await operator.run("approve", "new")
    await operator.run("cordon", "new")
    await operator.declare("", [], cams("n", 2))
    assert await held_by(operator, "new") == {"n0"}
    await operator.run("uncordon", "new")
    await operator.report("new")
    assert await held_by(operator, "new") == {"n0", "n1"}


async def test_a_drain_ends_only_when_the_new_streamer_is_live_and_does_what_its_preview_said(operator):
    await operator.declare("drain", [{"name": "old"}], cams("d", 3))
    await operator.declare("drain", [{"name": "spare"}], [])
    live = [{"name": f"d{index}", "role": "ROLE_INGEST", "state": "STREAM_STATE_LIVE"} for index in range(3)]
    await operator.report("old", streams={"entries": live})
    preview = await operator.json("drain", "old", "--dry-run")
    before = await operator.layout()
    assert len(await held_by(operator, "old")) == 3

    async def handing_over():
        return len((await operator.json("layout"))["handovers"]) == 3

    # In a process of its own, since commands that run in this one share its standard output.
    draining = asyncio.create_task(run_headend("drain", "old", "--server", operator.server.address))
    await eventually(handing_over)
    assert not draining.done()
    await operator.report("spare", streams={"entries": live})
    done = await draining
    assert (done.returncode, done.stdout.partition(";")[0]) == (0, "old is drained")
    after = await operator.layout()
    happened = {("add", *row) for row in after - before} | {("remove", *row) for row in before - after}
    assert {tuple(row.values()) for row in preview["changes"]} == {(*change, "drain") for change in happened}


async def test_what_has_nowhere_to_go_keeps_running_and_the_drain_fails_with_the_reason(operator):
    streams = cams("free", 1) + cams("sat", 1, labels=["required_dish"])
    await operator.declare("stuck", [{"name": "s1", "labels": ["dish"]}], streams)
    await operator.declare("stuck", [{"name": "s2"}], [])
    assert (await operator.json("drain", "s1", "--dry-run"))["staying"] == ["sat0"]
    done = await operator.run("drain", "s1", code=1)
    assert "1 labels" in next(line for line in done.stdout.splitlines() if "sat0" in line)
    assert "s1 still runs 1 role" in done.stderr
    assert (await held_by(operator, "s1"), await held_by(operator, "s2")) == ({"sat0"}, {"free0"})

    await operator.run("drain", "s1", "--stop")
    await operator.run("streamer", "edit", "s2", "--set", "labels=dish")
    assert await held_by(operator, "s1") == {"sat0"}
    assert (await operator.json("streamer", "get", "s1"))["cordoned"]
    assert (await operator.json("drain", "s1"))["remaining"] == 0


async def test_a_rebalance_makes_the_moves_that_it_showed_up_to_its_cap_and_only_when_confirmed(operator):
    await operator.declare("even", [{"name": "full"}], cams("e", 6))
    await operator.declare("even", [{"name": "idle"}], [])
    command = ("rebalance", "--namespace", "even", "--max-moves", "2")
    preview = await operator.json(*command, "--dry-run")
    await operator.run(*command, code=2)
    assert (len(preview["moves"]), preview["capped"], await held_by(operator, "idle")) == (2, True, set())
    assert await operator.json(*command, "--yes") == preview | {"made": True}
    assert await held_by(operator, "idle") == {move["stream"] for move in preview["moves"]}
    assert (await operator.lines(*command, "--yes"))[0] == "1 move"
    assert (await operator.lines(*command))[0] == "0 moves"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["drain", "nowhere"], 1, "streamer list"),
        (["approve", "nowhere"], 1, "streamer list"),
        (["drain", "edge"], 2, "--set approved=false"),
        (["cordon", "edge"], 2, "--set approved=false"),
        (["drain", "edge", "--stop", "--dry-run"], 2, "only one"),
        (["rebalance", "--namespace", "caf\udce9"], 2, "not UTF-8"),
        (["streamer", "list", "caf\udce9"], 2, "not UTF-8"),
        (["rebalance", "--namespace", "nowhere"], 2, "no streamer is in the namespace"),
    ],
)
async def test_a_command_that_could_do_nothing_does_not_report_success(operator, arguments, code, cause):
    await operator.run("apply", "-", file={"streamers": within("edge", [{"name": "edge", "kind": "edge"}])})
    assert cause in (await operator.run(*arguments, code=code)).stderr
