"""Holds in storage. A hold is kept apart from its stream, which it outlives, and its row is never deleted.

The topic has one record for each name that the stream has had since the hold was placed.
"""

import logging
from collections.abc import Iterator, Mapping

from sqlalchemy import Connection, select

from headend.events.commits import Commit
from headend.events.topics import HOLD_PREFIX
from headend.inventory.storage.store import Write
from headend.inventory.storage.tables import HOLD
from headend.v1.events_pb2 import HoldRecord
from headend.v1.hold_pb2 import Hold

log = logging.getLogger(__name__)


def find_hold(sql: Connection, hold_id: str) -> Hold | None:
    stored = sql.scalar(select(HOLD.c.hold).where(HOLD.c.id == hold_id))
    return None if stored is None else Hold.FromString(stored)


def put_hold(write: Write, hold: Hold) -> None:
    """Create or replace a hold, and publish it."""
    write.sql.execute(HOLD.delete().where(HOLD.c.id == hold.id))
    row = {"id": hold.id, "stream": hold.stream, "released": hold.HasField("release_time")}
    write.insert(HOLD, [row | {"hold": hold.SerializeToString()}])
    write.records.update(_records(hold))


def rename_holds(write: Write, old: str, new: str) -> None:
    """Make a stream's holds follow it to a new name. They go on covering the old one, for machines that are behind."""
    for stored in write.sql.scalars(select(HOLD.c.hold).where(HOLD.c.stream == old)).all():
        hold = Hold.FromString(stored)
        hold.former_streams[:] = sorted(names_of(hold) - {new})
        hold.stream = new
        put_hold(write, hold)


def recover_holds(write: Write, topic: Commit) -> None:
    """Take back from the topic what a restored database has forgotten of holds, before the topic is overwritten."""
    published = {record.hold.id: record.hold for _, record in topic.decoded(HOLD_PREFIX, HoldRecord) if record}
    for hold in published.values():
        stored = find_hold(write.sql, hold.id)
        if stored is None:
            log.warning("recovered the hold %s on %s from the event log", hold.id, hold.stream)
            put_hold(write, hold)
        elif stored != hold:
            # The stream has the name that the database remembers, and its archive may have any of the others.
            stored.former_streams[:] = sorted((names_of(stored) | names_of(hold)) - {stored.stream})
            if hold.HasField("release_time"):
                stored.release_time.CopyFrom(hold.release_time)
            put_hold(write, stored)


def hold_records(sql: Connection) -> Iterator[tuple[str, bytes]]:
    """Yield every key and value of a hold that the topic should have."""
    for stored in sql.scalars(select(HOLD.c.hold)).all():
        yield from _records(Hold.FromString(stored)).items()


def names_of(hold: Hold) -> set[str]:
    """Return the names under which the held footage may lie."""
    return {hold.stream, *hold.former_streams}


def _records(hold: Hold) -> Mapping[str, bytes]:
    value = HoldRecord(hold=hold).SerializeToString()
    return {f"{HOLD_PREFIX}{name}/{hold.id}": value for name in sorted(names_of(hold))}
