"""Keeps the outbox small while it cannot be published, and says when it is too large to take more.

Compaction takes a key out of every row but the last that wrote it. It deletes no row, because any of them may be the
topic's last checkpoint, and a relay that missed that row would take the database for a restored one. Every relay, also
that of an earlier release, publishes up to the newest row in one append, so it publishes the same with or without it.
"""

import functools
import logging

import msgpack
from sqlalchemy import Connection, bindparam, func, select

from headend.inventory.outbox.rows import SELECT_PAGE_BEFORE
from headend.inventory.storage.store import Store, Write
from headend.inventory.storage.tables import OUTBOX

log = logging.getLogger(__name__)

MAX_OUTBOX_BYTES = 64 * 2**20
_COMPACT_FROM_BYTES = 2**20
_ROW_BYTES = 64  # besides its records
_STUCK_SECONDS = 30
_SLOWEST_BYTES_PER_SECOND = 2**20  # a large apply is no backlog while it is being published

_ROW = OUTBOX.c
_OLDEST = select(func.min(_ROW.revision))
_NEWEST = select(_ROW.revision, _ROW.write_id).order_by(_ROW.revision.desc()).limit(1)
_SIZE = select(func.sum(func.length(_ROW.records) + _ROW_BYTES)).where(_ROW.revision > bindparam("after"))
_REWRITE = OUTBOX.update().where(_ROW.revision == bindparam("key"))


class Backlog:
    """Every replica has one, since none leads while the event log is down."""

    def __init__(self, store: Store) -> None:
        self.full = ""  # why callers' writes are refused
        self._store = store
        self._oldest: int | None = None  # the relay leaves the last row that it has published
        self._moved = store.clock()
        self._compacted_size = 0

    async def check(self, *, log_reachable: bool) -> None:
        """Measure the outbox, and compact it if it is stuck and has grown by a quarter."""
        oldest, size = await self._store.database.read(_measure)
        if oldest != self._oldest or not size:
            self._oldest, self._moved, self._compacted_size = oldest, self._store.clock(), 0
        patience = _STUCK_SECONDS + min(size, 4 * MAX_OUTBOX_BYTES) / _SLOWEST_BYTES_PER_SECOND
        stuck = not log_reachable or self._store.clock() - self._moved >= patience
        if stuck and size - self._compacted_size > max(_COMPACT_FROM_BYTES, self._compacted_size // 4):
            await compact(self._store)
            _, size = await self._store.database.read(_measure)
            self._compacted_size = size
        if size <= MAX_OUTBOX_BYTES:
            if self.full:
                log.info("the outbox has room again")
            self.full = ""
        elif stuck and not self.full:
            self.full = (
                f"the outbox is full: over {MAX_OUTBOX_BYTES >> 20} MiB of changes wait for the event log, "
                "and writes are refused until they are published"
            )
            log.warning("%s", self.full)


def _measure(sql: Connection) -> tuple[int | None, int]:
    oldest = sql.scalar(_OLDEST)
    return oldest, int(sql.scalar(_SIZE, {"after": oldest or 0}) or 0)


async def compact(store: Store) -> None:
    """Go from the newest row to the oldest, with a transaction for each page so that reports get their turn."""
    newest = await store.database.read(lambda sql: sql.execute(_NEWEST).first())
    if newest is None:
        return
    seen: set[str] = set()

    def compact_page(write: Write, before: int) -> int | None:
        # After a restore or a failover, the writes that `seen` came from may be gone.
        if write.sql.scalar(select(_ROW.write_id).where(_ROW.revision == newest.revision)) != newest.write_id:
            return None
        page, changed = write.sql.execute(SELECT_PAGE_BEFORE, {"before": before}).all(), []
        for row in page:
            records = msgpack.unpackb(row.records)
            kept = {key: value for key, value in records.items() if key not in seen}
            seen.update(kept)
            if len(kept) < len(records):
                changed.append({"key": row.revision, "records": msgpack.packb(kept)})
        if changed:
            write.sql.execute(_REWRITE, changed)
        return page[-1].revision if page else None

    before: int | None = newest.revision + 1
    while before is not None:
        before = await store.write(functools.partial(compact_page, before=before))
