"""Keeps one MediaMTX running with the wanted paths, and says what it does with them.

Paths reach it through its file alone: its API takes quadratic time for many, and mixing the two can deadlock it.
It ignores a write that comes within a second of the one before, so writes are spaced, and each is read back.
"""

import asyncio
import json
import logging
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode

from headend.agent.component import Component
from headend.agent.mediamtx.config_bisect import find_rejected_paths
from headend.agent.mediamtx.config_file import marker_path, render_config
from headend.agent.mediamtx.log_parser import LogParser
from headend.agent.mediamtx.reserved_file import replace_in_reserve
from headend.agent.mediamtx.trust import trust_environment
from headend.agent.reconcile.errors import MediaError
from headend.agent.reconcile.paths import MediaPath, Observations, ObservedPath, Video
from headend.agent.reconcile.reconciler import Plan
from headend.agent.settings import LOOPBACK, Settings
from headend.programs.children import Children, lines
from headend.tasks.retries import Backoff, repeat

log = logging.getLogger(__name__)

_WRITE_GAP_SECONDS = 1.02
_REWRITE_SECONDS = 2.0
_ANSWER_SECONDS = 5.0  # for how long the agent's loop waits for a call
_CALL_SECONDS = 30.0  # and for how long the call goes on
_SILENT_SECONDS = 5.0  # from the first call that timed out, so about 10 s after the last answer
_HUNG_SECONDS = 30.0
_RESTART = Backoff(0.1, 5, reset_after=5)
_ALL_ON_ONE_PAGE = {"itemsPerPage": 1_000_000}
_NO_ANSWER = "MediaMTX does not answer"


class _RefusedError(Exception):
    """MediaMTX has answered a call with 401."""


