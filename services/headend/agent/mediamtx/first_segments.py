"""Notices when a path that has just begun to record has a segment on disk."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from headend.agent.reconcile.paths import MediaPath


class FirstSegments:
    def __init__(self) -> None:
        # For each awaited path, its folder and the newest segment that lay there before.
        self._awaited: dict[tuple[str, MediaPath], tuple[Path, str]] = {}

    async def want(self, paths: Mapping[str, MediaPath]) -> None:
        """Call it before MediaMTX is given these paths."""
        self._awaited = {key: start for key, start in self._awaited.items() if paths.get(key[0]) == key[1]}
        for name, path in paths.items():
            if (name, path) not in self._awaited and path.recording is not None:
                folder = Path(path.recording.folder, name)
                self._awaited[name, path] = (folder, await asyncio.to_thread(_newest, folder))

    async def begun(self) -> frozenset[str]:
        def look() -> frozenset[str]:
            awaited = self._awaited.items()
            return frozenset(name for (name, _), (folder, before) in awaited if _newest(folder) > before)

        return await asyncio.to_thread(look) if self._awaited else frozenset()


def _newest(folder: Path) -> str:
    try:
        with os.scandir(folder) as entries:
            return max((each.name for each in entries if each.name[0].isdigit() and each.is_file()), default="")
    except OSError:
        return ""
