"""Notices when a path that has just begun to record has a segment on disk."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from headend.agent.component import Component
from headend.agent.reconcile.paths import MediaPath, Observations
from headend.agent.reconcile.reconciler import Plan


class FirstSegments(Component):
    """Watches the folders of `Plan.awaited_segments` for a segment that was not there before."""

    def __init__(self) -> None:
        # For each awaited path, its folder and the segments that lay there before. Some may be named in the future.
        self._awaited: dict[tuple[str, MediaPath], tuple[Path, set[str]]] = {}

    async def apply(self, plan: Plan) -> None:
        paths = {name: plan.paths[name] for name in plan.awaited_segments}
        self._awaited = {key: start for key, start in self._awaited.items() if paths.get(key[0]) == key[1]}
        for name, path in paths.items():
            if (name, path) not in self._awaited and path.recording is not None:
                folder = Path(path.recording.folder, name)
                self._awaited[name, path] = (folder, await asyncio.to_thread(_segments, folder))

    async def observe(self, observed: Observations) -> Observations:
        def begun() -> frozenset[str]:
            awaited = self._awaited.items()
            return frozenset(name for (name, _), (folder, before) in awaited if _segments(folder) - before)

        return replace(observed, written=await asyncio.to_thread(begun)) if self._awaited else observed


def _segments(folder: Path) -> set[str]:
    """Return the file names of a folder's segments."""
    try:
        with os.scandir(folder) as entries:
            return {each.name for each in entries if each.name[0].isdigit() and each.is_file()}
    except OSError:
        return set()
