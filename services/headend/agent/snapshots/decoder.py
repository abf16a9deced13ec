"""Hands decoding to the worker process, which starts with the first job and ends when there has been none for a while.

One process for all pictures costs a fraction of one ffmpeg for each. It is not the agent's own, because a camera's
bytes can crash a decoder.
"""

import asyncio
import json
import logging
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from headend.agent.component import Component
from headend.programs.children import Children
from headend.tasks.retries import repeat
from headend.tasks.supervision import race

log = logging.getLogger(__name__)

_IDLE_SECONDS = 300.0
_RESTART_SECONDS = 0.5
_GRACE_SECONDS = 15.0  # beyond a job's own limit, for starting the worker on a busy machine


class NoPictureError(Exception):
    """No picture can be had. The message is a clause that names the cause."""

    def __init__(self, cause: str, cpu_seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.cpu_seconds = cpu_seconds


@dataclass(frozen=True, slots=True)
class Job:
    """Asks for a picture of the next keyframe at `url`, or else of a frame in `mp4`."""

    seconds: float
    width: int = 0  # 0 keeps the video's size
    enlarge: bool = True
    url: str = field(default="", repr=False)
    mp4: bytes = field(default=b"", repr=False)
    last: bool = False  # of `mp4`, the last frame and not the first


class Decoder(Component):
    """Runs the worker. Its callers bound how many jobs there are at once."""

    def __init__(self, children: Children) -> None:
        self._children = children
        self._queue: asyncio.Queue[tuple[int, Job]] = asyncio.Queue()
        self._waiting: dict[int, asyncio.Future[tuple[bytes, float]]] = {}
        self._numbers = count()
        self._wanted = asyncio.Event()
        self._hung = asyncio.Event()

    async def jpeg(self, job: Job) -> tuple[bytes, float]:
        """Return the picture, and the CPU seconds that it took. Raises NoPictureError."""
        number = next(self._numbers)
        answer: asyncio.Future[tuple[bytes, float]] = asyncio.get_running_loop().create_future()
        self._waiting[number] = answer
        self._queue.put_nowait((number, job))
        self._wanted.set()
        try:
            return await asyncio.wait_for(answer, job.seconds + _GRACE_SECONDS)
        except TimeoutError:
            self._hung.set()
            raise NoPictureError("the decoder did not answer in time") from None
        finally:
            del self._waiting[number]

    async def run(self) -> None:
        await repeat(self._run_worker, pause=_RESTART_SECONDS)

    async def _run_worker(self) -> None:
        await self._wanted.wait()
        self._hung.clear()
        command = sys.executable, "-P", "-m", "headend.agent.snapshots.worker"
        try:
            async with self._children.running(*command, piped=True) as worker:
                assert worker.stdin
                assert worker.stdout
                try:
                    await race(self._write(worker.stdin), self._read(worker.stdout), self._hung.wait())
                finally:
                    self._fail_waiting()  # before the worker is awaited, so that a job from then on gets the next one
        except (OSError, EOFError, ValueError) as error:
            log.warning("the decoder of snapshots failed: %s", error)
            self._fail_waiting()

    def _fail_waiting(self) -> None:
        self._wanted.clear()
        self._queue = asyncio.Queue()
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(NoPictureError("the decoder stopped"))

    async def _write(self, jobs: asyncio.StreamWriter) -> None:
        """Send each job, and return once there has been none for a while."""
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(_IDLE_SECONDS):
                    number, job = await self._queue.get()
                heading = {name: getattr(job, name) for name in ("seconds", "width", "enlarge", "url", "last")}
                jobs.write(json.dumps(heading | {"id": number, "size": len(job.mp4)}).encode() + b"\n")
                jobs.write(job.mp4)
                await jobs.drain()

    async def _read(self, answers: asyncio.StreamReader) -> None:
        said = "its process ended"
        while line := await answers.readline():
            if not line.startswith(b"{"):  # Python's own words, from before the worker was set up
                said = line.decode(errors="replace").strip()
                continue
            heading = json.loads(line)
            jpeg, cost = await answers.readexactly(heading["size"]), heading["cpu_seconds"]
            if (answer := self._waiting.get(heading["id"])) is None or answer.done():
                continue
            if jpeg:
                answer.set_result((jpeg, cost))
            else:
                answer.set_exception(NoPictureError(heading["error"], cost))
        raise EOFError(said)
