"""Asks ingests over RTSP whether they have a stream's video: often at first, then less and less."""

import asyncio
import os
import time
from base64 import b64encode
from collections.abc import Callable, Set
from urllib.parse import unquote, urlsplit

from headend.agent.reconcile.paths import Probe

_SHORTEST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 3.0
_ANSWER_SECONDS = 4.0
_TURN_SECONDS = 0.004  # a failover of many streams must not flood the machine that takes them
_ANSWERS = {
    b"200": "",
    b"400": "it does not run the stream yet",
    b"401": "it refuses the key",
    b"404": "it has no video",
}


class Probes:
    def __init__(self, tasks: asyncio.TaskGroup, changed: Callable[[], None]) -> None:
        self.answers: dict[str, Probe] = {}
        self._tasks, self._changed = tasks, changed
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()

    def want(self, urls: Set[str]) -> None:
        for url in self._asking.keys() - urls:
            self._asking.pop(url).cancel()
            self.answers.pop(url, None)
        for url in urls - self._asking.keys():
            self._asking[url] = self._tasks.create_task(self._keep_asking(url))

    async def _keep_asking(self, url: str) -> None:
        started = time.monotonic()
        while True:
            async with self._turn:
                await asyncio.sleep(_TURN_SECONDS)
            asked, before = time.monotonic(), self.answers.get(url)
            answer = self.answers[url] = Probe(asked, await _describe(url))
            if not answer.error or before is None or before.error != answer.error:
                self._changed()
            await asyncio.sleep(min(max((asked - started) / 30, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))


async def _describe(url: str) -> str:
    """Empty if there is video, else what is wrong."""
    parts, secure = urlsplit(url), url.startswith("rtsps:")
    credentials, _, place = parts.netloc.rpartition("@")
    request = (
        f"DESCRIBE {parts.scheme}://{place}{parts.path} RTSP/1.0\r\nCSeq: 1\r\n"
        f"Authorization: Basic {b64encode(unquote(credentials).encode()).decode()}\r\n\r\n"
    )
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            port = parts.port or (322 if secure else 554)
            reader, writer = await asyncio.open_connection(parts.hostname, port, ssl=secure or None)
            try:
                writer.write(request.encode())
                status = await reader.readexactly(len("RTSP/1.0 200"))
            finally:
                writer.close()
    except (TimeoutError, EOFError):
        return f"no answer from {place}"
    except OSError as error:
        why = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error
        return f"cannot reach {place}: {why}"
    return _ANSWERS.get(status[-3:], f"{place} does not answer as a streamer does")
