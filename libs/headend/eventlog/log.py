"""The interface that both logs implement.

A topic has one order and is compacted by key. It has one writer at a time, whose appends are atomic.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

MAX_RECORD_BYTES = 1_000_000


class LogError(Exception):
    """The log cannot be used for now. Drop the reader or writer, wait, and open another."""


class DeposedError(LogError):
    """Another writer has taken the topic."""


class Record(NamedTuple):
    """One key and its new value."""

    key: str
    value: bytes | None  # None deletes the key
    headers: Mapping[str, str] | None = None


class Batch(NamedTuple):
    """Some committed records, in order. One append may be spread over several batches."""

    records: Sequence[Record]
    caught_up: bool  # everything committed before the read began has now been delivered; stays true


class Writer(Protocol):
    """Appends to one topic for as long as this process leads it."""

    async def append(self, records: Sequence[Record]) -> None:
        """Store all the records durably, or none. After a LogError it is unknown which: drop the writer."""

    async def deposed(self) -> None:
        """Return once this writer has lost the topic, or the log: an idle writer waits on this to find out."""


class EventLog(Protocol):
    """Reads and leads topics."""

    @property
    def reachable(self) -> bool:
        """Whether the log answered lately."""

    @property
    def refusal(self) -> str:
        """Why the log refuses our certificate or login, or an empty string. It holds no secret."""

    def read(self, topic: str) -> AsyncGenerator[Batch, None]:
        """Replay the topic from its start, then follow it. An empty topic yields one empty, caught-up batch.

        Waits out an outage. Raises LogError if the topic was lost: discard what the read has delivered.
        """

    async def last(self, topic: str) -> Record | None:
        """The newest committed record, without a replay."""

    async def erase(self, topic: str, unwanted: Callable[[Record], bool]) -> None:
        """Get rid now of the unwanted records that later ones have replaced. Raises LogError if any may remain.

        It may take other replaced records too, and readers may then have to replay the topic.
        """

    def lead(self, topic: str) -> AbstractAsyncContextManager[Writer]:
        """Wait to become the topic's one writer. On entry every earlier writer is fenced."""

    async def close(self) -> None: ...


class Delivery(NamedTuple):
    """A record that `Broker.consume` received, and where it was found."""

    record: Record
    place: str  # topic/partition/offset
    damage: str = ""  # why the record could not be decoded whole


class Broker(EventLog, Protocol):
    """A log that other programs can reach."""

    async def consume(self, topic: str, group: str, store: Callable[[Sequence[Delivery]], Awaitable[None]]) -> None:
        """Share a topic with the group's other members. A record may come again unless `store` has returned for it.

        Ends only by raising LogError.
        """
