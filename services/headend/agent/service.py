"""Starts the agent: checks the machine, connects the components, and runs them."""

import asyncio
import logging
import secrets
import socket
from collections import ChainMap
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from headend.agent.archive import Archives
from headend.agent.archive.component import ArchiveComponent
from headend.agent.certificate import Certificate
from headend.agent.component import Component
from headend.agent.control.config_follower import ConfigFollower
from headend.agent.control.config_lease import ConfigLease
from headend.agent.control.config_saver import ConfigSaver
from headend.agent.control.credentials import Credentials
from headend.agent.control.data_folder import ConfigFile, locked
from headend.agent.control.deletion_permit import DeletionPermit
from headend.agent.control.desired_config import DesiredConfig
from headend.agent.control.duplicate_check import DuplicateCheck
from headend.agent.control.problem_log import ProblemLog
from headend.agent.control.reports import StatusReports
from headend.agent.control.wire import endpoints
from headend.agent.hls.renditions import RenditionFiles
from headend.agent.hls.server import HlsServer
from headend.agent.loop import ReconcileLoop
from headend.agent.machine import count_gpus, find_program, require_port, require_versions
from headend.agent.mediamtx.auth_server import AuthServer
from headend.agent.mediamtx.first_segments import FirstSegments
from headend.agent.mediamtx.probes import Probes
from headend.agent.mediamtx.server import MediaServer
from headend.agent.mediamtx.viewer_counter import ViewerCounter
from headend.agent.reconcile.access import LocalKeys
from headend.agent.remux.processes import Converters
from headend.agent.replication.component import Replication
from headend.agent.settings import LOOPBACK, Settings, StartError, address
from headend.agent.snapshots.decoder import Decoder
from headend.agent.snapshots.live import LivePictures
from headend.agent.snapshots.relay import Relay
from headend.agent.snapshots.route import SnapshotRoute
from headend.agent.snapshots.source_test import SourceTests
from headend.agent.switch.component import Switches
from headend.agent.video.watcher import VideoWatcher
from headend.agent.viewing.component import Viewing
from headend.agent.viewing.downloads import Downloads
from headend.agent.viewing.playback import add_playback
from headend.client import Config, Reporter, Watch
from headend.programs.children import Children

log = logging.getLogger(__name__)


async def run_agent(settings: Settings) -> None:
    """Run the agent until it is cancelled. Raises StartError for what an operator must put right first."""
    mediamtx, ffmpeg = find_program("mediamtx"), find_program("ffmpeg")
    await require_versions(mediamtx, ffmpeg)
    with locked(settings.data):
        _require_ports(settings)
        settings = replace(settings, webrtc=_has_webrtc_ports(settings), other_muxer_port=_other_muxer_port(settings))
        file = ConfigFile(settings.data, settings.name)
        saved, gpus = file.load(), await count_gpus()
        with closing(Children()) as children:
            agent = _assemble(settings, file, saved, children, mediamtx=mediamtx, ffmpeg=ffmpeg, gpus=gpus)
            await _run(agent, settings, saved)


def _require_ports(settings: Settings) -> None:
    host, ports = settings.host, settings.ports
    require_port(host, ports.rtsp, "RTSP")
    require_port(host, ports.hls, "HLS")
    require_port(host, ports.rtmp, "RTMP")
    require_port(host, ports.srt, "SRT", socket.SOCK_DGRAM)
    require_port(host, ports.archive, "archives")
    require_port(LOOPBACK, ports.api, "MediaMTX's API")
    require_port(LOOPBACK, ports.access, "access checks")
    if settings.tls:
        require_port(LOOPBACK, ports.own_rtsp, "the agent's own RTSP")
        if not settings.srt_passphrase:
            log.warning("SRT is not encrypted, since it has no TLS: give --srt-passphrase-file")


def _other_muxer_port(settings: Settings) -> int:
    """Return a free port if that of MediaMTX's HLS is taken, and otherwise 0. Only the agent connects to it."""
    try:
        require_port(LOOPBACK, settings.ports.hls_muxer, "MediaMTX's HLS")
    except StartError as error:
        with socket.create_server((LOOPBACK, 0)) as free:
            log.warning("using the loopback port %d instead: %s", port := int(free.getsockname()[1]), error)
            return port
    return 0


def _has_webrtc_ports(settings: Settings) -> bool:
    """Return whether WebRTC can listen. A machine is of use without it, so a taken port is only a warning."""
    try:
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            require_port(settings.host, settings.ports.webrtc, "WebRTC", kind)
    except StartError as error:
        log.warning("going on without WebRTC: %s", error)
        return False
    return True


