"""The agent's loop: observe, plan, act, report."""

import asyncio
import logging
import secrets
import socket
import time
from contextlib import ExitStack, closing, suppress

from headend.agent.archive import Archives
from headend.agent.control.config_lease import ConfigLease
from headend.agent.control.credentials import Credentials
from headend.agent.control.data_folder import ConfigFile, locked
from headend.agent.control.reports import Reports
from headend.agent.control.wire import duty_from_proto, endpoints
from headend.agent.machine import count_gpus, find_program, require_port
from headend.agent.mediamtx.auth_server import AuthServer
from headend.agent.mediamtx.first_segments import FirstSegments
from headend.agent.mediamtx.probes import Probes
from headend.agent.mediamtx.server import MediaServer
from headend.agent.reconcile.access import OwnKeys
from headend.agent.reconcile.deletion_guard import DeletionGuard
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import Observations
from headend.agent.reconcile.reconciler import Plan, Reconciler
from headend.agent.settings import LOOPBACK, Settings, StartError
from headend.agent.transcode.processes import Transcoders
from headend.client import Config, Reporter, Update, Watch
from headend.programs.children import Children

log = logging.getLogger(__name__)

_STEADY_SECONDS = 1.0
_OVERLAP_SECONDS = 0.2  # between looks for a first segment
_SHORTEST_REST_SECONDS = 0.03
_SAVE_RETRY_SECONDS = 5.0
_MAX_PROBLEMS_TOLD = 100
_FOREIGN = "this streamer belongs to"  # in what inventory and the client say of another cluster


async def run_agent(settings: Settings) -> None:
    """Runs until it is cancelled. Raises StartError for what an operator must put right first."""
    mediamtx, ffmpeg = find_program("mediamtx"), find_program("ffmpeg")
    with ExitStack() as stack:
        stack.enter_context(locked(settings.data))
        _require_ports(settings)
        file = ConfigFile(settings.data, settings.name)
        saved, gpus = file.load(), await count_gpus()
        children = stack.enter_context(closing(Children()))
        tasks = asyncio.TaskGroup()
        await _Agent(settings, file, saved, children, tasks, mediamtx, ffmpeg, gpus).run()


def _require_ports(settings: Settings) -> None:
    host, ports = settings.host, settings.ports
    require_port(host, ports.rtsp, "RTSP")
    require_port(host, ports.hls, "HLS")
    require_port(host, ports.rtmp, "RTMP")
    require_port(host, ports.srt, "SRT", socket.SOCK_DGRAM)
    require_port(host, ports.archive, "archives")
    require_port(LOOPBACK, ports.api, "MediaMTX's API")
    require_port(LOOPBACK, ports.access, "access checks")


