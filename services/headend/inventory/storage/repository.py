"""What streams and streamers have in common in storage: each is a table of named settings."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import ColumnElement, Connection, Table, true

from headend.inventory.storage.store import AnyRow, Write
from headend.model.search_text import folded
from headend.serving.filters import TEXT, Term
from headend.v1.inventory_pb2 import ApplyCounts
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer

E = TypeVar("E", Stream, Streamer)


class Draft(NamedTuple):
    """Settings that have passed validation, as the columns that hold them."""

    name: str
    settings: bytes
    search: str
    columns: Mapping[str, Any]  # the others, which many drafts may share
    kept: tuple[str, ...] = ()  # fields that keep their stored values


class Repository(ABC, Generic[E]):
    """Reads and writes one kind of named settings, so that the API treats streams and streamers alike."""

    noun: ClassVar[str]
    table: ClassVar[Table]
    most: ClassVar[int]
    filter_fields: ClassVar[Mapping[str, Collection[str] | None]]
    listed: ClassVar[ColumnElement[bool]] = true()

    @abstractmethod
    def valid_name(self, name: str) -> str:
        """Return the name in its normal form, or raise ValueError."""

    @abstractmethod
    def draft(self, given: E) -> Draft:
        """Validate settings and turn them into columns, or raise InvalidError."""

    def take_draft(self, given: E) -> Draft:
        """Like `draft`, and may be quicker since it may leave `given` unusable."""
        return self.draft(given)

    @abstractmethod
    def draft_update(self, edited: E, stored: E) -> Draft:
        """Like `draft`, for settings that are the stored ones with some fields changed."""

    @abstractmethod
    def view(self, row: AnyRow) -> E:
        """Return the row as callers see it."""

    @abstractmethod
    def put(self, write: Write, drafts: Sequence[Draft]) -> ApplyCounts:
        """Create or replace each entity. One whose settings are unchanged keeps its etag."""

    @abstractmethod
    def delete(self, write: Write, names: Collection[str]) -> None: ...

    @abstractmethod
    def records(self, sql: Connection) -> Iterator[tuple[str, bytes]]:
        """Every key and value that the topic should hold."""

    def matches(self, term: Term) -> ColumnElement[bool]:
        """Return the SQL condition for one term of a filter."""
        columns = self.table.c
        if term.field == TEXT:
            return columns.search.contains(folded(term.value), autoescape=True)
        if term.field == "labels":
            return columns.labels.contains(label_column([term.value]), autoescape=True)
        return columns[term.field] == term.value


def label_column(labels: Sequence[str]) -> str:
    """Join labels with a line break on both sides of each, so that a substring search matches whole labels."""
    return "\n".join(["", *labels, ""])


def timestamp(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e6) * 1000)


def with_metadata(entity: E, row: AnyRow) -> E:
    """Set the entity's etag and times from its row, and return it."""
    entity.MergeFromString(_metadata(isinstance(entity, Stream), row.revision, row.create_time, row.update_time))
    return entity


@functools.lru_cache(maxsize=256)  # the rows of one apply have the same
def _metadata(of_stream: bool, revision: int, create_time: float, update_time: float) -> bytes:
    kind = Stream if of_stream else Streamer
    entity = kind(etag=str(revision), create_time=timestamp(create_time), update_time=timestamp(update_time))
    return entity.SerializeToString()
