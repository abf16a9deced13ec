"""The client of the streamers' archive servers."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Self

import aiohttp

from headend.archive.timeline import Span, Stretch, Timeline, merge
from headend.archive.times import from_text, to_text
from headend.rpc.streamer_tls import streamer_context, untrusted
from headend.v1.renderer_pb2 import LocateArchiveResponse
from headend.wire.unreadable import why_unreadable

TIMEOUT_SECONDS = 20.0
_CHUNK = 1 << 20


class MachineError(Exception):
    """One machine did not give what it was asked for."""


async def read_timeline(
    stream: str, located: LocateArchiveResponse, start: datetime, end: datetime, *, timeout: float = TIMEOUT_SECONDS
) -> Timeline:
    """Return what is recorded of a stream in a range, and on which machines.

    Every machine is asked at once. One that is silent for `timeout` seconds is named as unreachable. Raises ValueError
    for a range that is empty or has no time zone.
    """
    check_range(start, end)
    async with ArchiveClient(stream, located, timeout) as client:
        return await client.timeline(start, end)


def check_range(start: datetime, end: datetime) -> None:
    if start.tzinfo is None or end.tzinfo is None:
        raise ValueError("a time needs a time zone")
    if start >= end:
        raise ValueError("the start must be before the end")


class ArchiveClient:
    """Asks the machines that hold one stream's archive for spans and video, over HTTP."""

    def __init__(self, stream: str, located: LocateArchiveResponse, timeout: float) -> None:
        self._urls = {peer.streamer: peer.archive_url for peer in located.peers}
        self._absent = dict.fromkeys(located.absent_streamers, "it is not online")
        self._absent |= why_unreadable(located.unreadable_archives)
        self._archives = dict.fromkeys(self._urls, (stream, located.archive_key))
        for former in located.former_archives:
            # What a machine recorded under a former name counts as a source of its own.
            for peer in former.peers:
                source = f"{peer.streamer} (as {former.name})"
                self._urls[source], self._archives[source] = peer.archive_url, (former.name, former.archive_key)
            why = "it is not online, or cannot serve it: see `headend status`"
            self._absent |= {f"{name} (as {former.name})": why for name in former.absent_streamers}
        self._timeout = timeout
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(connect=timeout, sock_read=timeout),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def timeline(self, start: datetime, end: datetime) -> Timeline:
        answers = await asyncio.gather(*(self._spans(streamer, start, end) for streamer in self._urls))
        named = dict(zip(self._urls, answers, strict=True))
        spans = {streamer: spans for streamer, (spans, _) in named.items() if spans is not None}
        return merge(spans, {streamer: why for streamer, (_, why) in named.items() if why} | self._absent, start, end)

    async def download(self, stretch: Stretch, path: Path) -> None:
        """Write a stretch's video to `path`. After a MachineError, the file holds what had arrived."""
        with await asyncio.to_thread(path.open, "wb") as file:
            async with self._get(stretch.streamer, "video", stretch.start, stretch.end) as response:
                async for chunk in response.content.iter_chunked(_CHUNK):
                    await asyncio.to_thread(file.write, chunk)

    async def _spans(self, streamer: str, start: datetime, end: datetime) -> tuple[list[Span] | None, str]:
        """Return a machine's spans, or None if it gave none, and why they may be incomplete."""
        try:
            async with self._get(streamer, "spans", start, end) as response:
                answer = await response.json(content_type=None)
            spans = [Span(from_text(row["start"]), from_text(row["end"])) for row in answer["spans"]]
            return spans, "" if answer["complete"] else "it cannot read all of its archive folders"
        except MachineError as error:
            return None, str(error)
        except (ValueError, KeyError, TypeError):
            return None, f"what answers at {self._urls[streamer]} is not an archive server"

    def _get(
        self, streamer: str, what: str, start: datetime, end: datetime
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        name, key = self._archives[streamer]
        query = {"stream": name, "from": to_text(start), "to": to_text(end)}
        return answer_of(self._session, "GET", self._urls[streamer], what, query, self._timeout, key=key)


@asynccontextmanager
async def answer_of(
    session: aiohttp.ClientSession,
    method: str,
    url: str,
    what: str,
    query: Mapping[str, str],
    timeout: float,
    *,
    body: object = None,
    key: str = "",
    also: int = 204,
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Make one request of an archive server. Any failure, also while the answer is read, is a MachineError."""
    if not url:
        raise MachineError("it has no archive address")
    headers = {"Authorization": f"Bearer {key}"} if key else None
    patience = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
    try:
        async with session.request(
            method,
            f"{url.rstrip('/')}/v1/{what}",
            params=query,
            json=body,
            headers=headers,
            allow_redirects=False,
            timeout=patience,
            ssl=streamer_context(),
        ) as response:
            if response.status == 401:
                raise MachineError(f"{url} refused the key; its config may be behind")
            if response.status == 405:
                raise MachineError("its agent is too old for this request: upgrade it, or use `headend timeline`")
            if response.status not in (200, also):
                raise MachineError(f"{url} answered with status {response.status}")
            yield response
    # The library's own errors are not chained, since they can hold the request's headers.
    except TimeoutError:
        raise MachineError(f"{url} was silent for {timeout:g} s") from None
    except aiohttp.ClientConnectorCertificateError as error:
        raise MachineError(untrusted(url, error.certificate_error)) from None
    except aiohttp.ClientConnectorError:
        raise MachineError(f"cannot connect to {url}") from None
    except aiohttp.ClientError:
        raise MachineError(f"the answer from {url} broke off") from None
