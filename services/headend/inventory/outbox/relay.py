"""Publishes the outbox to `headend.cluster-changes`. One replica leads, and the others wait.

A new leader goes by the topic's last checkpoint. If the outbox has that write, publishing goes on from there, so no
write is published twice. If not, the topic was lost or the database restored, and the whole state is published again.
So it is when another key has become the key file's first, and the records before it are then erased.
"""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Iterator, Mapping

from sqlalchemy import Connection, func, select

from headend.encryption.cipher import Cipher
from headend.encryption.key_file import NO_KEY_FILE, KeyFile
from headend.eventlog.log import EventLog, LogError, Record, Writer
from headend.events.commits import Commit, checkpoint_in, checkpoint_record, replay
from headend.events.damage import OwnWrites, damaged_keys
from headend.events.encrypted import encrypted, is_behind
from headend.events.leadership import lead_forever
from headend.events.topics import CHECKPOINT_KEY, CLUSTER_CHANGES, ENCRYPTED_FORMAT, FORMAT, TOKEN_PREFIX
from headend.inventory.auth.tokens import live_records
from headend.inventory.outbox.rows import Merged, entries_after, merge
from headend.inventory.storage.holds import hold_records, recover_holds
from headend.inventory.storage.restores import note_restore, publish_cluster
from headend.inventory.storage.store import OutboxEntry, Store, Write
from headend.inventory.storage.streamers import STREAMERS
from headend.inventory.storage.streams import STREAMS
from headend.inventory.storage.tables import CLUSTER, OUTBOX
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import ErrorLog
from headend.tasks.supervision import race
from headend.telemetry.spans import next_trace_context, span
from headend.telemetry.trace_context import TRACEPARENT
from headend.v1.events_pb2 import Checkpoint

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1  # for the writes of other replicas


class ForeignTopicError(Exception):
    """The topic holds another cluster. Overwriting it would tell a whole fleet to stop."""


