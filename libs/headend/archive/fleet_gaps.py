"""Finds the gaps of many streams with one request to each machine.

The request carries each stream's own key, so there is no key that opens a whole machine.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import aiohttp

from headend.archive.machines import TIMEOUT_SECONDS, MachineError, answer_of, check_range
from headend.archive.timeline import Span, merge
from headend.archive.times import from_text, to_text
from headend.v1.renderer_pb2 import ListArchivesResponse, StreamArchive

_MACHINES_AT_ONCE = 200  # within the usual limit on open files


@dataclass(frozen=True, slots=True)
class StreamGaps:
    """What was not found of one stream. `gaps` are certain; `unknown` ranges may lie on an `unreachable` machine."""

    stream: str
    gaps: Sequence[Span]
    unknown: Sequence[Span]
    unreachable: Mapping[str, str]  # why, by machine


@dataclass(frozen=True, slots=True)
class _Answer:
    """What one machine said of one stream, and why it may have more."""

    spans: Sequence[Span] = ()
    problem: str = ""


async def read_gaps(
    listed: Iterable[ListArchivesResponse],
    start: datetime,
    end: datetime,
    *,
    now: datetime,
    least: timedelta = timedelta(),
    timeout: float = TIMEOUT_SECONDS,
) -> list[StreamGaps]:
    """Return, for each listed stream that is not disabled, the ranges of at least `least` that have no recording.

    Time that a stream's retention has passed at `now` is left out. Raises ValueError for a bad range.
    """
    check_range(start, end)
    urls, streams = dict[str, str](), list[StreamArchive]()
    for chunk in listed:
        urls.update(chunk.archive_urls)
        streams += (stream for stream in chunk.streams if not stream.disabled)
    keys: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for stream in streams:
        for streamer in stream.streamers:
            keys[streamer][stream.name] = stream.archive_key
        for former in stream.former_archives:
            for peer in former.peers:
                urls[peer.streamer], keys[peer.streamer][former.name] = peer.archive_url, former.archive_key
    connector = aiohttp.TCPConnector(limit=_MACHINES_AT_ONCE, force_close=True)
    limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
    async with aiohttp.ClientSession(connector=connector, timeout=limits) as session:
        asking = (_ask(session, urls[streamer], its, Span(start, end), timeout) for streamer, its in keys.items())
        answers = dict(zip(keys, await asyncio.gather(*asking), strict=True))
    return [
        _gaps_of(stream, answers, max(start, now - stream.retention.ToTimedelta()), end, least) for stream in streams
    ]


def _gaps_of(
    stream: StreamArchive,
    answers: Mapping[str, Mapping[str, _Answer]],
    start: datetime,
    end: datetime,
    least: timedelta,
) -> StreamGaps:
    said = [(streamer, answers[streamer][stream.name]) for streamer in stream.streamers]
    unreachable = dict.fromkeys(stream.absent_streamers, "it is not online")
    unreachable |= dict.fromkeys(stream.unserved_streamers, "it has an archive that it does not serve")
    for former in stream.former_archives:
        said += ((peer.streamer, answers[peer.streamer][former.name]) for peer in former.peers)
        unreachable |= dict.fromkeys(former.absent_streamers, f"it cannot serve what it recorded as {former.name}")
    unreachable |= {streamer: answer.problem for streamer, answer in said if answer.problem}
    spans = {stream.name: [span for _, answer in said for span in answer.spans]}
    found = merge(spans, unreachable, start, end).gaps if start < end else ()
    missing = tuple(gap for gap in found if gap.end - gap.start >= least)
    return StreamGaps(stream.name, () if unreachable else missing, missing if unreachable else (), unreachable)


async def _ask(
    session: aiohttp.ClientSession, url: str, keys: Mapping[str, str], asked: Span, timeout: float
) -> dict[str, _Answer]:
    """Return a machine's answer for each of the streams in `keys`."""
    query = {"from": to_text(asked.start), "to": to_text(asked.end)}
    try:
        async with answer_of(session, "POST", url, "spans", query, timeout, body={"keys": keys}) as response:
            rows = [json.loads(line) for line in (await response.read()).splitlines()]
        answers = {row["stream"]: _answer(row) for row in rows}
        return {name: answers[name] for name in keys}
    except MachineError as error:
        problem = str(error)
    except (ValueError, KeyError, TypeError):
        problem = f"what answers at {url} is not an archive server"
    return dict.fromkeys(keys, _Answer(problem=problem))


def _answer(row: Mapping[str, Any]) -> _Answer:
    if row.get("refused"):
        return _Answer(problem="it refused the key; its config may be behind")
    spans = [Span(from_text(span["start"]), from_text(span["end"])) for span in row["spans"]]
    return _Answer(spans, "" if row["complete"] else "it cannot read all of its archive folders")
