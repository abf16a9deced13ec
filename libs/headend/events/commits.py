"""Reads a core topic as commits: whole writes, so that nobody ever acts on half an apply."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from headend.eventlog.log import EventLog, Record
from headend.events.topics import CHECKPOINT_KEY, ENCRYPTED_FORMAT, FORMAT
from headend.events.validation import is_damaged, overlay, parse_record
from headend.telemetry.trace_context import joined
from headend.v1.events_pb2 import Checkpoint

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)


class NewerFormatError(Exception):
    """The topic was written by a later release."""


@dataclass(frozen=True, slots=True)
class Commit:
    """One or more whole writes: the last value of each key that they touched."""

    values: Mapping[str, bytes | None]
    checkpoint: Checkpoint
    headers: Mapping[str, str]

    def decoded(self, prefix: str, kind: type[M]) -> Iterator[tuple[str, M | None]]:
        """Each name under the prefix with its message, or None if it was deleted. What cannot be read is left out."""
        for key, value in self.values.items():
            if key.startswith(prefix):
                name = key[len(prefix) :]
                try:
                    message = None if value is None else parse_record(kind, name, value)
                except DecodeError:
                    log.warning("skipped the unreadable record %r", key)
                else:
                    yield name, message


class Assembler:
    """Gathers records until a checkpoint closes them. Given the topic, it lets no damaged record hide an intact one."""

    def __init__(self, topic: str = "") -> None:
        self._topic = topic
        self._replayed = False
        self._open: dict[str, bytes | None] = {}
        self._closed: dict[str, bytes | None] = {}
        self._end: tuple[Checkpoint, Mapping[str, str]] | None = None

    def add(self, records: Sequence[Record]) -> None:
        for record in records:
            key, value, _ = record
            if key != CHECKPOINT_KEY:
                if key not in self._open or not is_damaged(self._topic, key, value):
                    self._open[key] = value
            elif checkpoint := checkpoint_in(record):
                if self._closed:
                    overlay(self._topic, self._closed, self._open)
                else:
                    self._closed = self._open
                # A replay's writes are old, so only the last one's trace context is kept.
                earlier = self._end[1] if self._end and self._replayed else {}
                self._open, self._end = {}, (checkpoint, joined([earlier, record.headers or {}]))

    @property
    def has_commit(self) -> bool:
        """Whether `take` would return one."""
        return self._end is not None

    def take(self) -> Commit | None:
        """Return all the writes closed since the last call as one commit, or None if there are none."""
        self._replayed = True
        if self._end is None:
            return None
        commit = Commit(self._closed, *self._end)
        self._closed, self._end = {}, None
        return commit


def checkpoint_in(record: Record | None) -> Checkpoint | None:
    """Return the checkpoint that the record holds, or None if it is no readable checkpoint."""
    if record is None or record.key != CHECKPOINT_KEY:
        return None
    try:
        checkpoint = parse_record(Checkpoint, "", record.value or b"")
    except DecodeError:
        log.warning("skipped an unreadable checkpoint")
        return None
    if checkpoint.format > (ENCRYPTED_FORMAT if checkpoint.key_id else FORMAT):
        raise NewerFormatError(f"the event log has format {checkpoint.format}, and this release reads up to {FORMAT}")
    return checkpoint


def checkpoint_record(checkpoint: Checkpoint, headers: Mapping[str, str] | None = None) -> Record:
    return Record(CHECKPOINT_KEY, checkpoint.SerializeToString(), headers)


async def replay(events: EventLog, topic: str) -> Commit | None:
    """The topic's whole state, or None if nothing was ever committed to it."""
    assembler = Assembler(topic)
    async with aclosing(events.read(topic)) as batches:
        async for batch in batches:
            assembler.add(batch.records)
            if batch.caught_up:
                break
    return assembler.take()
