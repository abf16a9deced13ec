"""Runs one ffmpeg for each transcoded stream, between two paths of this machine's MediaMTX."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace

from headend.agent.component import Component
from headend.agent.reconcile.paths import Observations, input_path
from headend.agent.reconcile.reconciler import Plan
from headend.agent.reconcile.sources import redact_secrets
from headend.agent.transcode.arguments import ffmpeg_arguments
from headend.model.stream import Transcode
from headend.programs.children import Children, lines
from headend.tasks.retries import Backoff, repeat

_RESTART = Backoff(0.25, 10, reset_after=30)
_MEMORY_ADDRESS = re.compile(r" @ 0x[0-9a-f]+")
# What the decoder says while it waits for its first keyframe.
_DECODER_NOISE = re.compile(r"\[(h264|hevc)[ \]]|Last message repeated")


class Transcoders(Component):
    """Keeps one ffmpeg running for each entry of `Plan.transcoders`, and keeps the reason for its last exit."""

    def __init__(
        self, program: str, children: Children, base_url: str, tasks: asyncio.TaskGroup, changed: Callable[[], None]
    ) -> None:
        self._errors: dict[str, str] = {}
        self._program, self._children, self._base_url = program, children, base_url
        self._tasks, self._changed = tasks, changed
        self._running: dict[str, tuple[Transcode, asyncio.Task[None]]] = {}

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, transcoder_errors=self._errors)

    async def apply(self, plan: Plan) -> None:
        wanted = plan.transcoders
        for name, (transcode, task) in list(self._running.items()):
            if wanted.get(name) != transcode:
                task.cancel()
                del self._running[name]
                self._errors.pop(name, None)
        for name in wanted.keys() - self._running.keys():
            self._running[name] = (wanted[name], self._tasks.create_task(self._keep_running(name, wanted[name])))

    async def _keep_running(self, name: str, transcode: Transcode) -> None:
        arguments = ffmpeg_arguments(transcode, f"{self._base_url}/{input_path(name)}", f"{self._base_url}/{name}")

        async def run_and_note_exit() -> None:
            try:
                self._errors[name] = f"ffmpeg stopped: {await self._run_once(arguments)}"
            except OSError as error:
                self._errors[name] = f"ffmpeg cannot start: {error}"
            self._changed()

        await repeat(run_and_note_exit, pause=_RESTART)

    async def _run_once(self, arguments: list[str]) -> str:
        """Run one ffmpeg to its end, and return its first error and its exit status."""
        cause = ""  # the first error; later ones follow from it
        async with self._children.running(self._program, *arguments) as process:
            async for line in lines(process):
                if not cause and not _DECODER_NOISE.match(line):
                    cause = redact_secrets(_MEMORY_ADDRESS.sub("", line), [self._base_url])
            return f"{cause} (exit status {await process.wait()})".lstrip()
