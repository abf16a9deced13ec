"""Runs one ffmpeg for each conversion."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from headend.agent.component import Component
from headend.agent.reconcile.access import FfmpegKey
from headend.agent.reconcile.conversions import Conversion, ConversionReport
from headend.agent.reconcile.paths import Observations
from headend.agent.reconcile.reconciler import Plan
from headend.agent.reconcile.sources import redact_secrets
from headend.agent.remux.arguments import LOGGING, Selection, ffmpeg_arguments
from headend.agent.remux.ffmpeg_log import FfmpegLog
from headend.agent.remux.inputs import Input, feed, opened
from headend.agent.remux.loopback_access import LoopbackAccess
from headend.agent.remux.manifests import Content, SourceError
from headend.agent.transcode.pipes import Packager, packaging
from headend.programs.children import Children, lines
from headend.tasks.retries import Backoff, repeat
from headend.tasks.supervision import background

_RESTART = Backoff(0.25, 10, reset_after=30)
_SILENCE = re.compile(r"timed out|Input/output error")
_LONG_PROBE_SECONDS = 12  # for a source whose keyframes are far apart
_RELAYED_PROBE_SECONDS = 35  # the same for the input path. Cameras that save bandwidth have the longest intervals


class Converters(Component):
    """Keeps one `Converter` running for each entry of `Plan.conversions`. `address` is MediaMTX's for RTSP."""

    def __init__(
        self,
        program: str,
        children: Children,
        address: str,
        keys: set[FfmpegKey],
        tasks: asyncio.TaskGroup,
        changed: Callable[[], None],
    ) -> None:
        self._program, self._children, self._address, self._keys = program, children, address, keys
        self._tasks, self._changed = tasks, changed
        self.packagers: dict[str, Packager] = {}  # by stream, while ffmpeg makes its renditions
        self._running: dict[str, tuple[Converter, asyncio.Task[None]]] = {}

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, conversions={name: entry[0].report for name, entry in self._running.items()})

    async def apply(self, plan: Plan) -> None:
        for name, (converter, task) in list(self._running.items()):
            if plan.conversions.get(name) != converter.report.conversion:
                task.cancel()
                del self._running[name]
        for name in plan.conversions.keys() - self._running.keys():
            access = LoopbackAccess(self._address, name, self._keys)
            converter = Converter(
                self._program, self._children, plan.conversions[name], access, self._changed, self.packagers
            )
            self._running[name] = (converter, self._tasks.create_task(converter.run()))


class Converter:
    """Runs ffmpeg for one conversion, again whenever it exits, and keeps the reason for its last exit.

    What tracks an input has shows only once ffmpeg has opened it. If they call for other arguments, it starts again.
    """

    def __init__(
        self,
        program: str,
        children: Children,
        conversion: Conversion,
        access: LoopbackAccess,
        changed: Callable[[], None],
        packagers: dict[str, Packager] | None = None,
    ) -> None:
        self._packagers = {} if packagers is None else packagers
        self.report = ConversionReport(conversion)
        self._program, self._children, self._conversion, self._changed = program, children, conversion, changed
        self._access = access
        self._selection = Selection(conversion.options.program)

    async def run(self) -> None:
        await repeat(self._run_and_note_exit, pause=_RESTART)

    async def _run_and_note_exit(self) -> None:
        if self.report.plain:
            return
        self._access.grant()
        try:
            async with opened(self._conversion, self._access.input_url) as source:
                inspected = self._conversion.unless_plain and source.content in (None, Content.HLS)
                if inspected and await self._is_plain(source):
                    self._note(plain=True)
                else:
                    transcode = self._conversion.transcode
                    renditions = transcode.renditions if transcode and not self._selection.sound_only else ()
                    async with packaging(self._packagers, self._access.stream, renditions) as pipes:
                        await self._convert(source, pipes)
        except SourceError as error:
            self._note(str(error))
        except OSError as error:
            self._note(f"ffmpeg cannot start: {error}")
        finally:
            self._access.revoke()

    def _note(self, error: str = "", *, plain: bool = False) -> None:
        self.report = ConversionReport(self._conversion, error, plain)
        self._changed()

    async def _is_plain(self, source: Input) -> bool:
        """Return whether MediaMTX can take all the video and sound of an HLS or UDP source."""
        log = FfmpegLog()
        command = self._program, *LOGGING, "-analyzeduration", "1000000", *source.arguments
        async with self._children.running(*command, environment=source.environment) as process:
            async for line in lines(process):
                log.read(line)
            status = await process.wait()
        if not log.tracks:
            raise SourceError(source.error() or self._explain(log, status))
        video = {track.codec for track in log.tracks if track.video}
        sound = {track.codec for track in log.tracks if not track.video}
        return len(log.programs) <= 1 and video <= {"h264", "hevc"} and sound <= {"aac"}

    async def _convert(self, source: Input, pipes: Sequence[int]) -> None:
        """Run one ffmpeg. Raises SourceError with the reason for its end, unless it is to run with other arguments."""
        if source.content in (Content.HLS, Content.DASH):  # ffmpeg calls their variants programmes
            self._selection = replace(self._selection, program=None)
        log = FfmpegLog()
        command = (
            self._program,
            *ffmpeg_arguments(self._conversion, source.arguments, self._selection, self._access.output_url, pipes),
        )
        piped = source.data is not None
        async with self._children.running(
            *command, environment=source.environment, piped=piped, descriptors=pipes
        ) as process:
            feeding = [feed(source.data, process.stdin)] if source.data and process.stdin else []
            async with background(*feeding):
                async for line in lines(process):
                    before = log.listed, log.publishing
                    log.read(line)
                    if log.listed and not before[0] and self._learn(log):
                        return
                    if log.publishing and not before[1]:
                        self._access.revoke()
                        self._note()
                status = await process.wait()
        if not log.listed and self._learn(log):
            return
        self._selection = replace(self._selection, empty_tracks=frozenset())
        raise SourceError(source.error() or self._explain(log, status))

    def _learn(self, log: FfmpegLog) -> bool:
        """Fit the selection to the input's tracks, and return whether that changed it."""
        old = new = self._selection
        if old.program is None and len(log.programs) > 1:
            new = replace(new, program=log.programs[0])
        elif log.tracks and not log.programs:  # the option is for another of the stream's sources
            new = replace(new, program=None)
        tracks = [track for track in log.tracks if new.program in (None, track.program)]
        if any(not track.known for track in tracks if track.video):
            new = replace(new, probe_seconds=_LONG_PROBE_SECONDS if self._conversion.source else _RELAYED_PROBE_SECONDS)
        empty = {track.index for track in tracks if not track.video and not track.known}
        sound_only = not any(track.video for track in tracks) if tracks else old.sound_only
        self._selection = replace(new, empty_tracks=old.empty_tracks | empty, sound_only=sound_only)
        return self._selection != old

    def _explain(self, log: FfmpegLog, status: int) -> str:
        wanted = self._conversion.options.program
        if wanted and log.programs and wanted not in (track.program for track in log.tracks):
            return f"it has no programme {wanted}: set program to one of {', '.join(map(str, log.programs))}"
        if self._conversion.source and log.publishing and status == 0:
            return "the source has ended"
        if self._conversion.source.startswith(("udp", "rtp")) and not log.tracks and _SILENCE.search(log.error):
            return "no packets have come"
        return "ffmpeg stopped: " + f"{self._redacted(log.error)} (exit status {status})".lstrip()

    def _redacted(self, text: str) -> str:
        return redact_secrets(text, [self._access.input_url, self._conversion.source])
