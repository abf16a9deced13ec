"""A cluster that a caller sends in parts. An apply and a preview check it alike, so that a preview tells the truth."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from headend.model import bounds
from headend.model.errors import InvalidError, Violation
from headend.rpc.refusal import RefusalError, bad_request, exhausted
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer

MAX_PAUSE_SECONDS = 60  # between two parts

T = TypeVar("T")
E = TypeVar("E", Stream, Streamer)


async def next_part(parts: AsyncIterator[T], if_late: str) -> T | None:
    """Wait for the next part, or return None after the last. `if_late` is the time-out's message, with `{seconds}`."""
    try:
        async with asyncio.timeout(MAX_PAUSE_SECONDS):
            return await anext(parts, None)
    except TimeoutError:
        raise RefusalError(grpc.StatusCode.DEADLINE_EXCEEDED, if_late.format(seconds=MAX_PAUSE_SECONDS)) from None


def weight(part: Message) -> int:
    """Return the bytes that a part counts for against a limit."""
    return part.ByteSize() + 1_000  # so that empty parts cannot come for ever


def add_listed(
    listed: dict[str, T], entities: Iterable[E], check: Callable[[E], T], *, call: str, field: str, most: int
) -> None:
    """Adds what `check` makes of each, by name. A violation's index counts through all the parts."""
    violations: list[Violation] = []
    for index, entity in enumerate(entities, len(listed)):
        if index >= most:
            raise exhausted(f"one {call} may hold at most {most:,} {field}")
        try:
            if (name := entity.name) in listed:
                raise InvalidError([Violation("name", f"{name!r} is listed twice")])
            listed[name] = check(entity)
        except InvalidError as error:
            violations += error.within(f"{field}[{index}]").violations
            if len(violations) >= bounds.MAX_REPORTED_VIOLATIONS:
                break
    if violations:
        raise bad_request(violations)


def check_edge_counts(counts: Iterable[tuple[str, int]]) -> None:
    """Refuse a namespace with too many edges. All of them may serve one stream, whose layout must fit in one record."""
    for namespace, count in counts:
        if count > bounds.MAX_EDGES:
            raise exhausted(
                f"the namespace {namespace!r} would have {count:,} edges; the limit is {bounds.MAX_EDGES:,}"
            )
