"""Starts Headend and a two-site fleet, stops one machine, and shows what moves and why. Run it with `make demo`.

With MediaMTX and ffmpeg on PATH the streamers are real agents that carry video. Without, they only take their configs.
"""

import asyncio
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import grpc
from observer import Observer
from running import HEADEND, DemoError, StartTask, background, free_ports, keep_running, output_of, until
from screen import console, heading, say, show_changes, show_configs
from simulated import SimulatedFleet
from video import PORTS_EACH, PROGRAMS, WATCHED, VideoFleet, plays

from headend.client import Target
from headend.clusterfile import read_cluster
from headend.rpc.channel import open_channel
from headend.v1.inventory_pb2 import DeleteStreamRequest
from headend.v1.layout_pb2 import ROLE_DVR_CLEANUP, ROLE_DVR_PARTS, ROLE_DVR_RECORD, ROLE_INGEST

CLUSTER = Path(__file__).with_name("cluster.yaml")
STREAMERS = [streamer.name for streamer in read_cluster(str(CLUSTER)).streamers]
TIMEOUTS = "--signal-lost-after 3s --offline-after 5s"
EDGE, RETIRED = "depot-edge", "harbour/crane"
# On a terminal the demo waits for a viewer: to open the page, to see the new machine record, and to look around.
OPEN_SECONDS, OUTAGE_SECONDS, LINGER_SECONDS = 40, 15, 600


class Story:
    def __init__(
        self, fleet: SimulatedFleet | VideoFleet, observer: Observer, start_task: StartTask, server: str
    ) -> None:
        self.fleet, self.observer, self.start_task, self.server = fleet, observer, start_task, server
        self.url = f"{fleet.url(EDGE)}/{WATCHED}" if isinstance(fleet, VideoFleet) else ""
        self.running: dict[str, asyncio.Task[None]] = {}

    async def headend(self, *arguments: object) -> list[str]:
        return (await output_of(HEADEND, *arguments, "--server", self.server)).splitlines()

    async def settle(self) -> None:
        await until("every config", lambda: self.observer.settled(self.running))

    async def begin(self, web: str) -> None:
        await heading(f"Connect {len(STREAMERS)} streamers, and declare two sites", "headend apply cluster.yaml")
        self.running = {name: self.start_task(self.fleet.run(name)) for name in STREAMERS}
        await until("the streamers", lambda: self.observer.online(len(STREAMERS)))
        for line in (await self.headend("apply", self.fleet.cluster))[:2]:
            say(line)
        await self.settle()
        show_configs(await self.observer.configs(STREAMERS))
        if self.url:
            await until("video on the edge", lambda: plays(self.url))
            await heading("Open the cameras in a browser", pause=False)
            say(f"[bold cyan]http://{web}/#/wall[/]  all of them")
            say(f"[bold cyan]http://{web}/#/stream/{WATCHED}[/]  the one whose machine is about to fail")
            say(f"[dim]For VLC: {self.url} or http://{web}/play/{WATCHED}[/]")
            await self.let_watch(OPEN_SECONDS, f"Its machine fails in {OPEN_SECONDS} s.")

    async def let_watch(self, seconds: int, text: str) -> None:
        if self.url and console.is_terminal:
            say(text)
            await asyncio.sleep(seconds)

    async def fail(self) -> str:
        observer, victim = self.observer, self.observer.holder(WATCHED, ROLE_INGEST)
        await until("the recordings", lambda: observer.has_every_archive(victim))
        await heading(f"Pull the plug on {victim}")
        observer.changes.clear()
        self.running.pop(victim).cancel()
        start = time.monotonic()

        def tell(text: str) -> None:
            say(f"{time.monotonic() - start:.1f} s  {text}")

        await until("the loss of signal", lambda: observer.is_online(victim), wanted=False)
        tell(f"[yellow]signal lost[/]: {len(observer.changes)} changes, it may be a blip")
        await until("the failover", lambda: observer.holder(WATCHED, ROLE_INGEST) != victim)
        tell("[red]offline[/]: its streams move")
        if self.url:
            await until("video on the edge", lambda: plays(self.url))
            tell("[green]a viewer has frames again[/], at the same URL")
        await self.settle()
        show_changes(observer.changes)
        await self.let_watch(
            OUTAGE_SECONDS, f"The page plays on with no reload. {victim} returns in {OUTAGE_SECONDS} s."
        )
        return victim

    async def recover(self, victim: str) -> None:
        await heading(f"Plug {victim} back in. Nothing moves back, and it serves what it recorded")
        self.observer.changes.clear()
        self.running[victim] = self.start_task(self.fleet.run(victim))
        await until("the return", lambda: self.observer.holder(WATCHED, ROLE_DVR_PARTS))
        await self.settle()
        show_changes(self.observer.changes)
        if self.url:
            say(f"[dim]$ headend timeline {WATCHED}[/]")
            for line in await self.headend("timeline", WATCHED):
                console.print(f"  {line}", markup=False, soft_wrap=True)

    async def retire(self) -> None:
        observer, recorder = self.observer, self.observer.holder(RETIRED, ROLE_DVR_RECORD)
        await until("a recording", lambda: observer.has_archive(recorder, RETIRED))
        await heading(f"Delete {RETIRED}. Its archive is kept for a day, in case that was a mistake")
        await observer.inventory.DeleteStream(DeleteStreamRequest(name=RETIRED))
        await until("the cleanup", lambda: observer.holder(RETIRED, ROLE_DVR_CLEANUP))
        await self.settle()
        show_configs(await observer.configs([recorder]))


async def demo(folder: Path) -> None:
    ports = free_ports(PORTS_EACH * (len(STREAMERS) + 1))
    server, web = (f"127.0.0.1:{port}" for port in ports[1:3])
    await heading("Start Headend", f"headend up {TIMEOUTS}", pause=False)
    async with open_channel(Target(server)) as channel, background() as start_task:
        flags = ("--data", folder / "data", "--listen", server, "--http", web, *TIMEOUTS.split())
        start_task(keep_running(folder / "headend.log", HEADEND, "up", *flags))
        observer = Observer(channel)
        await until("Headend to start", observer.serving)
        say(f"inventory, placement and renderer answer on {server}")
        start_task(observer.run())

        fleet: SimulatedFleet | VideoFleet = SimulatedFleet(CLUSTER, server)
        if missing := [program for program in PROGRAMS if not shutil.which(program)]:
            say(
                f"[yellow]No {' or '.join(missing)} on PATH, so the streamers take their configs and carry no video.[/]"
            )
        else:
            fleet = VideoFleet(CLUSTER, server, folder, ports)
            await fleet.start_cameras(start_task)

        story = Story(fleet, observer, start_task, server)
        await story.begin(web)
        await story.recover(await story.fail())
        await story.retire()
        if story.url:
            await heading("Scrub back across the failure: click the timeline just before its gap", pause=False)
            say(f"[bold cyan]http://{web}/#/stream/{WATCHED}[/]")
            await story.let_watch(
                LINGER_SECONDS, f"It runs for {LINGER_SECONDS // 60} minutes more. Ctrl-C ends it sooner."
            )


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    status = 0
    try:
        with tempfile.TemporaryDirectory(prefix="headend-demo-", ignore_cleanup_errors=True) as folder:
            asyncio.run(demo(Path(folder)))
        console.print("\nAll cleaned up. README.md says how to run your own.")
    except* KeyboardInterrupt:
        status = 130
    except* (DemoError, grpc.aio.AioRpcError) as errors:
        print(f"The demo failed: {errors.exceptions[0]}", file=sys.stderr)
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
