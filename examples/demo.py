"""Starts Headend, connects seven streamers, stops one, and shows what moves and why. Run it with `make demo`.

The control plane and the gRPC traffic are real. The streamers carry no video: each reports that it runs its config.
"""

import asyncio
import inspect
import os
import signal
import socket
import sys
import sysconfig
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from headend.client import Config, Reporter, Target, Watch
from headend.rpc.channel import open_channel
from headend.v1.inventory_pb2 import GetStreamerRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.layout_pb2 import ACTION_ADD, ROLE_DVR_PARTS, ROLE_INGEST, Cause, Change, Role
from headend.v1.placement_pb2 import ListUnmetDemandsRequest, WatchAssignmentsRequest
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.renderer_pb2 import StreamConfig
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, Hardware, StreamStatus

HEADEND = Path(sysconfig.get_path("scripts")) / "headend"
CLUSTER = Path(__file__).with_name("demo.yaml")
HARDWARE = {
    "harbour-1": Hardware(),
    "harbour-2": Hardware(gpus=1),
    "harbour-dvr-1": Hardware(archive_disks=8),
    "harbour-dvr-2": Hardware(archive_disks=8),
    "harbour-edge": Hardware(),
    "depot-1": Hardware(archive_disks=2),
    "depot-2": Hardware(archive_disks=2),
}
OLD_ARCHIVES = {"harbour-dvr-1": {"harbour/ferry"}}  # of a camera that is gone
COLOURS = {"ingest": "green", "edge": "cyan", "dvr_record": "blue", "dvr_backup": "blue", "dvr_parts": "magenta"}
PATIENCE_SECONDS = 60
# The settings of a real cluster, such as HEADEND_DATABASE, must not draw the demo into it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("HEADEND_")}

StartTask = Callable[[Coroutine[None, None, None]], asyncio.Task[None]]

console = Console(highlight=False)


class DemoError(Exception):
    pass


class Machine:
    """All that a streamer has to do towards Headend."""

    def __init__(self, name: str, server: Target) -> None:
        self.name, self.server = name, server
        self.config = Config()
        self.archives = set(OLD_ARCHIVES.get(name, ()))

    async def run(self) -> None:
        reporter = Reporter(self.name, self.server)
        reporter.update(hardware=HARDWARE[self.name], archives=self.archives)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(reporter.run())
            async for update in Watch(self.name, self.server, saved=self.config):
                self.config = update.config
                streams = self.config.streams.values()
                self.archives |= {stream.name for stream in streams if stream.record}
                running = [StreamStatus(name=stream.name, role=stream.role) for stream in streams]
                reporter.update(applied=self.config, archives=self.archives, streams=running)

    def holding(self, role: Role.ValueType) -> set[str]:
        return {name for name, stream in self.config.streams.items() if stream.role == role}


class Observer:
    """What an operator sees of the cluster."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.inventory, self.placement = InventoryServiceStub(channel), PlacementServiceStub(channel)
        self.roles: dict[str, dict[str, Role.ValueType]] = {}  # by stream, then streamer
        self.changes: list[Change] = []

    async def run(self) -> None:
        async for response in self.placement.WatchAssignments(WatchAssignmentsRequest()):
            self.changes += response.changes
            for layout in response.layouts:
                self.roles[layout.stream] = {held.streamer: held.role for held in layout.assignments}

    async def is_online(self, name: str) -> bool:
        response = await self.inventory.GetStreamer(GetStreamerRequest(name=name))
        return response.streamer.status.connection == CONNECTION_ONLINE

    async def all_placed(self, machines: Iterable[Machine]) -> bool:
        """Whether every stream has its roles, and every machine's config is its part of the layout."""
        unmet = (await self.placement.ListUnmetDemands(ListUnmetDemandsRequest())).unmet_demands
        planned = {(stream, name, role) for stream, roles in self.roles.items() for name, role in roles.items()}
        received = {(stream.name, m.name, stream.role) for m in machines for stream in m.config.streams.values()}
        # A demand that names a streamer is for an archive on it, and waits for that machine.
        return all(demand.streamer for demand in unmet) and received == planned


async def tell_story(server: Target, observer: Observer, start_task: StartTask) -> None:
    await heading("Declare two sites", "headend apply examples/demo.yaml")
    for line in (await headend("apply", str(CLUSTER), "--server", server.address)).splitlines()[:2]:
        say(line)

    await heading(f"Connect {len(HARDWARE)} streamers. Each receives its config over gRPC")
    machines = [Machine(name, server) for name in HARDWARE]
    running = {machine: start_task(machine.run()) for machine in machines}
    await until("the first layout", lambda: observer.roles.keys() >= {"harbour/ferry", "depot/yard"})
    await until("every config", lambda: observer.all_placed(machines))
    show_configs(machines)

    victim = max((m for m in machines if m.name.startswith("depot")), key=lambda m: len(m.holding(ROLE_INGEST)))
    others, streams = [m for m in machines if m is not victim], victim.holding(ROLE_INGEST)
    await heading(f"Pull the plug on {victim.name}")
    observer.changes.clear()
    running[victim].cancel()
    start = time.monotonic()
    await until("the loss of signal", lambda: observer.is_online(victim.name), wanted=False)
    say(f"{time.monotonic() - start:.1f} s  [yellow]signal lost[/]: {len(observer.changes)} changes, it may be a blip")
    await until("the failover", lambda: streams <= {name for m in others for name in m.holding(ROLE_INGEST)})
    await until("every config", lambda: observer.all_placed(others))
    say(f"{time.monotonic() - start:.1f} s  [red]offline[/]: its streams move, and the new configs have arrived")
    show_changes(observer.changes)

    await heading(f"Plug {victim.name} back in. Nothing moves back, and it serves what it recorded")
    observer.changes.clear()
    start_task(victim.run())
    await until("the return", lambda: streams <= victim.holding(ROLE_DVR_PARTS))
    await until("every config", lambda: observer.all_placed(machines))
    show_changes(observer.changes)
    show_configs(m for m in machines if m.name.startswith("depot"))


