"""`headend watch`: the layout, or one streamer's config, as it changes."""

from datetime import datetime
from typing import Annotated

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import streamer_argument
from headend.cli.terminal.output import Row, print_json, printable
from headend.model.wording import counted

Followed = Annotated[str | None, streamer_argument("Follow this streamer's config, and not the layout.", "[STREAMER]")]


@client_command
async def watch(servers: Servers, streamer: Followed = None, as_json: AsJson = False) -> None:
    """Follow the layout's changes, or one streamer's config.

    It runs until Ctrl-C, and reconnects if the server restarts. With --json, each update is one line.
    Camera passwords, play tokens and keys are hidden.
    """
    from headend.cli.remote.client import placement_client, renderer_client
    from headend.cli.remote.placement import layout_updates
    from headend.cli.remote.renderer import config_updates

    if streamer is None:
        async with placement_client(servers) as client:
            async for update in layout_updates(client):
                (print_json if as_json else _print_layout_update)(update)
        return
    async with renderer_client(servers) as client:
        async for update in config_updates(client, streamer):
            (print_json if as_json else _print_config_update)(update)


def _print_layout_update(update: Row) -> None:
    if update["snapshot"]:
        _print_lines(
            [f"watching {counted(len(update['assignments']), 'assignment')} from revision {update['revision']}"]
        )
    else:
        line = "{action:<6}  {stream}  {role} on {streamer}  ({cause})"
        _print_lines([line.format_map(change) for change in update["changes"]])
    line = "handover  {stream}  {role} from {from} to {to}  ({step})"
    _print_lines([line.format_map(handover) for handover in update["handovers"]])


def _print_config_update(update: Row) -> None:
    lines = [f"snapshot of {counted(len(update['streams']), 'stream')}"] if update["snapshot"] else []
    lines += [
        f"set     {config['name']}  {config['role']}  {_details(config)}".rstrip() for config in update["streams"]
    ]
    _print_lines(lines + [f"remove  {name}" for name in update["removed"]])


def _details(config: Row) -> str:
    details = []
    if "sources" in config:
        details.append(f"from {' or '.join(config['sources'])}")
    if "ingest" in config:
        ingest = config["ingest"]
        details.append(f"from {ingest['streamer']} ({ingest.get('url', 'no address')})")
    if "transcode" in config:
        details.append("transcodes to {video_codec} on the {device}".format_map(config["transcode"]))
    flags = {"on_demand": "on demand", "record": "records", "serve_archive": "serves its archive"}
    details += [words for flag, words in flags.items() if config.get(flag)]
    retention = config.get("retention", {})
    if "max_age" in retention:
        details.append(f"keeps {retention['max_age']}")
    if "delete_time" in retention:
        details.append(f"deletes its archive at {retention['delete_time']}")
    if retention.get("unaccounted"):
        details.append("no delete accounts for it")
    if "archive_peers" in config:
        details.append(f"more archive on {' and '.join(peer['streamer'] for peer in config['archive_peers'])}")
    return ", ".join(details)


def _print_lines(lines: list[str]) -> None:
    now = f"{datetime.now():%H:%M:%S}"
    print("".join(f"{now}  {printable(line)}\n" for line in lines), end="", flush=True)
