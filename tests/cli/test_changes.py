"""What the commands say and ask before they change settings, against one `headend up` that asks for tokens."""

import asyncio
import json
import os
import pty
import shlex
import stat
from urllib.parse import unquote, urlsplit

import pytest
import pytest_asyncio

from headend.clusterfile import ClusterFileError, parse_cluster
from headend.clusterfile.editing import patched
from headend.model.errors import InvalidError
from headend.model.stream import Stream
from headend.v1.inventory_pb2 import ApplyRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest
from tests.cli.rig import Operator, within
from tests.support.ports import free_port
from tests.support.processes import HEADEND, running_up

pytestmark = pytest.mark.asyncio(loop_scope="module")

ADMIN = "admin-token-for-these-tests-only"
AS_ADMIN = [("authorization", f"Bearer {ADMIN}")]
AWKWARD = " p@ss/w?r#d:%41 $HOME 'é\" "


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def operator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changes")
    (folder / "admin").write_text(ADMIN)
    flags = ("--signal-lost-after", "4m", "--offline-after", "4m30s", "--admin-token-file", folder / "admin")
    async with running_up(folder, *flags) as server:
        yield Operator(server, folder, ADMIN)


def camera(name, login="admin:hunter2", host="cam.example.com", **more):
    return {"name": name, "sources": [f"rtsp://{login}@{host}/main"], **more}


async def names(operator, *terms):
    return [row["name"] for row in (await operator.json("stream", "list", *terms))["streams"]]


async def sources(operator, name):
    return (await operator.json("stream", "get", name, "--show-secrets"))["sources"]


async def on_a_terminal(operator, arguments, *answers):
    """Runs the real command with a pty as its input. An answer is text, or a coroutine function that returns it."""
    ours, theirs = pty.openpty()
    env = os.environ | {"HEADEND_SERVER": operator.server.address, "HEADEND_TOKEN": ADMIN}
    pipes = {"stdout": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(HEADEND, *arguments, stdin=theirs, env=env, **pipes)
    questions = []
    try:
        async with asyncio.timeout(90):
            for answer in answers:
                questions.append((await process.stderr.readuntil(b"[y/N] ")).decode())
                os.write(ours, f"{answer if isinstance(answer, str) else await answer()}\n".encode())
            await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
        os.close(ours)
        os.close(theirs)
    return process.returncode, questions


async def test_a_harmful_apply_warns_a_script_and_asks_an_operator_again_if_the_harm_grows(operator, tmp_path):
    await operator.declare("harm", [{"name": "h1"}], [camera("h/1")])
    (file := tmp_path / "off.json").write_text(json.dumps({"streamers": [{"name": "h1", "approved": False}]}))
    assert "h/1 would stop" in (await operator.run("apply", str(file), "--refuse-harm", "--yes", code=4)).stderr
    await operator.run("apply", str(file), "--refuse-harm", "--placement", f"127.0.0.1:{free_port()}", code=1)

    async def agree_after_another_stream_is_added():
        await operator.declare("harm", [], [camera("h/2")])
        return "y"

    code, (first, second) = await on_a_terminal(operator, ["apply", file], agree_after_another_stream_is_added, "n")
    assert (code, "h/1 would stop" in first, "h/2" in first, "h/2 would stop" in second) == (1, True, False, True)
    assert ("h/2", "h1", "ingest") in await operator.layout()

    preview = await operator.json("apply", str(file), "--dry-run")
    done = await operator.run("apply", str(file), "--json")
    assert json.loads(done.stdout)["warnings"] == preview["warnings"]
    assert "h/2 would stop" in done.stderr
    assert ("h/2", "h1", "ingest") not in await operator.layout()


async def test_a_dry_run_shows_that_a_password_differs_and_shows_no_secret(operator):
    stored = camera("d/1", play_token="hunter2", dvr={"retention": "30d"})
    await operator.declare("drift", [], [stored])
    check = ("apply", "-", "--dry-run", "--fail-on-drift")
    await operator.run(*check, file={"streams": within("drift", [stored])})
    edited = camera("d/1", "admin:hunter3", play_token="hunter3", dvr={"retention": "60d"})
    file = {"streams": within("drift", [edited, camera("d/2")])}
    found = await operator.json(*check, file=file, code=3)
    assert [tuple(row.values())[1:] for row in found["differences"]] == [
        ("d/1", "change", "sources[0]", *["rtsp://***@cam.example.com/***"] * 2, ["password"]),
        ("d/1", "change", "dvr.retention", "30d", "60d", []),
        ("d/1", "change", "play_token", "***", "***", ["value"]),
        ("d/2", "create", None, None, None, []),
    ]
    text = (await operator.run(*check, file=file, code=3)).output
    assert ("another password" in text, "hunter" in text) == (True, False)
    reader = {"HEADEND_TOKEN": (await operator.json("token", "create", "read-only"))["secret"]}
    assert (
        "not compared" in (await operator.run(*check, file={"streams": within("drift", [stored])}, env=reader)).stderr
    )


async def test_a_drain_outlasts_a_file_that_does_not_mention_it_and_is_not_exported(operator):
    async def switches():
        found = await operator.json("streamer", "get", "k1")
        return found["cordoned"], found["draining"]

    await operator.declare("keep", [{"name": "k1"}], [])
    await operator.run("drain", "k1", "--detach")
    plain = {"name": "k1", "namespace": "keep"}
    assert plain in (await operator.json("export"))["streamers"]
    await operator.run("apply", "-", "--dry-run", "--fail-on-drift", file={"streamers": [plain]})
    assert (await operator.json("apply", "-", file={"streamers": [plain]}))["streamers"]["unchanged"] == 1
    await operator.run("apply", "-", file={"streamers": [plain | {"draining": False}]})
    assert await switches() == (True, False)
    await operator.server.inventory.Apply([ApplyRequest(streamers=[plain])], metadata=AS_ADMIN)  # an older command
    assert await switches() == (False, False)


async def test_secrets_come_from_variables_and_files_and_an_export_gives_them_back_exactly(operator, tmp_path):
    source = {"url": "rtsp://admin@cam/main", "password": {"env": "CAM"}}
    others = ["rtsp://a:hunter2@x@b/1", "http://b/1?token=hunter2", "rtmp://b/live/hunter2", "rtsp://a:$CAM@b/"]
    streams = [{"name": "s/1", "sources": [source, *others], "play_token": {"file": "token"}}, camera("s-1", "a:b")]
    (file := tmp_path / "site.json").write_text(json.dumps({"streams": within("secret", streams)}))
    await operator.run("apply", str(file), code=2, env={"CAM": ""})
    refused = (await operator.run("apply", str(file), code=2)).stderr
    assert ("CAM is not set" in refused, "token cannot be read" in refused) == (True, True)
    assert await names(operator, "namespace=secret") == []
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfhunter2\r\n")
    await operator.run("apply", str(file), env={"CAM": AWKWARD})
    stored = await operator.json("stream", "get", "s/1", "--show-secrets")
    assert unquote(urlsplit(stored["sources"][0]).password) == AWKWARD
    assert (stored["sources"][1:], stored["play_token"]) == (others, "hunter2")

    saved, folder, variables = tmp_path / "all.yaml", tmp_path / "secrets", tmp_path / "all.env"
    check = ("apply", str(saved), "--prune", "--dry-run", "--fail-on-drift")
    await operator.run("export", "--output", str(saved), "--secrets-dir", str(folder))
    assert "hunter" not in saved.read_text()
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.glob("STREAM_*")} == {0o600}
    await operator.run(*check)
    await operator.run("export", "--output", str(saved), "--secrets-env", str(variables))
    await operator.run(*check, code=2)
    await operator.run(*check, env=dict(word.split("=", 1) for word in shlex.split(variables.read_text())[1::2]))


