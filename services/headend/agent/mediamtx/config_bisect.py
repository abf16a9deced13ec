"""Finds the paths that MediaMTX will not read, by giving halves of them to a MediaMTX that does nothing."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from headend.agent.control.data_folder import write_private
from headend.agent.mediamtx.config_file import trial_document
from headend.agent.reconcile.paths import MediaPath
from headend.agent.reconcile.sources import scrubbed
from headend.programs.children import Children, lines


async def refused_paths(program: str, children: Children, file: Path, paths: Mapping[str, MediaPath]) -> dict[str, str]:
    """Each with MediaMTX's reason. None is blamed when it refuses even a file without paths."""

    async def objection(names: list[str]) -> str:
        write_private(file, trial_document({name: paths[name] for name in names}), durable=False)
        async with children.running(program, str(file)) as process:
            async for line in lines(process):
                if "configuration loaded" in line:
                    return ""
                if "ERR" in line:
                    return line.partition("ERR")[2].lstrip(": ")
        return ""

    async def search(names: list[str]) -> dict[str, str]:
        if not (why := await objection(names)):
            return {}
        if len(names) == 1:
            return {names[0]: f"MediaMTX refuses it: {scrubbed(why, [paths[names[0]].source])}"}
        middle = len(names) // 2
        return await search(names[:middle]) | await search(names[middle:])

    try:
        return {} if not paths or await objection([]) else await search(list(paths))
    finally:
        await asyncio.to_thread(file.unlink, missing_ok=True)
