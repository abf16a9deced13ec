"""The commands that answer an operator's questions, against one `headend up`. Each test has its own namespace."""

import asyncio
import os
import re
import subprocess

import pytest
import pytest_asyncio

from tests.cli.rig import Operator, within
from tests.support.manual import blocks
from tests.support.ports import free_port
from tests.support.processes import HEADEND, running_up

pytestmark = pytest.mark.asyncio(loop_scope="module")

PUSH = ["publish://"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def operator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    async with running_up(folder, "--signal-lost-after", "4m", "--offline-after", "4m30s") as server:
        yield Operator(server, folder)


async def test_a_mistyped_label_is_named_by_apply_explain_and_status(operator):
    typo = {"name": "typo", "sources": PUSH, "labels": ["required_gup"]}
    applied = await operator.declare("typo", [{"name": "t1", "labels": ["gpu"]}], [typo])
    for text in (applied.stdout, *[(await operator.run(*words)).stdout for words in (["explain", "typo"], ["status"])]):
        assert re.search(r"^warning: .*gup.*gpu", text, re.MULTILINE), text
    assert "typo ingest unmet" in " ".join(await operator.lines("status"))
    await operator.run("apply", "-", file={"streams": within("typo", [typo | {"labels": ["required_gpu"]}])})
    assert (await operator.json("status"))["warnings"] == []


async def test_explain_gives_each_streamers_verdict_with_its_numbers_and_what_the_holder_reports(operator):
    streamers = [{"name": "e1", "limits": {"streams": 5}}, {"name": "e2", "limits": {"streams": 0}}]
    await operator.declare("explain", streamers, [{"name": "lobby", "sources": PUSH}])
    failing = {"name": "lobby", "role": "ROLE_INGEST", "state": "STREAM_STATE_FAILING", "error": "[red]401\x1b[2J"}
    await operator.report("e1", streams={"entries": [failing]})

    (role,) = (await operator.json("explain", "lobby"))["roles"]
    facts = [(v["streamer"], v["holds"], v["reason"], v["streams"], v["stream_limit"]) for v in role["verdicts"]]
    assert facts[:2] == [("e1", True, None, 1, 5), ("e2", False, "stream_limit", 0, 0)]

    lines = await operator.lines("explain", "lobby", "--verdicts", "1")
    assert any(line.startswith("e1 holds (applied) 1/5 ") for line in lines)
    assert any(line.endswith("--verdicts 0 shows all") for line in lines)
    assert "e1 reports: [red]401 [2J" in lines
    assert "lobby ingest fails on e1: [red]401 [2J" in await operator.lines("status")


async def test_a_dry_run_changes_nothing_and_equals_the_apply_that_is_pinned_to_it(operator):
    streamers = [{"name": "d1", "labels": ["one"]}, {"name": "d2", "labels": ["two"]}]
    moved = {"name": "moved", "sources": PUSH, "labels": ["required_one"]}
    stopped = {"name": "stopped", "sources": PUSH, "labels": ["required_one"]}
    await operator.declare("dry", streamers, [moved, stopped])
    file = {"streams": within("dry", [moved | {"labels": ["required_two"]}, stopped | {"disabled": True}])}
    before = await operator.layout()

    preview = await operator.json("apply", "-", "--dry-run", file=file)
    assert ("stream_stops", "stopped") in [(row["kind"], row["stream"]) for row in preview["warnings"]]
    lines = await operator.lines("apply", "-", "--dry-run", file=file)
    assert "add moved d2 ingest no_fit" in lines
    assert await operator.layout() == before

    pin = re.search(r"--preview-revision \d+", " ".join(lines))[0].split()
    await operator.report("d1", load={"cpu_percent": 30})
    applied = await operator.json("apply", "-", *pin, file=file)
    after = await operator.layout()
    happened = {("add", *row) for row in after - before} | {("remove", *row) for row in before - after}
    assert {tuple(row.values())[:4] for row in preview["changes"]} == happened
    assert preview["unmet"] == applied["unmet"]

    refused = await operator.run("apply", "-", *pin, file={"streams": within("dry", [moved])}, code=1)
    assert "nothing was stored" in refused.stderr
    assert "--dry-run" in refused.stderr
    assert await operator.layout() == after

    events = (await operator.json("history", "moved"))["events"]
    assert [(e["action"], e["from"], e["to"], e["cause"]) for e in events] == [
        ("add", None, "d1", "demand"),
        ("move", "d1", "d2", "no_fit"),
    ]
    assert (await operator.lines("history", "moved"))[-1].endswith(" move ingest d1 d2 no_fit")


async def test_a_dry_run_of_a_prune_warns_of_the_archive_that_would_go(operator):
    await operator.declare("prune", [{"name": "p1"}], [{"name": "vault", "sources": PUSH, "dvr": {"retention": "7d"}}])
    await operator.report("p1", archives={"names": ["vault"]})
    file = {"streamers": within("prune", [{"name": "p1"}])}
    warnings = (await operator.json("apply", "-", "--prune", "--dry-run", file=file))["warnings"]
    assert {"stream_stops", "archive_deleted"} <= {row["kind"] for row in warnings if row["stream"] == "vault"}
    assert ("vault", "p1", "ingest") in await operator.layout()


async def test_what_if_tells_which_losses_put_a_stream_off_the_air(operator):
    streamers = [{"name": "w1", "labels": ["rack", "dish"]}, {"name": "w2", "labels": ["rack"]}]
    streams = [{"name": "sat", "sources": PUSH, "labels": ["required_dish"]}, {"name": "web", "sources": PUSH}]
    await operator.declare("loss", streamers, streams)

    critical = {row["streamer"]: row["examples"] for row in (await operator.json("what-if"))["critical_streamers"]}
    assert (critical["w1"], critical.get("w2")) == (["sat"], None)
    assert "w1 1 sat" in await operator.lines("what-if")
    assert (await operator.lines("what-if", "w1"))[-1] == "Losing w1 would put 1 stream off the air: sat."
    assert (await operator.lines("what-if", "w2"))[-1] == "Losing w2 would put no stream off the air."
    rack = await operator.json("what-if", "--label", "rack")
    assert (rack["lost_streamers"], rack["streams_off_air"]) == (["w1", "w2"], ["sat", "web"])


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["explain", "nowhere"], 1, "headend stream list"),
        (["history", "nowhere"], 1, "headend stream list"),
        (["what-if", "nowhere"], 1, "nowhere"),
        (["what-if", "--label", "nowhere"], 1, "nowhere"),
        (["what-if", "--label", "a,b"], 2, "--label: 'a,b' must be one word"),
        (["explain", "Front Door"], 2, "is not a stream name"),
        (["apply", "-", "--dry-run", "--preview-revision", "1"], 2, "not both"),
    ],
)
async def test_a_question_about_what_is_not_there_is_an_error_and_not_an_all_clear(operator, arguments, code, cause):
    done = await operator.run(*arguments, file={"streams": []}, code=code)
    assert done.stdout == ""
    assert cause in done.stderr


async def test_bash_completes_commands_flags_and_names_from_the_server(operator):
    streams = [{"name": "tab/one"}, {"name": "tab/two"}, {"name": "other", "title": "tab/x"}]
    await operator.declare("tab", [{"name": "tab1"}], streams)
    operator.token_file.write_text("x" * 32)
    (setup,) = (text for _, text in blocks("docs/managing.md") if "_HEADEND_COMPLETE" in text)
    script = f"""{setup}
        tab() {{ COMP_WORDS=(headend "$@"); COMP_CWORD=$#; _headend_completion headend; echo "${{COMPREPLY[*]}}"; }}
        tab wh
        tab apply --dr
        tab explain --token-file {operator.token_file} tab
        tab what-if tab
        tab explain --server 127.0.0.1:{free_port()} tab
    """
    env = {"PATH": f"{HEADEND.parent}:{os.environ['PATH']}", "HEADEND_SERVER": operator.server.address}
    done = await asyncio.to_thread(subprocess.run, ["bash", "-c", script], env=env, capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (["what-if", "--dry-run", "tab/one tab/two", "tab1", ""], "")
