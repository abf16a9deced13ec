"""The audit log in storage. A record is one row however many streams it concerns, so a large apply costs one insert."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from headend.inventory.storage.tables import AUDIT
from headend.sql.bulk import insert_new
from headend.v1.audit_pb2 import Actor, AuditRecord

NAMES_SHOWN = 20
FORGET_AT_ONCE = 5_000

_SEVERAL = "*"  # which no name is


def store_records(sql: Connection, records: Iterable[AuditRecord]) -> None:
    """Store the records whose ids are new."""
    if rows := [audit_row(record, record.streams, record.streamers) for record in records]:
        sql.execute(insert_new(sql, AUDIT), rows)


def audit_row(record: AuditRecord, streams: Sequence[str], streamers: Sequence[str]) -> dict[str, Any]:
    """Return the row of a record that concerns these names. The record keeps the first few of them."""
    row: dict[str, Any] = {"id": record.id, "event_time": record.event_time.ToMicroseconds(), "action": record.action}
    row |= {"actor_id": record.actor.token_id, "actor_name": record.actor.name.casefold(), "target": record.target}
    for noun, names in (("stream", list(streams)), ("streamer", list(streamers))):
        row[noun] = _SEVERAL if len(names) > 1 else "".join(names)
        row[f"{noun}s"] = "\n" + "\n".join(names) + "\n" if len(names) > 1 else ""
        getattr(record, f"{noun}s")[:] = names[:NAMES_SHOWN]
        setattr(record, f"{noun}_count", len(names))
    return row | {"revision": record.revision or None, "record": record.SerializeToString()}


def concerning(sql: Connection, noun: str, name: str) -> ColumnElement[bool]:
    """Return the condition that a record concerns this stream or streamer. SQLite's LIKE would ignore case."""
    position = func.strpos if sql.dialect.name == "postgresql" else func.instr
    among_several = and_(AUDIT.c[noun] == _SEVERAL, position(AUDIT.c[f"{noun}s"], f"\n{name}\n") > 0)
    return or_(AUDIT.c[noun] == name, among_several)


def records_of_writes(sql: Connection, revisions: Collection[int]) -> dict[int, AuditRecord]:
    rows = sql.execute(select(AUDIT.c.revision, AUDIT.c.record).where(AUDIT.c.revision.in_(revisions)))
    return {revision: AuditRecord.FromString(record) for revision, record in rows}


def maker_of(sql: Connection, link: str) -> Actor:
    """Return who made the link with this id, or an empty actor for one that was signed elsewhere."""
    made = select(AUDIT.c.record).where(AUDIT.c.target == link, AUDIT.c.action == "link.create")
    return AuditRecord.FromString(sql.scalar(made.order_by(AUDIT.c.event_time).limit(1)) or b"").actor


def forget_records(sql: Connection, before: float) -> bool:
    """Delete a batch of the records from before this time. Return whether there may be more."""
    old = select(AUDIT.c.id).where(AUDIT.c.event_time < int(before * 1e6)).limit(FORGET_AT_ONCE)
    return sql.execute(AUDIT.delete().where(AUDIT.c.id.in_(old))).rowcount == FORGET_AT_ONCE
