"""One server and one agent that carry many sources at once, and the checks that a user would make of each.

A trial is a coroutine function that takes a `Trial`. `running_trials` runs several side by side, since each spends
most of its time waiting for video, and a test then awaits the outcome of its own.
"""

import asyncio
import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import psutil
import pytest
from google.protobuf.json_format import ParseDict

from headend.v1.inventory_pb2 import CreateStreamRequest, DeleteStreamRequest
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import STREAM_STATE_LIVE
from tests.support.playback import play
from tests.support.processes import run_headend, running_up
from tests.support.sources import FPS, Sources
from tests.support.sources.files import HEIGHT, TONE, WIDTH, Files
from tests.support.video import Agent, declare
from tests.support.waiting import eventually

AT_ONCE = 8
LIVE_SECONDS = 2
CLIP_SECONDS = 6
# A busy machine can drop a viewer or a connection. What a fault of Headend's breaks stays broken for longer.
PATIENCE = 40


class Trial:
    """One stream, with sources of its own."""

    def __init__(self, name, server, agent, sources):
        self.name, self.server, self.agent, self.sources = name, server, agent, sources

    async def start(self, source):
        """Calls `source` with the `Sources`, and gives its result."""
        return await asyncio.to_thread(source, self.sources)

    async def declare(self, *urls, **settings):
        stream = ParseDict({"name": self.name, "sources": urls, "dvr": {}, **settings}, Stream())
        await self.server.inventory.CreateStream(CreateStreamRequest(stream=stream))

    async def live(self):
        return await self.reports(lambda status: status.state == STREAM_STATE_LIVE, 2 * PATIENCE)

    async def reports(self, holds, seconds=PATIENCE):
        """Waits until this holds of the stream's status, and gives the status."""

        async def reported():
            status = await self.agent.status(self.name)
            assert status is not None
            assert holds(status)
            return status

        return await patiently(reported, seconds)

    def url(self, protocol):
        ports = self.agent.ports
        return {
            "RTSP": self.agent.rtsp(self.name),
            "HLS": self.agent.hls(self.name),
            "RTMP": f"rtmp://127.0.0.1:{ports[2]}/{self.name}",
            "SRT": f"srt://127.0.0.1:{ports[3]}?streamid=read:{self.name}",
        }[protocol]

    async def plays(self, protocol, judge):
        """Watches until `judge(playback, seconds)` raises nothing, and gives that playback."""

        async def watch():
            # The sound may begin before the first keyframe.
            seen = await play(self.url(protocol), LIVE_SECONDS + 2)
            with _named(f"{protocol} gave {seen}"):
                judge(seen, LIVE_SECONDS)
            return seen

        return await patiently(watch)

    async def headend(self, *arguments):
        done = await run_headend(*arguments, "--json", "--server", self.server.address)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    async def status_rows(self, key):
        """The rows about this stream in a list of `headend status --json`."""
        return [row for row in (await self.headend("status"))[key] if row.get("stream") == self.name]

    async def clip(self, start, seconds):
        """Waits until the range has passed. Gives what `headend clip` says of it, and the file as played."""

        def written():
            return any(file.stat().st_mtime > start + seconds + 2 for file in self.agent.segments(self.name))

        await eventually(written, max(0, start + seconds - time.time()) + PATIENCE)
        file = self.sources.folder / "clip.mp4"
        first, last = (datetime.fromtimestamp(moment, UTC).isoformat() for moment in (start, start + seconds))
        told = await self.headend("clip", self.name, "--from", first, "--to", last, "-o", file, "--overwrite")
        return told, await play(file)

    async def records(self, judge, since):
        """A clip from `since` has no gap, is as long as was asked, and passes `judge`."""
        told, clip = await self.clip(since, CLIP_SECONDS)
        with _named(f"the clip is {clip}, with the gaps {told['gaps']}"):
            assert not told["gaps"]
            # It begins at the keyframe before.
            assert CLIP_SECONDS - 0.6 <= clip.seconds <= CLIP_SECONDS + 2.5
            judge(clip, clip.seconds)
        return clip

    def command_lines(self):
        """Those of the programs that the agent runs."""
        lines = []
        for child in self.agent.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                lines.append(" ".join(child.cmdline()))
        return lines

    def runs_ffmpeg(self):
        return any("ffmpeg" in line and line.endswith(f"/{self.name}") for line in self.command_lines())

    async def checksums(self, codecs):
        """Those of the frames that a source with these codecs sends."""
        return set((await play(await self.start(lambda sources: sources.files.get(codecs)))).checksums)


def picture_and_sound(*, size=(WIDTH, HEIGHT), tones=(TONE,), frames=None):
    """A judge that asks for moving video, with each of these tones beside it. `frames` are the only ones allowed."""

    def judge(seen, seconds):
        has_picture(seen, seconds, size, frames)
        has_tones(seen, seconds, tones)

    return judge


def has_picture(seen, seconds, size=(WIDTH, HEIGHT), frames=None):
    wanted = int(0.9 * FPS * seconds)
    assert seen.size == size
    assert len(seen.times) >= wanted, "frames are missing"
    assert len(seen.times) <= 1.5 * FPS * seen.seconds + 2, "the video runs fast"
    assert frames is None or set(seen.checksums[-wanted:]) <= frames, "the frames are not those of the source"


def has_tones(seen, seconds, tones=(TONE,)):
    assert sorted(sound.hertz for sound in seen.sounds) == pytest.approx(list(tones), rel=0.15)
    assert all(sound.seconds >= 0.85 * seconds for sound in seen.sounds), "sound is missing"


async def patiently(check, seconds=PATIENCE):
    """Awaits `check()` until it raises no AssertionError. After that many seconds, the last one passes through."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(1)


async def together(*checks):
    """Like `asyncio.gather`, but lets all finish before it raises, so that none outlives its trial."""
    results = await asyncio.gather(*checks, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        for other in errors[1:]:
            errors[0].add_note(f"Also: {other!r} {getattr(other, '__notes__', '')}")
        raise errors[0]
    return results


@contextlib.contextmanager
def _named(note):
    try:
        yield
    except AssertionError as error:
        error.add_note(note)
        raise


@contextlib.asynccontextmanager
async def running_trials(folder, trials):
    """Gives a task for each of the trials, which are named after their streams."""
    files, room = Files(folder), asyncio.Semaphore(AT_ONCE)
    # Each viewer and each command waits on a thread.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(6 * AT_ONCE))

    async def run(name, trial):
        async with room:
            sources = Sources(folder, files)
            try:
                return await trial(Trial(name, server, agent, sources))
            except AssertionError as error:
                error.add_note(f"The agent reports: {' '.join(str(await agent.status(name)).split())}")
                raise
            finally:
                with contextlib.suppress(grpc.aio.AioRpcError):
                    await server.inventory.DeleteStream(DeleteStreamRequest(name=name))
                await asyncio.to_thread(sources.__exit__, None, None, None)

    async with running_up(folder) as server, Agent(folder, "a", server) as agent:
        await declare(server, streamers=[{"name": "a"}])
        await agent.online()
        tasks = {name: asyncio.create_task(run(name, trial)) for name, trial in trials.items()}
        try:
            yield tasks
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)