@dataclass(frozen=True, slots=True)
class _Agent:
    """The connected parts that `_run` starts."""

    components: Sequence[Component]
    loop: ReconcileLoop
    desired: DesiredConfig
    auth: AuthServer
    switches: Switches
    server: MediaServer
    reports: StatusReports
    credentials: Credentials
    tasks: asyncio.TaskGroup  # holds every background task, so that the error of one ends the agent


def _assemble(
    settings: Settings,
    file: ConfigFile,
    saved: Config | None,
    children: Children,
    *,
    mediamtx: str,
    ffmpeg: str,
    gpus: int,
) -> _Agent:
    """Make the components and connect them. Nothing runs yet."""
    try:
        archives = Archives(settings.archives, settings.data, settings.name)
    except ValueError as error:
        raise StartError(str(error)) from None
    certificate = Certificate(settings)
    archives.tls = certificate.context
    tasks, changed = asyncio.TaskGroup(), asyncio.Event()
    desired = DesiredConfig(archives.recording_path if settings.archives else None, changed.set)

    credentials = Credentials(settings)
    watch = Watch(settings.name, credentials.renderers, saved=saved, knows_standby=True)
    reporter = Reporter(settings.name, credentials.inventories)
    reports = StatusReports(reporter, archives, gpus)
    saver = ConfigSaver(file, watch)
    lease = ConfigLease(watch, reporter, needed=lambda: archives.cleanup.needs_current)
    permit = DeletionPermit(watch, reporter)
    archives.cleanup.in_touch = permit.in_touch
    archives.cleanup.clock.server_time = lambda: reporter.server_time

    keys = LocalKeys(secrets.token_hex(16))
    auth = AuthServer(ChainMap(desired.streams, desired.tested), keys, changed.set)
    server = MediaServer(mediamtx, settings, children, keys.api, changed.set)
    converters = Converters(ffmpeg, children, settings.own_rtsp, keys.ffmpeg, tasks, changed.set)
    switches = Switches(f"rtsp://{address(LOOPBACK, settings.ports.access)}", desired.streams, tasks, changed.set)
    renditions = RenditionFiles(desired.streams, converters.packagers, switches.renditions)

    viewing = Viewing(archives)
    downloads = Downloads(settings.name, credentials.inventories)
    add_playback(viewing, desired.streams, ffmpeg, children, settings.data, downloads)
    watcher = VideoWatcher(settings.own_rtsp, keys.api, tasks, changed.set)
    decoder, relay = Decoder(children), Relay(switches.taken)
    pictures = LivePictures(decoder, settings.own_rtsp, keys.api, watcher.segment_of, tasks)
    viewing.add_route("snapshot.jpg", SnapshotRoute(desired.streams, viewing, pictures, relay, decoder).answer)
    source_tests = SourceTests(settings.name, credentials.renderers, desired, pictures, changed.set)
    archives.routes += source_tests.routes()

    components = [
        FirstSegments(),  # before the server: it notes a folder's segments before MediaMTX writes another
        server,
        watcher,
        switches,
        converters,
        Probes(tasks, changed.set),
        ViewerCounter(auth.count, settings.ports.api, keys.api),
        auth,
        HlsServer(settings, keys.api, auth.refusal, certificate.context, renditions),
        ArchiveComponent(archives, settings, lease, permit, reports, desired, changed.set),
        Replication(archives, settings.name, credentials.renderers, settings.copy_kbps, changed.set),
        viewing,
        downloads,
        decoder,
        relay,
        pictures,
        source_tests,
        credentials,
        certificate,
        ConfigFollower(watch, credentials.usable, desired, received=saver.request_save),
        saver,
        lease,
        permit,
        DuplicateCheck(watch, reporter, desired),
        ProblemLog(watch, reporter, file.path),
    ]
    for component in components:
        desired.subscribe(component.configure)
    loop = ReconcileLoop(desired, components, server, reports, changed)
    return _Agent(components, loop, desired, auth, switches, server, reports, credentials, tasks)


async def _run(agent: _Agent, settings: Settings, saved: Config | None) -> None:
    """Start the parts in order: the saved config, then the components, and the reports once MediaMTX runs."""

    async def report() -> None:
        await agent.credentials.usable.wait()
        await agent.reports.run()

    async with agent.auth.listening(settings.ports.access, agent.switches.connection), agent.tasks:
        log.info("%s: RTSP on %s", settings.name, endpoints(settings).rtsp_url)
        if saved is not None:
            log.info("starting from the saved config of %d streams", len(saved.streams))
            agent.desired.load(saved)
        await agent.loop.reconcile()  # so that MediaMTX starts with its paths
        for component in agent.components:
            agent.tasks.create_task(component.run())
        # A machine that cannot carry video must not be given any.
        while not agent.server.settled:
            await agent.loop.run_pass()
        agent.reports.update_endpoints(endpoints(settings))
        agent.reports.update_archives()
        agent.tasks.create_task(report())
        while True:
            await agent.loop.run_pass()
