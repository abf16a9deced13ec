"""A server and two agents with the names that the manual uses, and some footage of `lobby` at the manual's times."""

import asyncio
import contextlib
import hashlib
import os
import re
import shlex
import shutil
import ssl
import time
from datetime import UTC, datetime, timedelta

from tests.access.rig import certificates
from tests.archive.footage import Footage, at
from tests.support.manual import run_shell
from tests.support.ports import free_port, free_ports
from tests.support.processes import Process, run_headend, running_up
from tests.support.programs import ROOT, require
from tests.support.video import Agent, declare, decoded_frames
from tests.support.waiting import eventually

FRAMES = 40
_RECORDED = datetime(2030, 1, 31, 11, 41, tzinfo=UTC)  # as the manual has it
_HOLD_ID = "5f0c1d9a7be34c20"
_LOBBY = {"name": "lobby", "sources": ["publish://"], "dvr": {"retention": "86400s"}}


class ExampleFleet:
    def __init__(self, folder, server, agents, recorded, camera):
        self._folder, self._server, self._agents, self._shift = folder, server, agents, recorded - _RECORDED
        self._env = os.environ | {"HEADEND_SERVER": server.address}
        self._words = {
            "NAME": "harbour-2",
            "explain NAME": "explain lobby",
            "STREAMER": "harbour-2",
            "STREAM": "lobby",
            "HOST:PORT": server.address,
            **{f"127.0.0.1:{port}": server.address for port in (7400, 7401, 7402)},
            "127.0.0.1:7480": server.http,
            "camera.example:322": camera,
            "0.0.0.0": "127.0.0.1",
            "/mnt/disk1/archive": str(agents["harbour-2"].archive),
            "/mnt/disk1": str(folder / "disk1"),
            "a.pem --media-key a.key": "server.pem --media-key server.key",
            "/var/lib/headend": str(folder / "a-data"),
        }
        # What a comment in an example leaves to the reader.
        self._steps = {
            "# Mount the new disk": self._swap_disk,
            "# Wait until status shows no problem": self._await_disk,
            "# Stop the agent on harbour-1": agents["harbour-1"].stop,
        }

    async def headend(self, *arguments):
        done = await run_headend(*arguments, env=self._env, cwd=self._folder)
        assert done.returncode == 0, f"headend {shlex.join(arguments)}\n{done.stdout}{done.stderr}"
        if placed := re.match(r"placed the hold (\w+)", done.stdout):
            self._words[_HOLD_ID] = placed[1]
        return done.stdout

    async def run(self, language, text):
        if language == "yaml":  # a real apply would have the agents call the example's cameras
            (self._folder / "example.yaml").write_text(text)
            await self.headend("apply", "example.yaml", "--dry-run")
        elif language == "python":
            exec(text, defined := {})
            await defined["save_last_hour"](self._server.renderer, "lobby", self._folder / "hour.mp4")
            assert await decoded_frames(self._folder / "hour.mp4", None) == FRAMES
        else:
            text = text.replace("\\\n", "")
            for line in re.findall(r"(?m)^\$ (.*)", text) if language == "console" else text.splitlines():
                await self._run_line(self._localised(line))

    def _localised(self, line):
        words = "|".join(map(re.escape, sorted(self._words, key=len, reverse=True)))
        line = re.sub(words, lambda found: self._words[found[0]], line)
        return re.sub(r"2030-\S+Z", lambda found: (datetime.fromisoformat(found[0]) + self._shift).isoformat(), line)

    async def _run_line(self, line):
        if line.startswith("#"):
            for start, step in self._steps.items():
                if line.startswith(start):
                    await step()
        elif line.startswith(("headend agent ", "headend serve ")):
            await self._start_and_stop(shlex.split(line)[1:])
        elif line.startswith("headend ") and not re.search(r"[|<>$&;]", line):
            await self.headend(*shlex.split(line, comments=True)[1:])
        else:
            # Nothing else is run unread, since it might reach beyond this fleet or its folder.
            known = (
                rf"curl -s http://{self._server.http}/|openssl s_client -connect 127\.0\.0\.1:|sha256sum |headend |$"
            )
            assert re.match(known, line), f"teach this test to run: {line}"
            output = await run_shell(line, env=self._env, cwd=self._folder)
            if "-fingerprint" in line:
                certificate = ssl.PEM_cert_to_DER_cert((self._folder / "server.pem").read_text())
                assert hashlib.sha256(certificate).hexdigest() in output.replace(":", "").lower()

    async def _start_and_stop(self, arguments):
        ports = {"HEADEND_HTTP": "127.0.0.1:0", "HEADEND_BASE_PORT": str(free_ports(10)[0])}
        async with Process(self._folder, *arguments, env=self._env | ports, cwd=self._folder) as process:
            await eventually(lambda: re.search("(web|RTSP) on", process.output()), 60)

    async def _swap_disk(self):
        agent = self._agents["harbour-2"]
        agent.archive.rename(self._folder / "old-disk")
        agent.archive.mkdir()

        async def noticed():
            return "accept-disk" in await self.headend("status")

        await eventually(noticed, 60)

    async def _await_disk(self):
        async def accepted():
            status = await self._agents["harbour-2"].reported()
            return not (status.hardware.archive_failing or status.archives.names)

        await eventually(accepted, 60)
        assert "accept-disk" not in await self.headend("status")


async def _camera_with_tls(folder):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates(folder) / "server.pem", folder / "server.key")

    async def answer(reader, writer):
        await reader.read()
        writer.close()

    return await asyncio.start_server(answer, "127.0.0.1", free_port(), ssl=context)


@contextlib.asynccontextmanager
async def example_fleet(folder):
    require("curl"), require("openssl")
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "srt.txt").write_text("a passphrase for SRT\n")
    (folder / "cluster.yaml").write_text("streams: [{name: spare}]\n")
    recorded = datetime.fromtimestamp(int(time.time()), UTC) - timedelta(minutes=40)
    since = (recorded - at(0)).total_seconds()
    footage = Footage.encode(folder / "footage.mp4")
    footage.write(folder / "harbour-2-archive/lobby", since, (0, 4), written=since + 4)
    async with (
        running_up(folder, "--signal-lost-after", "1m", "--offline-after", "2m") as server,
        Agent(folder, "harbour-1", server) as first,
        Agent(folder, "harbour-2", server) as second,
        await _camera_with_tls(folder) as camera,
    ):
        await declare(server, [{"name": "harbour-1"}, {"name": "harbour-2"}], [_LOBBY])
        await first.online()
        address = f"127.0.0.1:{camera.sockets[0].getsockname()[1]}"
        fleet = ExampleFleet(folder, server, {"harbour-1": first, "harbour-2": second}, recorded, address)

        async def served():
            done = await run_headend("timeline", "lobby", "--server", server.address)
            return "harbour-2" in done.stdout and not done.stderr

        await eventually(served, 60)
        yield fleet
