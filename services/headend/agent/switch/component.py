"""Connects the switch to the agent's loop."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from headend.agent.component import Component
from headend.agent.hls.cache import FileCache
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import Observations, SwitchReport
from headend.agent.reconcile.sources import peer_source
from headend.agent.switch.connection import Connection
from headend.agent.switch.ingest_watch import IngestWatch
from headend.agent.switch.renditions import RenditionCopy
from headend.agent.switch.session import History, Session
from headend.agent.transcode.pipes import Packager
from headend.client import Update

_CHECK_SECONDS = 0.1
_MISMATCH_SECONDS = 600.0  # for how long a turn that needed a new connection is warned of


class Switches(Component):
    """Fills in what `Observations` says of standbys. List it after the video watcher.

    `url` is where this machine reaches the listener that passes RTSP clients to `connection`.
    """

    def __init__(
        self, url: str, streams: Mapping[str, DesiredStream], tasks: asyncio.TaskGroup, changed: Callable[[], None]
    ) -> None:
        self._url, self._streams, self._tasks, self._changed = url, streams, tasks, changed
        self._configured: dict[str, float] = {}  # since when each stream with a standby has been here
        self._histories: dict[str, History] = {}  # of those that have been pulled
        self._standing_by: set[str] = set()  # the streams that this machine is to write if their ingest falls silent
        self._watches: dict[str, tuple[IngestWatch, asyncio.Task[None]]] = {}
        self._has_watches = asyncio.Event()
        self._copies: dict[str, RenditionCopy] = {}

    def connection(self) -> asyncio.Protocol:
        return Connection(self._streams, self._session, self._tasks)

    def renditions(self, name: str, cache: FileCache) -> Packager:
        """Return this edge's copy of a stream's renditions, which goes on for as long as it is asked for."""
        if (copy := self._copies.get(name)) is None:
            copy = self._copies[name] = RenditionCopy(lambda: self._streams.get(name), name, cache, self.taken(name))
            self._tasks.create_task(copy.run()).add_done_callback(lambda _: self._copies.pop(name))
        copy.asked = time.monotonic()
        return copy.packager

    def taken(self, stream: str) -> str:
        """Return the streamer from which a stream was last taken, or ""."""
        return self._histories[stream].taken if stream in self._histories else ""

    def configure(self, update: Update) -> None:
        for name in update.changed | update.removed:
            config = update.config.streams.get(name)
            if config is not None and config.standby_wanted:
                self._configured.setdefault(name, time.monotonic())
            elif self._configured.pop(name, None) is not None:
                self._histories.pop(name, None)
            if config is not None and config.record_when_standing_in:
                self._standing_by.add(name)
            else:
                self._standing_by.discard(name)

    async def observe(self, observed: Observations) -> Observations:
        self._update_watches(observed)
        recently = time.monotonic() - _MISMATCH_SECONDS
        reports = {
            name: SwitchReport(each.taken, dict(each.errors), each.mismatch if each.mismatch_time > recently else "")
            for name, each in self._histories.items()
        }
        silent = frozenset(name for name, (watch, _) in self._watches.items() if watch.silent)
        return replace(observed, switch_url=self._url, switches=reports, silent_ingests=silent)

    async def run(self) -> None:
        while await self._has_watches.wait():
            await asyncio.sleep(_CHECK_SECONDS)
            if self._check_watches():
                # MediaMTX takes one config a second, so the other streams of a machine that has died must be in it.
                await asyncio.sleep(_CHECK_SECONDS)
                self._check_watches()
                self._changed()

    def _check_watches(self) -> int:
        now = time.monotonic()
        return sum(watch.check(now) for watch, _ in self._watches.values())

    def _session(self, name: str) -> Session:
        history = self._histories.setdefault(name, History(self._configured[name]))
        return Session(lambda: self._streams.get(name), history, self._tasks, self._changed)

    def _update_watches(self, observed: Observations) -> None:
        """Watch the ingest of each stream that this machine has video of, and could write."""
        earlier, self._watches = self._watches, {}
        for name in self._standing_by & self._streams.keys():
            stream, seen, kept = self._streams[name], observed.paths.get(name), earlier.get(name)
            if seen is None or not seen.video.flowing:
                continue
            with suppress(ValueError):
                url = peer_source(stream.ingest_url, name, stream.peer_key)
                if kept is not None and kept[0].url == url:
                    self._watches[name] = earlier.pop(name)
                else:
                    watch = IngestWatch(url, self._changed, silent=kept is not None and kept[0].silent)
                    self._watches[name] = watch, self._tasks.create_task(watch.run())
        for _, task in earlier.values():
            task.cancel()
        if self._watches:
            self._has_watches.set()
        else:
            self._has_watches.clear()
