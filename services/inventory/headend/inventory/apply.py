"""An apply: many parts, all checked before any is stored, then stored as one write."""

from collections.abc import Iterable
from typing import Generic

import grpc
from sqlalchemy import select

from headend.inventory.shelf import Draft, E, Shelf
from headend.inventory.store import Retry, Write
from headend.inventory.streamers import STREAMERS
from headend.inventory.streams import STREAMS
from headend.model import bounds
from headend.model.errors import InvalidError, Violation
from headend.rpc.refusal import RefusalError, bad_request
from headend.v1.inventory_pb2 import ApplyCounts, ApplyRequest, ApplyResponse


class _Listing(Generic[E]):
    def __init__(self, shelf: Shelf[E]) -> None:
        self._shelf: Shelf[E] = shelf
        self._drafts: dict[str, Draft] = {}

    def add(self, entities: Iterable[E]) -> None:
        """A violation's index counts through all the parts."""
        violations: list[Violation] = []
        for index, entity in enumerate(entities, len(self._drafts)):
            if index >= self._shelf.most:
                raise _too_large(f"{self._shelf.most:,} {self._shelf.noun}s")
            try:
                if entity.name in self._drafts:
                    raise InvalidError([Violation("name", f"{entity.name!r} is listed twice")])
                self._drafts[entity.name] = self._shelf.draft(entity)
            except InvalidError as error:
                violations += error.within(f"{self._shelf.noun}s[{index}]").violations
                if len(violations) >= bounds.MAX_REPORTED_VIOLATIONS:
                    break
        if violations:
            raise bad_request(violations)

    def store(self, write: Write, prune: bool) -> ApplyCounts:
        counts = self._shelf.put(write, list(self._drafts.values()))
        if prune:
            names = write.sql.scalars(select(self._shelf.table.c.name).where(self._shelf.listed))
            unlisted = [name for name in names if name not in self._drafts]
            self._shelf.delete(write, unlisted)
            counts.deleted = len(unlisted)
        return counts


class Apply:
    def __init__(self) -> None:
        self._streamers = _Listing(STREAMERS)
        self._streams = _Listing(STREAMS)
        self._parts: list[ApplyRequest] = []
        self._size = 0

    def add(self, part: ApplyRequest) -> None:
        self._size += part.ByteSize() + 1_000  # so that empty parts cannot come for ever
        if self._size > bounds.MAX_FILE_BYTES:
            raise _too_large(f"{bounds.MAX_FILE_BYTES >> 20} MiB")
        self._streamers.add(part.streamers)
        self._streams.add(part.streams)
        self._parts.append(part)

    def retry(self) -> Retry | None:
        return Retry.of(next((part.request_id for part in self._parts if part.request_id), ""), *self._parts)

    def store(self, write: Write) -> ApplyResponse:
        prune = any(part.prune for part in self._parts)
        streamers, streams = self._streamers.store(write, prune), self._streams.store(write, prune)
        return ApplyResponse(revision=write.settled_revision, streams=streams, streamers=streamers)


def _too_large(limit: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, f"one apply may hold at most {limit}")