async def demo() -> None:
    await heading("Start Headend", "headend up --signal-lost-after 2s --offline-after 4s", pause=False)
    with tempfile.TemporaryDirectory(prefix="headend-demo-") as data:
        async with control_plane(Path(data)) as server, open_channel(server) as channel, background() as start_task:
            say(f"inventory, placement and renderer answer on {server.address}")
            observer = Observer(channel)
            start_task(observer.run())
            await tell_story(server, observer, start_task)
    console.print("\nAll cleaned up. To write a streamer of your own, see docs/streamers.md")


@asynccontextmanager
async def control_plane(folder: Path) -> AsyncIterator[Target]:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        listen, http = (f"127.0.0.1:{free.getsockname()[1]}" for free in (first, second))
    flags = f"--listen {listen} --http {http} --signal-lost-after 2s --offline-after 4s".split()
    with (folder / "log").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            HEADEND, "up", "--data", folder / "data", *flags, stdout=log, stderr=log, env=ENVIRONMENT
        )

    async def serving() -> bool:
        if process.returncode is not None:
            raise DemoError(f"`headend up` ended:\n{(folder / 'log').read_text()}")
        with suppress(grpc.aio.AioRpcError):
            async with open_channel(Target(listen)) as channel:
                health = await HealthStub(channel).Check(HealthCheckRequest(), timeout=1)  # type: ignore[attr-defined]
                return bool(health.status == HealthCheckResponse.SERVING)
        return False

    try:
        await until("Headend to start", serving)
        yield Target(listen)
    finally:
        await end(process)


async def headend(*arguments: str) -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(HEADEND, *arguments, stdout=pipe, stderr=pipe, env=ENVIRONMENT)
    try:
        output, errors = await process.communicate()
    finally:
        await end(process)
    if process.returncode:
        raise DemoError(f"`headend {arguments[0]}` failed:\n{errors.decode()}")
    return output.decode()


async def end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()  # its data is about to be deleted, so there is nothing to drain
    await process.wait()


@asynccontextmanager
async def background() -> AsyncIterator[StartTask]:
    started: list[asyncio.Task[None]] = []

    def start_task(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        started.append(tasks.create_task(work))
        return started[-1]

    async with asyncio.TaskGroup() as tasks:
        yield start_task
        for task in started:
            task.cancel()


async def until(what: str, condition: Callable[[], object], *, wanted: bool = True) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (await state if inspect.isawaitable(state := condition()) else state) != wanted:
        if time.monotonic() > deadline:
            raise DemoError(f"waited {PATIENCE_SECONDS} s in vain for {what}")
        await asyncio.sleep(0.05)


async def heading(text: str, command: str = "", *, pause: bool = True) -> None:
    if pause and console.is_terminal:
        await asyncio.sleep(2)  # time to read
    console.print(f"\n[bold]{text}[/]")
    if command:
        say(f"[dim]$ {command}[/]")


def say(text: str) -> None:
    console.print(f"  {text}")


def show_configs(machines: Iterable[Machine]) -> None:
    table = Table("streamer", "stream", "role", "its config says", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for machine in machines:
        for row, (name, stream) in enumerate(sorted(machine.config.streams.items())):
            table.add_row("" if row else machine.name, name, coloured(stream.role), gist(stream))
    console.print(Padding(table, (1, 0, 0, 2), expand=False))


def show_changes(changes: Iterable[Change]) -> None:
    table = Table.grid(padding=(0, 2))
    for change in sorted(changes, key=lambda change: change.stream):
        sign = "[green]+[/]" if change.action == ACTION_ADD else "[red]-[/]"
        cause = Cause.Name(change.cause).removeprefix("CAUSE_").lower()
        table.add_row(sign, change.stream, coloured(change.role), f"on {change.streamer}", f"[dim]cause:[/] {cause}")
    console.print(Padding(table, (0, 0, 0, 2), expand=False))


def coloured(role: Role.ValueType) -> str:
    name = Role.Name(role).removeprefix("ROLE_").lower()
    return f"[{COLOURS.get(name, 'yellow')}]{name}[/]"


def gist(stream: StreamConfig) -> str:
    words = []
    if stream.sources:
        words.append("await push" if stream.sources[0] == "publish://" else "pull camera")
    if stream.HasField("ingest"):
        words.append(f"pull {stream.ingest.streamer}{' on demand' if stream.on_demand else ''}")
    if stream.HasField("transcode"):
        words.append(f"transcode to {stream.transcode.height}p")
    if stream.retention.HasField("max_age"):
        words.append(
            f"{'record' if stream.record else 'serve archive, keep'} {stream.retention.max_age.seconds / 86400:g}d"
        )
    if stream.retention.HasField("delete_time"):
        words.append(f"orphan: delete in {(stream.retention.delete_time.seconds - time.time()) / 3600:.0f}h")
    return ", ".join(words)


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    status = 0
    try:
        asyncio.run(demo())
    except* KeyboardInterrupt:
        status = 130
    except* (DemoError, grpc.aio.AioRpcError) as errors:
        print(f"The demo failed: {errors.exceptions[0]}", file=sys.stderr)
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