async def test_settings_that_reach_a_server_cannot_name_its_variables(monkeypatch):
    monkeypatch.setenv("CAM", "hunter2")
    with pytest.raises(InvalidError, match="must be the value itself"):
        patched(Stream("cam"), {"play_token": {"env": "CAM"}})
    with pytest.raises(ClusterFileError, match="must be the value itself"):
        parse_cluster(b"streams: [{name: cam, sources: [{url: 'rtsp://a@b/', password: {env: CAM}}]}]")


async def test_one_write_changes_the_password_of_all_the_cameras_that_a_filter_selects(operator):
    cameras = [camera(f"shops/{index}", host=f"10.1.0.{index}") for index in range(200)]
    cameras[0]["sources"].append(fallback := "rtsp://other:theirs@10.2.0.1/main")
    cameras += [
        camera("Shops/x", host="10.11.0.1", disabled=True),
        camera("shops_y", host="[::1]:8554", labels=["ab", "c"]),
    ]
    await operator.declare(
        "bulk", [{"name": "b1", "limits": {"streams": 1}}, {"name": "b2", "approved": False}], cameras
    )
    assert len(await names(operator, "name=shops/*")) == 200
    for terms, expected in {
        "name=*s_*": ["shops_y"],
        "namespace=bu* disabled=true": ["Shops/x"],
        "name=*hops* state=disabled": ["Shops/x"],
        "source_host=10.2.*": ["shops/0"],
        'source_host="[::1]:8554"': ["shops_y"],
        "labels:a*": ["shops_y"],
        "labels:a*c": [],
        "source_host=*hunter*": [],
    }.items():
        assert await names(operator, terms) == expected, terms
    for bad in ("name=shops/?", "state=broken", "a OR b"):
        await operator.run("stream", "list", bad, code=2)
    placed = await operator.server.placement.ListAssignments(
        ListAssignmentsRequest(filter="stream=shops* streamer=b*"), metadata=AS_ADMIN
    )
    assert [each.streamer for each in placed.assignments] == ["b1"]

    edit = ("stream", "edit", "--where", "source_host=10.1.*", "--password-file", "-")
    preview = await operator.json(*edit, "--dry-run", file=AWKWARD + "\n")
    done = await operator.json(*edit, file=AWKWARD + "\n")
    assert (len(preview["differences"]), len(done["edited"]), done["revision"]) == (200, 200, preview["revision"] + 1)
    first, second = await sources(operator, "shops/0")
    assert (unquote(urlsplit(first).password), second) == (AWKWARD, fallback)
    await operator.run("stream", "edit", "--where", "", "--set", "title=x", code=2)
    await operator.run("stream", "edit", "--where", "name=none/*", "--set", "title=x", code=1)
    assert (await operator.json("streamer", "edit", "--where", "name=b*", "--set", "approved=true"))["edited"] == ["b2"]

    async def agree_after_one_is_edited():
        await operator.run("stream", "edit", "shops/7", "--set", "priority=1")
        return "y"

    command = ["stream", "edit", "--where", "name=shops/*", "--set", "title=Till"]
    code, (question,) = await on_a_terminal(operator, command, agree_after_one_is_edited)
    assert (code, "Change 200 streams?" in question, await names(operator, "Till")) == (1, True, [])
