"""One ffmpeg for each transcoded stream, between two paths of this machine's MediaMTX. It never sees a camera's URL."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping

from headend.agent.reconcile.paths import input_path
from headend.agent.reconcile.sources import scrubbed
from headend.agent.transcode.arguments import ffmpeg_arguments
from headend.model.stream import Transcode
from headend.programs.children import Children, lines

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0
_MEMORY_ADDRESS = re.compile(r" @ 0x[0-9a-f]+")
# What the decoder says while it waits for its first keyframe.
_DECODER_NOISE = re.compile(r"\[(h264|hevc)[ \]]|Last message repeated")


class Transcoders:
    def __init__(
        self, program: str, children: Children, base_url: str, tasks: asyncio.TaskGroup, changed: Callable[[], None]
    ) -> None:
        self.errors: dict[str, str] = {}
        self._program, self._children, self._base_url = program, children, base_url
        self._tasks, self._changed = tasks, changed
        self._running: dict[str, tuple[Transcode, asyncio.Task[None]]] = {}

    def want(self, wanted: Mapping[str, Transcode]) -> None:
        for name, (transcode, task) in list(self._running.items()):
            if wanted.get(name) != transcode:
                task.cancel()
                del self._running[name]
                self.errors.pop(name, None)
        for name in wanted.keys() - self._running.keys():
            self._running[name] = (wanted[name], self._tasks.create_task(self._supervise(name, wanted[name])))

    async def _supervise(self, name: str, transcode: Transcode) -> None:
        arguments = ffmpeg_arguments(transcode, f"{self._base_url}/{input_path(name)}", f"{self._base_url}/{name}")
        pause = _FIRST_PAUSE_SECONDS
        while True:
            started = time.monotonic()
            try:
                self.errors[name] = f"ffmpeg stopped: {await self._run_once(arguments)}"
            except OSError as error:
                self.errors[name] = f"ffmpeg cannot start: {error}"
            self._changed()
            lasted = time.monotonic() - started > 3 * _LONGEST_PAUSE_SECONDS
            pause = _FIRST_PAUSE_SECONDS if lasted else min(2 * pause, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def _run_once(self, arguments: list[str]) -> str:
        cause = ""  # the first complaint; those after it are its echoes
        async with self._children.running(self._program, *arguments) as process:
            async for line in lines(process):
                if not cause and not _DECODER_NOISE.match(line):
                    cause = scrubbed(_MEMORY_ADDRESS.sub("", line), [self._base_url])
            return f"{cause} (exit status {await process.wait()})".lstrip()
