"""An apply: many parts, all checked before any is stored, then stored as one write."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic

import grpc
from sqlalchemy import func, select

from headend.inventory.api import catalog
from headend.inventory.auth import tokens
from headend.inventory.storage.repository import Draft, E, Repository
from headend.inventory.storage.store import AnyRow, Retry, Write
from headend.inventory.storage.streamers import STREAMERS
from headend.inventory.storage.streams import STREAMS
from headend.model import bounds
from headend.model.streamer import with_kept_switches
from headend.rpc.refusal import RefusalError, exhausted, invalid
from headend.serving.parts import add_listed, weight
from headend.sql.bulk import batches
from headend.v1.inventory_pb2 import ApplyCounts, ApplyRequest, ApplyResponse, Deletion
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer
from headend.wire.kept import unstated
from headend.wire.streamers import streamer_from_proto, streamer_to_proto

MAX_OPEN_APPLIES = 4


class _Listing(ABC, Generic[E]):
    """Collects the streams, or the streamers, that one apply lists."""

    def __init__(self, repository: Repository[E]) -> None:
        self._repository: Repository[E] = repository
        self._drafts: dict[str, Draft] = {}
        self._etags: dict[str, str] = {}  # of those that are listed as updates

    def add(self, entities: Sequence[E], as_updates: bool) -> None:
        repository = self._repository
        draft = self._draft_update if as_updates else repository.take_draft
        add_listed(self._drafts, entities, draft, call="apply", field=f"{repository.noun}s", most=repository.most)
        if as_updates:
            self._etags.update((each.name, each.etag) for each in entities)

    def _draft_update(self, given: E) -> Draft:
        # Whether an update's sources are new, and so get the stricter check, shows only beside the stored ones.
        return self._repository.draft_update(given, given)._replace(kept=unstated(given))

    def store(self, write: Write, prune: bool) -> ApplyCounts:
        repository = self._repository
        self._check_updates(write)
        counts = repository.put(write, list(self._merged(write).values()))
        if prune:
            listed = select(repository.table.c.name).where(repository.listed)
            count = select(func.count()).select_from(listed.subquery())
            # Every draft is listed by now, so a count tells whether anything else is.
            if write.sql.execute(count).scalar_one() > len(self._drafts):
                unlisted = [name for name in write.sql.scalars(listed) if name not in self._drafts]
                repository.delete(write, unlisted)
                counts.deleted = len(unlisted)
        return counts

    def _check_updates(self, write: Write) -> None:
        """Refuse the apply if an update is of something that does not exist, or has changed since it was read."""
        repository, table = self._repository, self._repository.table
        for names in batches(list(self._etags)):
            found = write.sql.execute(select(table).where(table.c.name.in_(names), repository.listed))
            rows = {row.name: row for row in found.all()}
            for name in names:
                row, etag = rows.get(name), self._etags[name]
                if row is None or etag not in ("", str(row.revision)):
                    row = catalog.existing(write.sql, repository, name, f"{repository.noun}s", etag)  # which says why
                self._check_update(write, row)

    def _merged(self, write: Write) -> dict[str, Draft]:
        """Return the drafts to store, once they have been compared with what is stored."""
        return self._drafts

    @abstractmethod
    def _check_update(self, write: Write, row: AnyRow) -> None:
        """Do what an update of this row does besides storing it."""


class _StreamListing(_Listing[Stream]):
    """Collects streams, and those to delete."""

    def __init__(self) -> None:
        super().__init__(STREAMS)
        self._deletions: dict[str, str] = {}  # the etag by name

    def add_deletions(self, deletions: Sequence[Deletion]) -> None:
        if len(self._deletions) + len(deletions) > bounds.MAX_NAMES_PER_CALL:
            raise invalid("delete_streams", f"may list at most {bounds.MAX_NAMES_PER_CALL:,} streams")
        self._deletions.update((each.name, each.etag) for each in deletions)

    def store(self, write: Write, prune: bool) -> ApplyCounts:
        for name, etag in self._deletions.items():
            catalog.existing(write.sql, STREAMS, name, "delete_streams", etag)
            if name in self._drafts:
                raise invalid("delete_streams", f"{name!r} is also listed in streams")
        if self._deletions:
            STREAMS.delete(write, list(self._deletions))
        counts = super().store(write, prune)
        counts.deleted += len(self._deletions)
        return counts

    def _check_update(self, write: Write, row: AnyRow) -> None:
        given = Stream.FromString(self._drafts[row.name].settings)
        catalog.checked_draft(STREAMS, given, STREAMS.view(row))


class _StreamerListing(_Listing[Streamer]):
    """Collects streamers, and which of them keep their cordon or their drain."""

    def __init__(self) -> None:
        super().__init__(STREAMERS)
        self.keep_cordoned: set[str] = set()
        self.keep_draining: set[str] = set()

    def _check_update(self, write: Write, row: AnyRow) -> None:
        if self._drafts[row.name].columns["approved"] and not row.approved:
            tokens.approve(write, row.name)

    def _merged(self, write: Write) -> dict[str, Draft]:
        drafts = dict(self._drafts)
        for row in write.rows(STREAMERS.table, drafts.keys() & (self.keep_cordoned | self.keep_draining)):
            if drafts[row.name].settings == row.settings:
                continue
            given, stored = (
                streamer_from_proto(Streamer.FromString(settings))
                for settings in (drafts[row.name].settings, row.settings)
            )
            cordoned, draining = row.name in self.keep_cordoned, row.name in self.keep_draining
            if (kept := with_kept_switches(given, stored, cordoned=cordoned, draining=draining)) != given:
                drafts[row.name] = STREAMERS.draft(streamer_to_proto(kept))._replace(kept=drafts[row.name].kept)
        return drafts


class Apply:
    """Collects the validated parts of one `Apply` call, so that they can be stored in one transaction."""

    def __init__(self) -> None:
        self._streamers = _StreamerListing()
        self._streams = _StreamListing()
        self._digest = hashlib.sha256()
        self._request_id = ""
        self._prune = False
        self._previews: set[int] = set()
        self.size = 0
        self.entities = 0

    def add(self, part: ApplyRequest) -> None:
        """Validate a part and take its content, which leaves the part unusable.

        The part is not kept: parsed, it can take dozens of times its size.
        """
        self._digest.update(part.DESCRIPTOR.name.encode() + part.SerializeToString(deterministic=True))
        self._streamers.add(part.streamers, part.as_updates)
        self._streams.add(part.streams, part.as_updates)
        self._streams.add_deletions(part.delete_streams)
        listed = {each.name for each in part.streamers}
        self._streamers.keep_cordoned.update(listed.intersection(part.keep_cordoned))
        self._streamers.keep_draining.update(listed.intersection(part.keep_draining))
        self._request_id = self._request_id or part.request_id
        self._prune |= part.prune
        if part.HasField("preview_revision"):
            self._previews.add(part.preview_revision)

    def retry(self) -> Retry | None:
        """Return what identifies a retry of this apply, or None if it has no request id."""
        checked = Retry.of(self._request_id)
        return checked and Retry(checked.request_id, self._digest.digest())

    def store(self, write: Write) -> ApplyResponse:
        """Store everything, unless the apply is tied to a preview and the settings have changed since."""
        for revision in self._previews:
            if not write.cluster.edit_revision <= revision <= write.cluster.revision:
                message = f"the settings are no longer those of revision {revision}, and nothing was stored"
                raise RefusalError(grpc.StatusCode.ABORTED, message)
        streamers, streams = self._streamers.store(write, self._prune), self._streams.store(write, self._prune)
        return ApplyResponse(revision=write.settled_revision, streams=streams, streamers=streamers)


class OpenApplies:
    """Bounds the memory of the applies in progress. All together may hold as much as the largest single one."""

    def __init__(self) -> None:
        self._open: set[Apply] = set()

    @contextmanager
    def begin(self) -> Iterator[Apply]:
        if len(self._open) >= MAX_OPEN_APPLIES:
            raise exhausted(f"too many applies at once: the limit is {MAX_OPEN_APPLIES}")
        self._open.add(apply := Apply())
        try:
            yield apply
        finally:
            self._open.remove(apply)

    def reserve(self, apply: Apply, part: ApplyRequest) -> None:
        """Count a part against the limits, or raise RESOURCE_EXHAUSTED."""
        apply.size += weight(part)
        apply.entities += len(part.streams) + len(part.streamers)
        if sum(each.size for each in self._open) > bounds.MAX_FILE_BYTES:
            limit = f"{bounds.MAX_FILE_BYTES >> 20} MiB"
        elif sum(each.entities for each in self._open) > bounds.MAX_STREAMS + bounds.MAX_STREAMERS:
            limit = f"{bounds.MAX_STREAMS:,} streams and {bounds.MAX_STREAMERS:,} streamers"
        else:
            return
        raise exhausted(f"the applies that are open at once may hold at most {limit}")
