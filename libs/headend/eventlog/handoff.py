"""Hands committed appends to the readers in the writer's own process, which then need not fetch and decode them.

It is only a shortcut. A reader takes an append if that starts exactly where the reader is, and otherwise asks the log.
"""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from headend.eventlog.log import Record

_BATCH_RECORDS = 5_000
_QUEUED_APPENDS = 64  # a reader further behind than this goes back to the log


class Span(NamedTuple):
    """The records that take a reader from position `start` to position `end`.

    Those of an append have the last positions of the span. Any before them hold no record.
    """

    start: int
    end: int
    records: Sequence[Record]
    time: float = 0.0  # Unix time at which nothing came after them, where the log needs to know

    def batches(self) -> Iterator[Sequence[Record]]:
        for first in range(0, len(self.records), _BATCH_RECORDS):
            yield self.records[first : first + _BATCH_RECORDS]


class Inbox:
    """The appends that one reader has yet to deliver."""

    def __init__(self) -> None:
        self._spans: deque[Span] = deque(maxlen=_QUEUED_APPENDS)
        self._woken = asyncio.Event()

    def put(self, span: Span) -> None:
        self._spans.append(span)
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    async def take(self, position: int, timeout: float) -> Span | None:
        """The append that follows the position, or None when only the log can tell."""
        while self._spans and self._spans[0].end <= position:
            self._spans.popleft()
        if not self._spans and timeout:
            self._woken.clear()
            timer = asyncio.get_running_loop().call_later(timeout, self.wake)
            try:
                await self._woken.wait()
            finally:
                timer.cancel()
        if self._spans and (span := self._spans[0]).start <= position <= span.end - len(span.records):
            return self._spans.popleft()
        return None


class Handoff:
    """Joins this process's writer of one topic to its readers."""

    def __init__(self) -> None:
        self._inboxes: dict[Inbox, None] = {}  # in a fixed order
        self._end: int | None = None  # of the topic, as its writer last knew it. None while that is not here

    @contextmanager
    def reading(self) -> Iterator[Inbox]:
        inbox = Inbox()
        self._inboxes[inbox] = None
        try:
            yield inbox
        finally:
            del self._inboxes[inbox]

    def will_hand(self, position: int) -> bool:
        """Whether a reader at this position can wait for the writer's next append, and need not ask the log for it."""
        return self._end is not None and position >= self._end

    def begin(self, end: int) -> None:
        """Note that a writer here has taken the topic, which ends at this position."""
        self._end = end

    def put(self, span: Span) -> None:
        if self._end is not None:
            self._end = span.end
        for inbox in self._inboxes:
            inbox.put(span)

    def finish(self) -> None:
        """Send the readers back to the log, since the next writer may be elsewhere."""
        self._end = None
        for inbox in self._inboxes:
            inbox.wake()
