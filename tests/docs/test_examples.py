"""The examples of the README, and of the pages that have only a few."""

import contextlib
import json
import os
import shlex
import shutil

from tests.access.rig import certificates
from tests.support.manual import blocks, run_shell
from tests.support.operations import succeed
from tests.support.ports import free_port, free_ports
from tests.support.processes import Process, run_headend, running_up
from tests.support.programs import ROOT, require
from tests.support.video import has_frames
from tests.support.waiting import eventually


def scripts(page):
    return [text for language, text in blocks(page) if language == "sh"]


@contextlib.asynccontextmanager
async def lasting(folder, line, env, ready):
    """A command that runs until it is stopped."""
    async with Process(folder, *shlex.split(line.replace("\\\n", ""))[1:], env=env) as process:
        await eventually(lambda: ready in process.output(), 60)
        yield


async def test_the_readme_gets_a_stream_onto_a_streamer(tmp_path, monkeypatch):
    require("mediamtx"), require("ffmpeg")
    _, up, agent, rest = scripts("README.md")
    address = f"127.0.0.1:{free_port()}"
    places = {"LISTEN": address, "SERVER": address, "HTTP": "127.0.0.1:0", "BASE_PORT": str(free_ports(10)[0])}
    env = os.environ | {f"HEADEND_{name}": value for name, value in places.items()}
    (tmp_path / "examples").mkdir()
    example = (ROOT / "examples/minimal.yaml").read_text()
    (tmp_path / "examples/minimal.yaml").write_text(example.replace("cam.example.com", "127.0.0.1:9"))
    monkeypatch.chdir(tmp_path)

    async def announced():
        return "online" in (await run_headend("streamer", "list", env=env)).stdout

    async with lasting(tmp_path, up, env, "web on"), lasting(tmp_path, agent, env, "RTSP on"):
        await eventually(announced)
        assert "cam is assigned to a" in await run_shell(rest, env=env)


async def test_the_security_page_locks_a_server_and_adds_a_streamer(tmp_path, monkeypatch):
    require("mediamtx"), require("ffmpeg"), require("openssl")
    monkeypatch.chdir(certificates(tmp_path))
    address = f"127.0.0.1:{free_port()}"
    lock, use, add = (
        text.replace("0.0.0.0:7400", address)
        .replace("0.0.0.0:7480", "127.0.0.1:0")
        .replace("headend.example.com:7400", address)
        for text in scripts("docs/security.md")
    )
    make_token, up = lock.split("\n", 1)
    exports = use.partition("\n")[0]
    make_join, agent, approve = add.splitlines()
    await run_shell(make_token)
    async with lasting(tmp_path, up, os.environ, "web on"):
        listed = await run_shell(use.replace("headend token revoke ID", "headend token list --json"))
        tokens = json.loads(listed.splitlines()[-1])["tokens"]
        [token] = (each for each in tokens if each["role"] == "read-only")
        assert len(tokens) == 2
        await run_shell(f"{exports}\nheadend token revoke {token['id']}\n{make_join}")

        async def joined():
            return "streamer" in await run_shell(f'{exports}\nheadend token list --json | grep -o \'"role": "[a-z]*\'')

        async with lasting(tmp_path, agent, os.environ | {"HEADEND_BASE_PORT": str(free_ports(10)[0])}, "RTSP on"):
            await eventually(joined)
            told = await run_shell(f"{exports}\n{approve}\nheadend streamer get a --json")
    assert '"approved": true' in told


async def test_the_examples_of_importing_and_of_media_run(tmp_path, monkeypatch):
    importing = "".join(scripts("docs/importing.md"))
    encode, publish = (json.loads(text) for language, text in blocks("docs/media.md") if language == "json")
    async with running_up(tmp_path) as server:
        monkeypatch.setenv("HEADEND_SERVER", server.address)
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        assert "depot/" in await run_shell(importing, cwd=tmp_path)
        (masters := server.data / "store/masters").mkdir(parents=True)
        await run_shell(f"{require('ffmpeg')} -v error -f lavfi -i color=s=64x36:r=1:d=200 match.mp4", cwd=masters)
        (output,) = (await succeed(server, "encode.create", **encode))["outputs"]
        assert round(output["durationSeconds"]) == 120
        await has_frames((await succeed(server, "mediaservices.locator.create", **publish))["hlsUri"])