class MediaServer(Component):
    """Runs MediaMTX, restarts it when it exits or hangs, and keeps its config file in line with the plan."""

    def __init__(
        self, program: str, settings: Settings, children: Children, api_key: str, changed: Callable[[], None]
    ) -> None:
        self._log_parser = LogParser()
        self.problem = ""  # why no path runs
        self.config_error = ""  # why the wanted paths cannot be written
        self._program, self._settings, self._children, self._changed = program, settings, children, changed
        self._file = settings.data / "mediamtx" / "mediamtx.yml"
        self._api_key = api_key
        self._caller = ThreadPoolExecutor(1, "mediamtx-api")  # its own, so that no call waits behind a slow disk
        self._call: Future[dict[str, Any] | None] | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._wanted: Mapping[str, MediaPath] = {}
        self._written: Mapping[str, MediaPath] = {}
        self._rejected: dict[str, tuple[MediaPath, MediaError]] = {}
        self._observed: dict[str, ObservedPath] = {}
        self._generation = 0
        self._confirmed = False
        self._write_time = 0.0
        self._failing_since = math.inf  # not the last answer, which is also old after the agent itself was paused

    @property
    def settled(self) -> bool:
        """Whether MediaMTX runs the paths that were last set."""
        return self._confirmed and self._written == self._wanted

    async def observe(self, observed: Observations) -> Observations:
        paths = await self.read_paths()
        recording_errors = self._log_parser.recording_errors(time.monotonic())
        return replace(
            observed,
            paths=paths,
            recording_errors=recording_errors,
            server_error=self.problem,
            config_error=self.config_error,
        )

    async def apply(self, plan: Plan) -> None:
        self.set_paths(plan.paths)

    def set_paths(self, paths: Mapping[str, MediaPath]) -> None:
        """Set the wanted paths, and write them if a write is due. Call it repeatedly until `settled`."""
        self._wanted, now = paths, time.monotonic()
        if self.settled:
            self.config_error = ""
        if self._process is None or self.settled:
            return
        if self._confirmed:
            due = self._log_parser.reload_time + _WRITE_GAP_SECONDS
        else:
            due = max(self._write_time, self._log_parser.reload_time) + _REWRITE_SECONDS
        if now >= due:
            self._write()

    async def read_paths(self) -> Mapping[str, ObservedPath]:
        """Return the state of each path. Until MediaMTX has read the latest file, it is the last known state."""
        generation, process = self._generation, self._process
        listed = await self._list_paths() if process is not None else None
        if listed is not None and marker_path(generation) in listed and process is self._process:
            self._confirmed, self.problem = True, ""
            self._observed = {
                name: self._observed_path(name, path, listed.get(name)) for name, path in self._written.items()
            }
        return self._observed

    async def run(self) -> None:
        self._file.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            await repeat(self._run_and_log_exit, pause=_RESTART)
        finally:
            self._caller.shutdown(wait=False)

    async def _run_and_log_exit(self) -> None:
        try:
            self.problem = f"MediaMTX {await self._run_once()}"
            await self._exclude_rejected_paths()
        except OSError as error:
            self.problem = f"MediaMTX cannot start: {error}"
        log.error("%s; starting it again", self.problem)

    async def _run_once(self) -> str:
        """Run one MediaMTX process to its end, and return why it stopped."""
        self._log_parser = LogParser()
        self._log_parser.expect(self._written)  # what it runs if the write fails
        self._write()
        command, trust = (self._program, str(self._file)), trust_environment(self._settings.media_ca, self._file.parent)
        try:
            async with self._children.running(*command, graceful=True, environment=trust) as process:
                self._process, self._failing_since = process, math.inf
                async for line in lines(process):
                    if self._log_parser.read(line, time.monotonic()):
                        self._changed()
                status = await process.wait()
        finally:
            self._process, self._confirmed, self._observed = None, False, {}
            self._changed()
        return f"stopped: {self._log_parser.exit_reason or f'exit status {status}'}"

    async def _exclude_rejected_paths(self) -> None:
        """Find the paths that made MediaMTX exit and leave them out, so that they do not keep every stream down."""
        if self._log_parser.exit_reason:
            validation_file = self._file.with_name("validation.yml")
            rejected = await find_rejected_paths(self._program, self._children, validation_file, self._written)
            self._rejected = {name: (self._written[name], error) for name, error in rejected.items()}

    def _write(self) -> None:
        self._rejected = {name: entry for name, entry in self._rejected.items() if self._wanted.get(name) == entry[0]}
        paths = {name: path for name, path in self._wanted.items() if name not in self._rejected}
        self._write_time = time.monotonic()
        try:
            replace_in_reserve(self._file, render_config(self._settings, paths, self._generation + 1))
        except OSError as error:
            why = f"cannot write MediaMTX's config to the --data folder: {error.strerror}"
            if why != self.config_error:
                log.error("%s", why)
            self.config_error = why
            self._log_parser.reload_time = self._write_time  # paces the next try
            return
        self.config_error = ""
        self._log_parser.expect(paths)
        self._generation += 1
        self._written, self._confirmed = self._wanted, False

    async def _list_paths(self) -> dict[str, Any] | None:
        """Return the API's paths by name, or None if the call fails. Kill a MediaMTX that keeps failing it.

        A machine that is short of CPU must not be taken for a MediaMTX that hangs. So the call is made in a thread,
        where a busy event loop does not hold it up, and an answer that comes late counts for the next reading.
        MediaMTX asks this agent whether to allow the call, so a refusal shows that it is the agent that is slow.
        """
        call = self._call = self._call or self._caller.submit(self._fetch_paths)
        with suppress(TimeoutError, _RefusedError):
            await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(call)), _ANSWER_SECONDS)
        listed = None
        if call.done():
            self._call = None
            try:
                listed = call.result()
            except _RefusedError:
                log.warning("MediaMTX has refused a call that this agent did not allow in time: is it short of CPU?")
                self._failing_since, self.problem = math.inf, "" if self.problem == _NO_ANSWER else self.problem
                return None
        if listed is None:
            process = self._process
            if process and process.returncode is None and time.monotonic() - self._failing_since > _HUNG_SECONDS:
                log.error("MediaMTX has not answered for %g s", _HUNG_SECONDS)
                process.kill()
            if process and time.monotonic() - self._failing_since >= _SILENT_SECONDS:
                self.problem = _NO_ANSWER
            self._failing_since = min(self._failing_since, time.monotonic())
            return None
        self._failing_since = math.inf
        return listed

    def _fetch_paths(self) -> dict[str, Any] | None:
        connection = HTTPConnection(LOOPBACK, self._settings.ports.api, timeout=_CALL_SECONDS)
        with closing(connection), suppress(OSError, HTTPException):
            headers = {"Authorization": f"Bearer {self._api_key}"}
            connection.request("GET", f"/v3/paths/list?{urlencode(_ALL_ON_ONE_PAGE)}", headers=headers)
            if (response := connection.getresponse()).status == 200:
                return {item["name"]: item for item in json.load(response)["items"]}
            if response.status == 401:
                raise _RefusedError
        return None

    def _observed_path(self, name: str, path: MediaPath, item: Mapping[str, Any] | None) -> ObservedPath:
        if name in self._rejected:
            return ObservedPath(path, error=self._rejected[name][1])
        if item is not None and item["ready"]:
            sizes = (track.get("codecProps") or {} for track in item.get("tracks2") or ())
            width, height = next(((each["width"], each["height"]) for each in sizes if each.get("width")), (0, 0))
            return ObservedPath(
                path,
                ready=True,
                inbound_bytes=item["inboundBytes"],
                tracks=tuple(item["tracks"]),
                video=Video(leaps=self._log_parser.leaps(name), width=width, height=height),
                warnings=self._log_parser.warnings(name, time.monotonic()),
                connection=item["readyTime"],
                readers=len(item["readers"]),
            )
        return ObservedPath(path, False, 0, self._log_parser.source_error(name))
