"""Keeps one MediaMTX running with the wanted paths, and says what it does with them.

Paths reach it through its file alone: its API takes quadratic time for many, and mixing the two can deadlock it.
It ignores a write that comes within a second of the one before, so writes are spaced, and each is read back.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp

from headend.agent.control.data_folder import write_private
from headend.agent.mediamtx.config_bisect import refused_paths
from headend.agent.mediamtx.config_file import document, marker
from headend.agent.mediamtx.log_parser import LogParser
from headend.agent.reconcile.paths import MediaPath, Seen
from headend.agent.settings import LOOPBACK, Settings, address
from headend.programs.children import Children, lines

log = logging.getLogger(__name__)

_WRITE_GAP_SECONDS = 1.02
_REWRITE_SECONDS = 2.0
_HUNG_SECONDS = 30.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0
_ALL_ON_ONE_PAGE = {"itemsPerPage": 1_000_000}


class MediaServer:
    def __init__(
        self, program: str, settings: Settings, children: Children, api_key: str, changed: Callable[[], None]
    ) -> None:
        self.journal = LogParser()
        self.problem = ""  # why no path runs
        self._program, self._settings, self._children, self._changed = program, settings, children, changed
        self._file = settings.data / "mediamtx" / "mediamtx.yml"
        self._api_key = api_key
        self._process: asyncio.subprocess.Process | None = None
        self._wanted: Mapping[str, MediaPath] = {}
        self._written: Mapping[str, MediaPath] = {}
        self._refused: dict[str, tuple[MediaPath, str]] = {}
        self._seen: dict[str, Seen] = {}
        self._generation = 0
        self._confirmed = False
        self._write_time = 0.0
        self._silent_since = math.inf  # not the last answer, which is also old after the agent itself was paused

    @property
    def settled(self) -> bool:
        """MediaMTX runs the paths that were last asked for."""
        return self._confirmed and self._written == self._wanted

    def want(self, paths: Mapping[str, MediaPath]) -> None:
        """Call it again and again until `settled`."""
        self._wanted, now = paths, time.monotonic()
        if self._process is None or self.settled:
            return
        if self._confirmed:
            due = self.journal.reload_time + _WRITE_GAP_SECONDS
        else:
            due = max(self._write_time, self.journal.reload_time) + _REWRITE_SECONDS
        if now >= due:
            self._write()

    async def observe(self) -> Mapping[str, Seen]:
        generation, process = self._generation, self._process
        listed = await self._list_paths() if process is not None else None
        if listed is not None and marker(generation) in listed and process is self._process:
            self._confirmed, self.problem = True, ""
            self._seen = {name: self._seen_of(name, path, listed.get(name)) for name, path in self._written.items()}
        return self._seen

    async def run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        self._file.parent.mkdir(mode=0o700, exist_ok=True)
        self._api = aiohttp.ClientSession(
            f"http://{address(LOOPBACK, self._settings.ports.api)}",
            headers={"Authorization": f"Bearer {self._api_key}"},
            timeout=aiohttp.ClientTimeout(total=5),
        )
        async with self._api:
            while True:
                started = time.monotonic()
                try:
                    self.problem = f"MediaMTX {await self._run_once()}"
                    await self._set_refused_aside()
                except OSError as error:
                    self.problem = f"MediaMTX cannot start: {error}"
                log.error("%s; starting it again", self.problem)
                lasted = time.monotonic() - started > _LONGEST_PAUSE_SECONDS
                pause = _FIRST_PAUSE_SECONDS if lasted else min(2 * pause, _LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(pause)

    async def _run_once(self) -> str:
        self.journal = LogParser()
        self._write()
        try:
            async with self._children.running(self._program, str(self._file), graceful=True) as process:
                self._process, self._silent_since = process, math.inf
                async for line in lines(process):
                    if self.journal.read(line, time.monotonic()):
                        self._changed()
                status = await process.wait()
        finally:
            self._process, self._confirmed, self._seen = None, False, {}
            self._changed()
        return f"stopped: {self.journal.last_words or f'exit status {status}'}"

    async def _set_refused_aside(self) -> None:
        """One path that MediaMTX will not read would otherwise keep every stream down."""
        if self.journal.last_words:
            trial = self._file.with_name("trial.yml")
            refused = await refused_paths(self._program, self._children, trial, self._written)
            self._refused = {name: (self._written[name], why) for name, why in refused.items()}

    def _write(self) -> None:
        self._refused = {name: entry for name, entry in self._refused.items() if self._wanted.get(name) == entry[0]}
        paths = {name: path for name, path in self._wanted.items() if name not in self._refused}
        self._write_time = time.monotonic()
        try:
            write_private(self._file, document(self._settings, paths, self._generation + 1), durable=False)
        except OSError as error:
            log.error("cannot write MediaMTX's config: %s", error)
            self.journal.reload_time = self._write_time  # paces the next try
            return
        self.journal.expect(paths)
        self._generation += 1
        self._written, self._confirmed = self._wanted, False

    async def _list_paths(self) -> dict[str, Any] | None:
        try:
            async with self._api.get("/v3/paths/list", params=_ALL_ON_ONE_PAGE, raise_for_status=True) as response:
                listed = {item["name"]: item for item in (await response.json())["items"]}
        except (aiohttp.ClientError, TimeoutError):
            process = self._process
            if process and process.returncode is None and time.monotonic() - self._silent_since > _HUNG_SECONDS:
                log.error("MediaMTX has not answered for %g s", _HUNG_SECONDS)
                process.kill()
            self._silent_since = min(self._silent_since, time.monotonic())
            return None
        self._silent_since = math.inf
        return listed

    def _seen_of(self, name: str, path: MediaPath, item: Mapping[str, Any] | None) -> Seen:
        if name in self._refused:
            return Seen(path, error=self._refused[name][1])
        if item is not None and item["ready"]:
            return Seen(path, True, item["inboundBytes"])
        return Seen(path, False, 0, *self.journal.source_error(name))
