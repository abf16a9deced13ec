"""Runs the agent and the command of release 1 against this server: `python -m tests.promises.earlier_release HEADEND`.

HEADEND is that release's `headend` program, installed in an environment of its own. The stream has a standby and may
pre-empt, and the streamers have zones, none of which that release knows.
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
from pathlib import Path

from headend.v1.inventory_pb2 import GetStreamerRequest, GetStreamRequest
from headend.v1.layout_pb2 import ROLE_INGEST, ROLE_STANDBY
from headend.v1.stream_pb2 import PREEMPTION_MOVE
from tests.support.processes import run_headend, running_up
from tests.support.programs import extend_path, spawn
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames
from tests.support.waiting import eventually

UNKNOWN_ROLE = "is unknown to this version"  # what that agent logs of such a role
ZONES = {"a": "rack-1", "b": "rack-2", "dvr": "rack-3"}


class ReplaceableAgent(Agent):
    """Runs `program`, or this tree's agent where that is None, on the same folders and ports."""

    def __init__(self, program, *arguments, **options):
        super().__init__(*arguments, **options)
        self.program = program

    def start(self):
        if self.program is None:
            return super().start()
        with self.log.open("ab") as output:
            self.popen = spawn([self.program, *self.arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        return self

    async def replace(self, program):
        await self.stop()
        self.program = program
        self.start()

    async def live_as(self, role):
        async def has_it():
            return (await self.live("cam")).role == role

        await eventually(has_it, 90)


class Check:
    def __init__(self, program, folder, server):
        self._program, self._folder, self._server = program, folder, server

    async def earlier(self, *arguments):
        command = [self._program, *arguments, "--server", self._server.address]
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=self._folder, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done
        return done.stdout

    async def layout(self):
        shown = json.loads((await run_headend("layout", "--json", "--server", self._server.address)).stdout)
        reasons = {reason for row in shown["unmet"] if row["role"] == "standby" for reason in row["reasons"]}
        return {row["streamer"]: row["role"] for row in shown["assignments"]}, reasons

    async def standby_waits_for_an_upgrade(self):
        async def waits():
            roles, reasons = await self.layout()
            return "standby" not in roles.values() and "old_agent" in reasons

        await eventually(waits, 60)

    async def reads(self):
        for command in ("status", "layout", "explain cam", "history cam", "what-if", "what-if a", "stream list"):
            for flags in ([], ["--json"]):
                assert await self.earlier(*command.split(), *flags)
        for command in ("stream get cam", "streamer list", "streamer get b", "rebalance --dry-run"):
            assert await self.earlier(*command.split())

    async def writes(self, source):
        """Each changes something, and must keep what it does not know of, and so move nothing."""
        streamers = [{"name": name, "labels": ["applied"], "limits": {"cpu_percent": 100}} for name in "ab"]
        streams = [{"name": "cam", "title": "Applied", "sources": [source], "dvr": {}}]
        (self._folder / "cluster.json").write_text(json.dumps({"streamers": streamers, "streams": streams}))
        (self._folder / "cameras.csv").write_text(f"Name,Title,URL\ncam,Imported,{source}\n")
        before, inventory = await self.layout(), self._server.inventory

        assert json.loads(await self.earlier("apply", "cluster.json", "--dry-run", "--json"))["changes"] == []
        await self.earlier("export", "--output", "all.yaml")
        for command, title in (
            ("apply cluster.json", "Applied"),
            ("stream edit cam --set title=Edited --yes", "Edited"),
            ("streamer edit b --set limits.streams=9 --yes", "Edited"),
            ("import cameras.csv --yes", "Imported"),
            ("apply all.yaml --prune", "Declared"),
        ):
            await self.earlier(*command.split())
            cam = (await inventory.GetStream(GetStreamRequest(name="cam"))).stream
            zones = {name: (await inventory.GetStreamer(GetStreamerRequest(name=name))).streamer.zone for name in ZONES}
            assert (cam.title, cam.standby, cam.preemption, zones) == (title, True, PREEMPTION_MOVE, ZONES), command
            assert await self.layout() == before, command


def recorded_bytes(agent):
    return sum(file.stat().st_size for file in agent.segments("cam"))


async def serve_from(ingest, recorder, edge):
    await ingest.live_as(ROLE_INGEST)
    await recorder.live("cam", ingest.name)
    await has_frames(edge.rtsp("cam"))
    before = recorded_bytes(recorder)
    await eventually(lambda: recorded_bytes(recorder) > before)
    await eventually(lambda: decoded_frames(recorder.segments("cam")[-1]))


async def check(program, folder):
    async with (
        running_up(folder) as server,
        Camera(folder) as camera,
        ReplaceableAgent(program, folder, "a", server) as a,
        ReplaceableAgent(program, folder, "dvr", server) as recorder,
        ReplaceableAgent(program, folder, "edge", server, archive=False) as edge,
        ReplaceableAgent(None, folder, "b", server) as b,
    ):
        cluster = Check(program, folder, server)
        cam = {"name": "cam", "title": "Declared", "sources": [camera.rtsp], "dvr": {}}
        cam |= {"standby": True, "preemption": "PREEMPTION_MOVE"}
        others = [{"name": "dvr", "kind": "KIND_DVR", "zone": ZONES["dvr"]}, {"name": "edge", "kind": "KIND_EDGE"}]
        await declare(server, [{"name": "a", "zone": ZONES["a"]}, *others], [cam])
        await serve_from(a, recorder, edge)
        await declare(server, [{"name": "b", "zone": ZONES["b"]}])
        await b.live_as(ROLE_STANDBY)
        await serve_from(a, recorder, edge)
        print("earlier agents ingest, record and serve a stream that has a standby")

        await cluster.reads()
        await cluster.writes(camera.rtsp)
        print("the earlier command reads, and its writes keep the standby, the pre-emption and the zones")

        await cluster.earlier("drain", "a")
        await serve_from(b, recorder, edge)
        await cluster.earlier("uncordon", "a")
        await cluster.standby_waits_for_an_upgrade()
        print("after a drain they take the promoted standby, and none becomes the next one")

        await a.replace(None)
        await a.live_as(ROLE_STANDBY)
        await b.kill()
        await serve_from(a, recorder, edge)
        for agent in (a, recorder, edge):
            assert UNKNOWN_ROLE not in agent.output(), agent.output()
            assert "Traceback" not in agent.output(), agent.output()
        print("an upgraded agent becomes the standby, and they turn to it when the ingest is killed")

        await b.start().live_as(ROLE_STANDBY)
        await b.replace(program)
        await cluster.standby_waits_for_an_upgrade()
        await serve_from(a, recorder, edge)
        assert await b.status("cam") is None
        assert b.output().count(UNKNOWN_ROLE) == 1, b.output()  # from the config that the newer agent saved
        print("a standby whose agent is downgraded loses the role")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.promises.earlier_release", description=__doc__)
    parser.add_argument("headend", type=Path, help="the earlier release's program")
    program = parser.parse_args().headend.absolute()
    extend_path()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(check(program, Path(folder)))
