"""What the demo prints."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from headend.v1.layout_pb2 import ACTION_ADD, Cause, Change, Role
from headend.v1.renderer_pb2 import StreamConfig

COLOURS = {"ingest": "green", "edge": "cyan", "dvr_record": "blue", "dvr_backup": "blue", "dvr_parts": "magenta"}

console = Console(highlight=False)


async def heading(text: str, command: str = "", *, pause: bool = True) -> None:
    if pause and console.is_terminal:
        await asyncio.sleep(2)  # time to read
    console.print(f"\n[bold]{text}[/]")
    if command:
        say(f"[dim]$ {command}[/]")


def say(text: str) -> None:
    console.print(f"  {text}", soft_wrap=True)


def show_configs(configs: Mapping[str, Sequence[StreamConfig]]) -> None:
    table = Table("streamer", "stream", "role", "its config says", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for streamer, streams in configs.items():
        for row, stream in enumerate(streams):
            table.add_row("" if row else streamer, stream.name, coloured(stream.role), gist(stream))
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
