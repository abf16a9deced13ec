"""Finds the paths that MediaMTX rejects, by giving halves of them to a second MediaMTX that listens nowhere."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from headend.agent.control.data_folder import write_private
from headend.agent.mediamtx.config_file import render_validation_config
from headend.agent.mediamtx.log_parser import Event, parse_line
from headend.agent.reconcile.errors import ErrorKind, MediaError
from headend.agent.reconcile.paths import MediaPath
from headend.agent.reconcile.sources import redact_secrets
from headend.programs.children import Children, lines


async def find_rejected_paths(
    program: str, children: Children, file: Path, paths: Mapping[str, MediaPath]
) -> dict[str, MediaError]:
    """Return the rejected paths, each with MediaMTX's reason. `file` is a temporary file to use.

    If MediaMTX rejects even a config without paths, the fault is no path's, and the result is empty.
    """

    async def rejection(names: list[str]) -> str:
        write_private(file, render_validation_config({name: paths[name] for name in names}), durable=False)
        async with children.running(program, str(file)) as process:
            async for line in lines(process):
                entry = parse_line(line, 0.0)
                if entry.event is Event.CONFIG_LOADED:
                    return ""
                if entry.event is Event.ERROR and entry.error and entry.error.kind is not ErrorKind.CRASH:
                    return entry.error.text.removeprefix("ERR").lstrip(": ")
        return ""

    async def search(names: list[str]) -> dict[str, MediaError]:
        if not (why := await rejection(names)):
            return {}
        if len(names) == 1:
            text = f"MediaMTX refuses it: {redact_secrets(why, [paths[names[0]].source])}"
            return {names[0]: MediaError(ErrorKind.CONFIG, text)}
        middle = len(names) // 2
        return await search(names[:middle]) | await search(names[middle:])

    try:
        return {} if not paths or await rejection([]) else await search(list(paths))
    finally:
        await asyncio.to_thread(file.unlink, missing_ok=True)
