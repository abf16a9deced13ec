"""Finds who caused each change in a stream's history.

Placement stores a change's cause and time, and nothing of people, so planning pays nothing for this. The cause says
which kind of act can lead to the change, and the last such act before it is its origin. A drain or a rebalance goes on
for long. Any other edit acts at once, so it counts only if it came shortly before, and after the role last changed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from headend.inventory.api.edits import edit_message
from headend.inventory.storage.audit_log import concerning, records_of_writes
from headend.inventory.storage.tables import AUDIT, EDIT, WRITE
from headend.model.names import valid_stream_name, valid_streamer_name
from headend.rpc.refusal import checked, invalid
from headend.v1 import layout_pb2 as layout
from headend.v1.audit_pb2 import AuditRecord, ChangeOrigin, ExplainChangesRequest, ExplainChangesResponse

MAX_CHANGES = 1_000
EDIT_ACTS_SECONDS = 3_600
_EDITS_READ = 200  # of each stream and streamer, the latest

_CREATED, _DELETED, _DRAINED = "(created)", "(deleted)", "(drained)"
_DEMANDS = ("sources", "disabled", "dvr", "dvr.backups", "standby", "namespace", "labels", _CREATED)
_FITS = ("namespace", "labels", "kind", "approved")
# For each cause, the settings of the stream and of the streamer whose edit can lead to it.
_SETTINGS: dict[int, tuple[Sequence[str], Sequence[str]]] = {
    layout.CAUSE_DEMAND: (
        _DEMANDS,
        (*_FITS, "cordoned", "limits.streams", "limits.network_kbps", "limits.cpu_percent"),
    ),
    layout.CAUSE_NO_DEMAND: (_DEMANDS, ()),
    layout.CAUSE_STREAM_REMOVED: ((_DELETED,), ()),
    layout.CAUSE_STREAM_RENAMED: (("name",), ()),
    layout.CAUSE_STREAMER_REMOVED: ((), (_DELETED,)),
    layout.CAUSE_NO_FIT: ((*_FITS, "dvr", "transcode", "transcode.device"), _FITS),
    layout.CAUSE_STREAM_LIMIT: ((), ("limits.streams",)),
    layout.CAUSE_NETWORK_LIMIT: ((), ("limits.network_kbps",)),
    layout.CAUSE_CPU_LIMIT: ((), ("limits.cpu_percent",)),
    layout.CAUSE_DRAIN: ((), (_DRAINED,)),
}


class _Edit(NamedTuple):
    """What one write did to one stream or streamer."""

    revision: int
    time: float
    fields: frozenset[str]


def explain_changes(sql: Connection, request: ExplainChangesRequest) -> ExplainChangesResponse:
    stream, changes = checked("stream", request.stream, valid_stream_name), request.changes
    if len(changes) > MAX_CHANGES:
        raise invalid("changes", f"may list at most {MAX_CHANGES:,}")
    for index, change in enumerate(changes):
        checked(f"changes[{index}].streamer", change.streamer, valid_streamer_name)
        if not 0 <= change.change_time.seconds < 10**11:
            raise invalid(f"changes[{index}].change_time", "is out of range")
    edits = cache(partial(_edits_of, sql))
    revisions = [_revision_behind(change, changes, stream, edits) for change in changes]
    writes = records_of_writes(sql, set(revisions))
    records = (
        _rebalance_before(sql, change) if change.cause == layout.CAUSE_REBALANCE else writes.get(revision)
        for change, revision in zip(changes, revisions, strict=True)
    )
    return ExplainChangesResponse(
        origins=[
            ChangeOrigin(actor=record.actor, action=record.action, revision=record.revision)
            if record
            else ChangeOrigin()
            for record in records
        ]
    )


def _revision_behind(
    change: layout.Change, history: Sequence[layout.Change], stream: str, edits: Callable[[str, str], list[_Edit]]
) -> int:
    """Return the revision of the write that led to the change, or 0."""
    of_stream, of_streamer = _SETTINGS.get(change.cause, ((), ()))
    time = _seconds(change)
    same_role = [each for each in history if each.role == change.role]
    # Both halves of a move are caused by an edit of the streamer that the role left.
    left = (
        e.streamer for e in history if (e.action, e.cause, _seconds(e)) == (layout.ACTION_REMOVE, change.cause, time)
    )
    streamer = change.streamer if change.action == layout.ACTION_REMOVE else next(left, change.streamer)
    earlier = (_seconds(each) for each in same_role if _seconds(each) < time)
    since = 0.0 if change.cause == layout.CAUSE_DRAIN else max([time - EDIT_ACTS_SECONDS, *earlier])
    sought = (("stream", stream, of_stream), ("streamer", streamer, of_streamer))
    fitting = (e for noun, name, fields in sought if fields for e in edits(noun, name) if e.fields.intersection(fields))
    return max((edit.revision for edit in fitting if since < edit.time <= time), default=0)


def _edits_of(sql: Connection, noun: str, name: str) -> list[_Edit]:
    joined = select(EDIT, WRITE.c.write_time).join(WRITE, WRITE.c.revision == EDIT.c.revision)
    its = joined.where(EDIT.c.noun == noun, EDIT.c.present_name == name)
    rows = sql.execute(its.order_by(EDIT.c.revision.desc()).limit(_EDITS_READ))
    return [_Edit(row.revision, row.write_time, frozenset(_fields(row))) for row in rows]


def _fields(row: Any) -> Iterable[str]:
    if row.old_settings is None or row.new_settings is None:
        return [_CREATED if row.old_settings is None else _DELETED]
    edit = edit_message(row.noun, row.old_settings, row.new_settings)
    return [*edit.fields, *([_DRAINED] if "draining" in edit.fields and edit.streamer_after.draining else [])]


def _rebalance_before(sql: Connection, change: layout.Change) -> AuditRecord | None:
    """Return the record of the last rebalance that asked for a move to or from the change's streamer."""
    asked = select(AUDIT.c.record).where(
        AUDIT.c.action == "layout.rebalance",
        AUDIT.c.event_time <= int(_seconds(change) * 1e6),
        concerning(sql, "stream", checked("changes.stream", change.stream, valid_stream_name)),
        concerning(sql, "streamer", change.streamer),
    )
    stored = sql.scalar(asked.order_by(AUDIT.c.event_time.desc()).limit(1))
    return AuditRecord.FromString(stored) if stored else None


def _seconds(change: layout.Change) -> float:
    return change.change_time.seconds + change.change_time.nanos / 1e9
