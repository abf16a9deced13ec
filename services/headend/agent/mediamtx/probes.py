"""Asks ingests over RTSP whether they have a stream's video: often at first, then less and less."""

import asyncio
import os
import ssl
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from headend.agent.component import Component
from headend.agent.reconcile.paths import Observations, ProbeResult
from headend.agent.reconcile.reconciler import Plan
from headend.rpc.streamer_tls import streamer_context, untrusted

_SHORTEST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 3.0
_TIMEOUT_SECONDS = 4.0
_SPACING_SECONDS = 0.004  # a failover of many streams must not flood the machine that takes them
_ERROR_BY_STATUS = {
    b"200": "",
    b"400": "it does not run the stream yet",
    b"401": "it refuses the key",
    b"404": "it has no video",
}


class Probes(Component):
    """Keeps one task for each URL in `Plan.probes`, which sends RTSP DESCRIBE requests and keeps the last result."""

    def __init__(self, tasks: asyncio.TaskGroup, changed: Callable[[], None]) -> None:
        self._results: dict[str, ProbeResult] = {}
        self._tasks, self._changed = tasks, changed
        self._running: dict[str, asyncio.Task[None]] = {}
        self._rate_limit = asyncio.Lock()

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, probes=self._results)

    async def apply(self, plan: Plan) -> None:
        urls = plan.probes
        for url in self._running.keys() - urls:
            self._running.pop(url).cancel()
            self._results.pop(url, None)
        for url in urls - self._running.keys():
            self._running[url] = self._tasks.create_task(self._probe_repeatedly(url))

    async def _probe_repeatedly(self, url: str) -> None:
        started = time.monotonic()
        while True:
            async with self._rate_limit:
                await asyncio.sleep(_SPACING_SECONDS)
            asked, before = time.monotonic(), self._results.get(url)
            answer = self._results[url] = ProbeResult(asked, await _describe(url))
            if not answer.error or before is None or before.error != answer.error:
                self._changed()
            await asyncio.sleep(min(max((asked - started) / 30, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))


async def _describe(url: str) -> str:
    """Send one DESCRIBE request. Return "" if there is video, and otherwise what is wrong."""
    parts, secure = urlsplit(url), url.startswith("rtsps:")
    credentials, _, place = parts.netloc.rpartition("@")
    request = (
        f"DESCRIBE {parts.scheme}://{place}{parts.path} RTSP/1.0\r\nCSeq: 1\r\n"
        f"Authorization: Basic {b64encode(unquote(credentials).encode()).decode()}\r\n\r\n"
    )
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            port = parts.port or (322 if secure else 554)
            tls = streamer_context() if secure else None
            reader, writer = await asyncio.open_connection(parts.hostname, port, ssl=tls)
            try:
                writer.write(request.encode())
                status = await reader.readexactly(len("RTSP/1.0 200"))
            finally:
                writer.close()
    except (TimeoutError, EOFError):
        return f"no answer from {place}"
    except ssl.SSLCertVerificationError as error:
        return untrusted(place, error)
    except OSError as error:
        why = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error
        return f"cannot reach {place}: {why}"
    return _ERROR_BY_STATUS.get(status[-3:], f"{place} does not answer as a streamer does")