class _Agent:
    def __init__(
        self,
        settings: Settings,
        file: ConfigFile,
        saved: Config | None,
        children: Children,
        tasks: asyncio.TaskGroup,
        mediamtx: str,
        ffmpeg: str,
        gpus: int,
    ) -> None:
        self._settings, self._file, self._tasks = settings, file, tasks
        self._news, self._unsaved = asyncio.Event(), asyncio.Event()
        self._config = saved
        self._standing_aside, self._clearance = False, DeletionGuard(time.monotonic())
        self._duties: dict[str, DesiredStream] = {}
        self._reconciler = Reconciler()
        keys, wake = OwnKeys(secrets.token_hex(16), secrets.token_hex(16)), self._news.set
        self._gate = AuthServer(self._duties, keys, wake)
        self._server = MediaServer(mediamtx, settings, children, keys.api, wake)
        own_url = f"rtsp://transcoder:{keys.transcoder}@{settings.own_rtsp}"
        self._transcoders = Transcoders(ffmpeg, children, own_url, tasks, wake)
        self._probes = Probes(tasks, wake)
        self._segments = FirstSegments()
        try:
            self._archives = Archives(settings.archives, settings.data, settings.name)
        except ValueError as error:
            raise StartError(str(error)) from None
        self._membership = Credentials(settings)
        self._watch = Watch(settings.name, self._membership.renderers, saved=saved)
        self._reporter = Reporter(settings.name, self._membership.inventories)
        self._problems_told = {self._watch.problem, self._reporter.problem}
        self._freshness = ConfigLease(self._watch, self._reporter)
        self._reports = Reports(self._reporter, self._archives, gpus)

    async def run(self) -> None:
        async with self._gate.listening(self._settings.ports.access), self._tasks:
            await self._work()

    async def _work(self) -> None:
        settings, start = self._settings, self._tasks.create_task
        log.info("%s: RTSP on %s", settings.name, endpoints(settings).rtsp_url)
        if self._config is not None:
            log.info("starting from the saved config of %d streams", len(self._config.streams))
            self._take_whole(self._config)
        await self._reconcile()  # so that MediaMTX starts with its paths
        start(self._server.run())
        start(self._serve_archives())
        start(self._membership.join())
        start(self._follow())
        start(self._keep_saved())
        start(self._freshness.run(lambda: self._archives.needs_current))
        # A machine that cannot carry video must not be given any.
        while not self._server.settled:
            await self._take_turn()
        self._reporter.update(endpoints=endpoints(settings))
        self._reports.tell_archives()
        start(self._report())
        while True:
            await self._take_turn()

    async def _take_turn(self) -> None:
        self._news.clear()
        self._cleared()  # so that a slow look at the disks is not taken for a pause
        self._heed_inventory()
        self._log_problems()
        started = time.process_time()
        plan = await self._reconcile()
        # With very many streams a turn is long, and MediaMTX's questions must still get their answers.
        await asyncio.sleep(min(max(2 * (time.process_time() - started), _SHORTEST_REST_SECONDS), _STEADY_SECONDS))
        if self._server.settled:
            with suppress(TimeoutError):
                async with asyncio.timeout(_OVERLAP_SECONDS if plan.awaited_segments else _STEADY_SECONDS):
                    await self._news.wait()

    def _heed_inventory(self) -> None:
        """The config of a name that another agent holds is that agent's."""
        if self._standing_aside == self._reporter.duplicate:
            return
        self._standing_aside = self._reporter.duplicate
        if self._standing_aside:
            log.error(
                "another agent already runs as %s, so this one runs and deletes nothing: stop one, or change --name",
                self._settings.name,
            )
            self._take(Update(Config(), frozenset(), frozenset(self._duties)))
        else:
            log.info("the other agent is gone, and this one now runs as %s", self._settings.name)
            self._take_whole(self._watch.config)

    def _log_problems(self) -> None:
        """The client logs only how an outage began. What answers later may be another cluster."""
        stale, unheard = self._watch.problem, self._reporter.problem
        if not (stale or unheard):
            self._problems_told.clear()
        # Another cluster's renderer is merely silent while its revision is behind, so inventory's word comes first.
        foreign = next((problem for problem in (unheard, stale) if _FOREIGN in problem), "")
        for problem in {foreign} if foreign else {stale, unheard}:
            if not problem or problem in self._problems_told or len(self._problems_told) >= _MAX_PROBLEMS_TOLD:
                continue
            self._problems_told.add(problem)
            if foreign:
                advice = f"Check --server or, to join that cluster, stop the agent and remove {self._file.path}"
                log.error("the server is of another cluster, so the config stays as it is (%s). %s", problem, advice)
            elif problem == stale:
                log.warning("the config may be out of date: %s", problem)
            else:
                log.warning("reports do not arrive: %s", problem)

    async def _reconcile(self) -> Plan:
        seen = Observations(
            written=await self._segments.begun(),
            paths=await self._server.observe(),
            probes=self._probes.answers,
            viewers=self._gate.viewers,
            encoders=self._gate.encoders,
            transcoder_errors=self._transcoders.errors,
            recording_errors=self._server.journal.recording_errors(time.monotonic()),
            archive_errors=self._archives.errors,
            server_error=self._server.problem,
        )
        now, config = time.monotonic(), self._config
        plan = self._reconciler.plan(self._duties, seen, now)
        await self._segments.want({name: plan.paths[name] for name in plan.awaited_segments})
        self._server.want(plan.paths)
        self._transcoders.want(plan.transcoders)
        self._probes.want(plan.probes)
        applied = self._server.settled and not self._standing_aside
        self._reports.tell_streams(plan.statuses, config if applied else None, now)
        self._reports.tell_machine(now)
        return plan

    async def _report(self) -> None:
        await self._membership.usable.wait()
        await self._reporter.run()

    async def _follow(self) -> None:
        await self._membership.usable.wait()
        async for update in self._watch:
            self._config = update.config
            if not self._standing_aside:
                self._take(update)
            self._unsaved.set()

    def _take_whole(self, config: Config) -> None:
        self._take(Update(config, frozenset(config.streams), frozenset()))

    def _take(self, update: Update) -> None:
        self._archives.configure(update.config)
        for name in update.removed:
            self._duties.pop(name, None)
            self._gate.forget(name)
        folder_for = self._archives.folder_for if self._settings.archives else None
        for name in update.changed:
            try:
                self._duties[name] = duty_from_proto(update.config.streams[name], folder_for)
            except ValueError as error:
                log.error("cannot run %r: %s", name, error)
                self._duties.pop(name, None)
        self._news.set()

    async def _keep_saved(self) -> None:
        while await self._unsaved.wait():
            self._unsaved.clear()
            try:
                await asyncio.to_thread(self._file.save, self._watch.config)
            except OSError as error:
                log.error("cannot save the config: %s", error)
                self._unsaved.set()
                await asyncio.sleep(_SAVE_RETRY_SECONDS)

    async def _serve_archives(self) -> None:
        def changed() -> None:
            self._reports.tell_archives()
            self._news.set()

        host, port = self._settings.host, self._settings.ports.archive
        await self._archives.run(host, port, current=self._freshness.is_proven, cleared=self._cleared, changed=changed)

    def _cleared(self) -> bool:
        heard = not (self._watch.problem or self._reporter.problem)
        duplicate, interval = self._reporter.duplicate, self._reporter.interval
        return self._clearance.granted(time.monotonic(), heard=heard, duplicate=duplicate, report_interval=interval)
