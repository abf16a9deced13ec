"""docs/tutorial.md, run from top to bottom, on free ports and with shorter time-outs."""

import contextlib
import os
import re
import shlex
import signal

import pytest

from tests.support.manual import blocks, run_shell
from tests.support.ports import free_port, free_ports
from tests.support.processes import Process
from tests.support.programs import require, spawn
from tests.support.video import decoded_frames
from tests.support.waiting import eventually


def plain(text):
    """Times and revisions differ from run to run, and a column is as wide as its times."""
    text = re.sub(r", with \d+ interruptions?|.*Z +outage .*\n", "", text)  # a short one may or may not be seen
    return " ".join(re.sub(r"\d{4}-\d\d-\d\dT\S+|(?<=revision )\d+", "WHEN", text).split())


async def comes_to_print(command, shown, env):
    """A line of three dots stands for output that the page leaves out."""
    pattern = ".*".join(re.escape(plain(part)) for part in shown.split("...\n"))

    async def printed():
        output = await run_shell(f"{command} || true", env=env)
        return re.fullmatch(pattern, plain(output)) or print(f"$ {command}\n{output}")

    await eventually(printed, 60)


@pytest.mark.long
async def test_the_tutorial_leads_from_one_camera_to_a_failover(tmp_path, monkeypatch):
    require("mediamtx"), require("ffmpeg"), require("curl")
    monkeypatch.chdir(tmp_path)
    ports = {"8554": free_ports(10)[0], "8564": free_ports(10)[0], "5004": free_port(), "7480": free_port()}
    address = f"127.0.0.1:{free_port()}"
    settings = {"LISTEN": address, "SERVER": address, "HTTP": f"127.0.0.1:{ports['7480']}"}
    settings |= {"SIGNAL_LOST_AFTER": "3s", "OFFLINE_AFTER": "6s"}
    env = os.environ | {f"HEADEND_{name}": value for name, value in settings.items()}
    running = {}

    async with contextlib.AsyncExitStack() as stack:
        for language, as_written in blocks("docs/tutorial.md"):
            text = re.sub("|".join(ports), lambda port: str(ports[port[0]]), as_written).replace("\\\n", "")
            if language == "yaml":
                (tmp_path / "cluster.yaml").write_text(text)
            elif language == "console":
                if "streamer_offline" in text:
                    await running["a"].stop(signal.SIGINT)
                for example in re.split(r"(?m)^\$ ", text)[1:]:
                    await comes_to_print(*example.split("\n", 1), env)
            elif "testsrc" in text:
                camera = spawn([require("ffmpeg"), "-nostdin", *shlex.split(text)[1:]])
                stack.callback(camera.wait)
                stack.callback(camera.kill)
            elif lasting := re.match(r"headend (?:up|agent --name (\w+))", text):
                process = await stack.enter_async_context(Process(tmp_path, *shlex.split(text)[1:], env=env))
                running[lasting[1]] = process
                await eventually(lambda process=process: re.search("(web|RTSP) on", process.output()), 60)
            else:
                output = await run_shell(text, env=env)

    assert re.search(r" a\n.*\(gap\)\n.* b\n", output), output
    for name in ("before.png", "after.png", "cam.mp4"):
        assert await decoded_frames(str(tmp_path / name), 1) == 1, name