class Relay:
    """Publishes the outbox whenever this replica leads the topic.

    Before it publishes the whole state again, it waits `report_wait_seconds` so that the streamers can report.
    """

    def __init__(
        self,
        store: Store,
        events: EventLog,
        report_wait_seconds: float,
        poll_seconds: float = _POLL_SECONDS,
        key_file: KeyFile = NO_KEY_FILE,
    ) -> None:
        self._key_file = key_file
        self._key_id = ""  # of the key under which the topic's last values are
        self._poll_seconds = poll_seconds
        self._report_wait_seconds = report_wait_seconds
        self.cluster_mismatch = ""  # says so, while the topic is another cluster's
        self.leading = False
        self._store = store
        self._events = events
        self._cluster_id = ""
        self._published = 0
        self._published_id = ""  # of that write, unless the whole state is yet to be published
        self._trimmed = 0
        self._error_log = ErrorLog(log, "changes wait in the outbox: %s")
        self._own_writes = OwnWrites()

    @property
    def last_published(self) -> int:
        return self._published

    async def run(self) -> None:
        expected = (DatabaseDownError, ForeignTopicError)
        await lead_forever(self._events, CLUSTER_CHANGES, self._lead, on_error=self._note_error, also_on=expected)

    def _note_error(self, error: Exception) -> None:
        if isinstance(error, ForeignTopicError):
            self.cluster_mismatch = str(error)
        self._error_log(error)

    async def _lead(self, writer: Writer) -> None:
        try:
            await self._find_position()
            self._error_log.clear()
            self.cluster_mismatch, self.leading = "", True
            ciphers: asyncio.Queue[Cipher] = asyncio.Queue()
            erasing = self._erase_earlier_records(ciphers)
            await race(self._publish(writer, ciphers), self._repair_damage(), writer.deposed(), erasing)
        finally:
            self.leading = False
            self._published = self._trimmed = 0
            self._published_id = ""
            self._own_writes = OwnWrites()

    async def trim(self) -> None:
        """Drop the outbox rows that are published, but for the newest."""
        if (published := self._published) > self._trimmed:
            with contextlib.suppress(DatabaseDownError):
                old = OUTBOX.delete().where(OUTBOX.c.revision < published)
                await self._store.database.write(lambda sql: sql.execute(old).close())
                self._trimmed = published

    async def _find_position(self) -> None:
        """Find the last write that the topic holds. If it is not this database's, queue the whole state instead."""
        database = self._store.database
        self._cluster_id = await database.read(lambda sql: sql.execute(select(CLUSTER.c.cluster_id)).scalar_one())
        last = checkpoint_in(await self._events.last(CLUSTER_CHANGES))
        if last is not None and await self._is_ours(last):
            self._published, self._published_id, self._key_id = last.revision, last.write_id, last.key_id
            return
        state = await replay(self._events, CLUSTER_CHANGES)
        self._key_id = state.checkpoint.key_id if state else self._key_file.cipher.key_id
        if state is not None and await self._is_ours(state.checkpoint):
            self._published, self._published_id = state.checkpoint.revision, state.checkpoint.write_id
            return
        oldest = await database.read(lambda sql: sql.scalar(select(func.min(OUTBOX.c.revision))))
        if state is not None or (oldest or 0) > 1:
            log.warning("the topic and the database disagree: publishing the database's whole state")
            # What the database remembers of the streamers may be stale, and placement would act on it.
            await asyncio.sleep(self._report_wait_seconds)
        restored = state is not None and state.checkpoint.revision >= (oldest or 0)
        self._published = await self._store.write(functools.partial(_republish, topic=state, restored=restored)) - 1

    async def _is_ours(self, checkpoint: Checkpoint) -> bool:
        """Tell whether the outbox has the checkpoint's write. Raises ForeignTopicError for another cluster's."""
        if checkpoint.cluster_id != self._cluster_id:
            raise ForeignTopicError(
                f"the event log belongs to cluster {checkpoint.cluster_id} and the database to {self._cluster_id}: "
                "restore that cluster's database, or give this one its own topics"
            )
        return checkpoint.write_id == await self._store.database.read(lambda sql: _write_id(sql, checkpoint.revision))

    async def _publish(self, writer: Writer, ciphers: asyncio.Queue[Cipher]) -> None:
        """Publish each write. `ciphers` gets each new first key, once the whole state is under it."""
        announced = ""
        with self._store.copying_entries() as copies:
            while True:
                self._store.written.clear()
                if (cipher := self._key_file.cipher).key_id != self._key_id:
                    await self._store.write(_publish_whole)
                    copies.clear()  # so that the table is read, which cannot miss that write
                await self._publish_pending(writer, copies, cipher)
                self._key_id = cipher.key_id
                if cipher.key_id not in ("", announced):
                    ciphers.put_nowait(cipher)
                announced = cipher.key_id
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._poll_seconds):
                        await self._store.written.wait()

    async def _erase_earlier_records(self, ciphers: asyncio.Queue[Cipher]) -> None:
        """Rid the topic of the records that are not under the key that the whole state is under."""
        while True:
            cipher = await ciphers.get()
            try:
                if ciphers.empty():
                    await self._events.erase(CLUSTER_CHANGES, functools.partial(is_behind, cipher=cipher))
            except LogError as error:
                log.warning("records from before the key %s stay until they are compacted: %s", cipher.key_id, error)

    async def _repair_damage(self) -> None:
        """Follow the topic, and write again from the database each record that cannot be read."""
        async with contextlib.aclosing(damaged_keys(self._events, CLUSTER_CHANGES, self._own_writes)) as damage:
            async for keys in damage:
                log.warning("publishing %d unreadable records again", len(keys))
                await self._store.write(functools.partial(_publish_again, keys=keys))

    async def _publish_pending(self, writer: Writer, copies: list[OutboxEntry], cipher: Cipher) -> None:
        """Publish all unpublished writes as one append, so placement never sees a state that has since been undone."""
        entries = copies.copy()
        copies.clear()
        if [entry.follows for entry in entries] != [self._published, *(entry.revision for entry in entries[:-1])]:
            merged = await self._store.database.read(lambda sql: merge(self.read_unpublished(sql)))
        elif len(entries) == 1:
            merged = Merged(entries[0].records, entries[0], 1, entries[0].trace_context)
        else:
            merged = merge(entries)
        if merged is None:
            return
        values, last, writes, trace_context = merged
        end = Checkpoint(format=FORMAT, cluster_id=self._cluster_id, revision=last.revision, write_id=last.write_id)
        if cipher.key_id:
            end.format, end.key_id = ENCRYPTED_FORMAT, cipher.key_id
            values = await asyncio.to_thread(_encrypted, values, cipher)
        counts = {"headend.revision": last.revision, "headend.writes": writes, "headend.records": len(values)}
        with (
            span("inventory.publish", trace_context, counts)
            if TRACEPARENT in trace_context
            else contextlib.nullcontext()
        ):
            records = [*map(Record, values, values.values()), checkpoint_record(end, next_trace_context(trace_context))]
            self._own_writes.expect(records)
            await writer.append(records)
        self._published, self._published_id = last.revision, last.write_id

    def read_unpublished(self, sql: Connection) -> Iterator[OutboxEntry]:
        """Yield the rows of the outbox that follow the last published write, oldest first."""
        published = self._published
        # A standby that was promoted while it lagged gives the last revisions out again, to other writes.
        if self._published_id and _write_id(sql, published) != self._published_id:
            raise LogError("the database no longer has the last write that was published")
        for index, entry in enumerate(entries_after(sql, published)):
            if index == 0 and published not in (entry.revision - 1, entry.follows):
                raise LogError("the outbox does not continue the topic")
            yield entry


def _encrypted(values: Mapping[str, bytes | None], cipher: Cipher) -> dict[str, bytes | None]:
    return {key: encrypted(key, value, cipher) for key, value in values.items()}


def _write_id(sql: Connection, revision: int) -> str | None:
    write_id: str | None = sql.scalar(select(OUTBOX.c.write_id).where(OUTBOX.c.revision == revision))
    return write_id


def _publish_again(write: Write, keys: set[str]) -> None:
    write.records.update(dict.fromkeys(keys - {CHECKPOINT_KEY}))
    publish_cluster(write)
    for repository in (STREAMERS, STREAMS):
        write.records.update((key, value) for key, value in repository.records(write.sql) if key in keys)
    write.records.update((key, value) for key, value in hold_records(write.sql) if key in keys)
    for name, record in live_records(write.sql):
        if TOKEN_PREFIX + name in keys:
            write.records[TOKEN_PREFIX + name] = record.SerializeToString()


def _republish(write: Write, topic: Commit | None, restored: bool) -> int:
    """Replace the outbox by one write that turns the topic into the database's state."""
    if topic is not None:
        write.records.update(dict.fromkeys(topic.values))
        if restored:
            note_restore(write, topic.checkpoint.revision)
        recover_holds(write, topic)
    _publish_whole(write)
    write.sql.execute(OUTBOX.delete())
    return write.revision


def _publish_whole(write: Write) -> None:
    publish_cluster(write)
    write.records.update(hold_records(write.sql))
    for repository in (STREAMERS, STREAMS):
        write.records.update(repository.records(write.sql))
    write.records.update({TOKEN_PREFIX + name: record.SerializeToString() for name, record in live_records(write.sql)})
