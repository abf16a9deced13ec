"""Takes back one write: all of it, or none.

Only the settings that the write changed go back, so later edits of other settings stay. The result is stored by the
same code as any edit, so an undo has the same checks and grace periods, and can itself be undone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import grpc
from sqlalchemy import Connection, select

from headend.inventory.api.edits import edit_message
from headend.inventory.api.renaming import checked_rename, rename
from headend.inventory.api.reverting import differing, reverted, value_at
from headend.inventory.storage.edit_log import MAX_REMEMBERED_EDITS, REMEMBER_EDITS_DAYS, Edit
from headend.inventory.storage.repository import Repository
from headend.inventory.storage.store import AnyRow, Write
from headend.inventory.storage.streamers import STREAMERS
from headend.inventory.storage.streams import STREAMS
from headend.inventory.storage.tables import CLUSTER, EDIT
from headend.model.errors import InvalidError
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError
from headend.sql.bulk import keeping_alive
from headend.v1.edits_pb2 import PreviewUndoResponse, UndoRequest, UndoResponse
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer

_REPOSITORIES: Mapping[str, Repository[Any]] = {"streamer": STREAMERS, "stream": STREAMS}
_MESSAGES: Mapping[str, Any] = {"streamer": Streamer, "stream": Stream}
_CONFLICTS_SHOWN = 5


@dataclass(slots=True)
class _Plan:
    """Holds the edits that an undo makes, and the edits that it cannot take back, each with the settings at fault."""

    edits: list[Edit] = field(default_factory=list)
    conflicts: list[tuple[AnyRow, list[str]]] = field(default_factory=list)
    renamed: tuple[AnyRow, str] | None = None  # the stream's row, and the name to give back


def preview_undo(sql: Connection, revision: int) -> list[PreviewUndoResponse]:
    """Return the edits that an undo would make, in parts that each fit in a message."""
    latest = sql.execute(select(CLUSTER.c.revision)).scalar_one()
    parts, weight = [PreviewUndoResponse(revision=latest)], 0
    for noun, _, before, after in keeping_alive(sql, _plan(sql, revision).edits):
        if weight > CHUNK_BYTES:
            parts.append(PreviewUndoResponse(revision=latest))
            weight = 0
        parts[-1].edits.append(edit := edit_message(noun, before, after))
        weight += edit.ByteSize()
    return parts


def undo(write: Write, request: UndoRequest) -> UndoResponse:
    previewed, cluster = request.preview_revision, write.cluster
    if request.HasField("preview_revision") and not cluster.edit_revision <= previewed <= cluster.revision:
        message = f"the settings are no longer those of revision {previewed}, and nothing was stored"
        raise RefusalError(grpc.StatusCode.ABORTED, message)
    plan, write.undone_revision = _plan(write.sql, request.revision), request.revision
    if plan.renamed:
        rename(write, *plan.renamed)
    else:
        for noun, repository in _REPOSITORIES.items():
            own = [(name, after) for its, name, _, after in plan.edits if its == noun]
            restored = keeping_alive(write.sql, (settings for _, settings in own if settings is not None))
            repository.put(write, [_draft(noun, settings) for settings in restored])
            repository.delete(write, [name for name, settings in own if settings is None])
    return UndoResponse(revision=write.settled_revision, edits=len(write.edits))


def _plan(sql: Connection, revision: int) -> _Plan:
    """Work out the undo of a write, or refuse the call."""
    plan, found = _Plan(), False
    for noun, repository in _REPOSITORIES.items():
        table = repository.table
        rows = select(EDIT, table.c.settings).where(EDIT.c.revision == revision, EDIT.c.noun == noun)
        rows = rows.outerjoin(table, (table.c.name == EDIT.c.present_name) & repository.listed)
        for row in keeping_alive(sql, sql.execute(rows.order_by(EDIT.c.name)).all()):
            found = True
            _add(sql, plan, row)
    if not found:
        raise RefusalError(
            grpc.StatusCode.NOT_FOUND,
            f"no edit of streams or streamers is remembered under revision {revision}. `headend history` lists the"
            f" writes that can be undone: those of the last {REMEMBER_EDITS_DAYS} days, up to"
            f" {MAX_REMEMBERED_EDITS:,} edits",
        )
    if plan.conflicts:
        reasons = [_conflict_text(sql, *conflict) for conflict in plan.conflicts[:_CONFLICTS_SHOWN]]
        if (more := len(plan.conflicts) - len(reasons)) > 0:
            reasons.append(f"and {more:,} more")
        raise RefusalError(
            grpc.StatusCode.FAILED_PRECONDITION,
            f"revision {revision} cannot be undone, and nothing was changed: {'; '.join(reasons)}."
            " Undo the later writes first, newest first, or edit the settings by hand",
        )
    return plan


def _add(sql: Connection, plan: _Plan, row: AnyRow) -> None:
    """Add what takes back one edit. `row.settings` is what the stream or streamer has at present."""
    stored = row.old_settings, row.new_settings, row.settings
    before, after, present = (None if each is None else _MESSAGES[row.noun].FromString(each) for each in stored)
    if before is not None and after is not None and before.name != after.name:
        if present is None or present.name not in (before.name, after.name):
            plan.conflicts.append((row, ["name"] if present else []))
        elif present.name == after.name:
            plan.renamed = checked_rename(sql, after.name, before.name), before.name
            present.name = before.name
            plan.edits.append((row.noun, before.name, row.settings, present.SerializeToString()))
        return
    for settings in filter(None, (before, after)):
        settings.name = row.present_name  # it may have been renamed since
    if present == before and (row.present_name or before is None):
        return
    if after is None and row.present_name and (present is None or _announced_itself(row.noun, present)):
        wanted, conflicts = before, []
    elif after is None or present is None:
        plan.conflicts.append((row, []))
        return
    elif before is None:
        wanted, conflicts = None, [] if present == after else list(differing(after, present))
    else:
        wanted, conflicts = reverted(before, after, present)
    if conflicts:
        plan.conflicts.append((row, conflicts))
    elif wanted != present:
        plan.edits.append((row.noun, row.present_name, row.settings, wanted and wanted.SerializeToString()))


def _announced_itself(noun: str, present: Any) -> bool:
    """Whether this is what a deleted streamer that still reports is listed as, which is no operator's edit."""
    if noun != "streamer":
        return False
    announced = STREAMERS.draft(Streamer(name=present.name, approved=False))
    return bool(present.SerializeToString() == announced.settings)


def _draft(noun: str, settings: bytes) -> Any:
    message = _MESSAGES[noun].FromString(settings)
    try:
        return _REPOSITORIES[noun].draft_update(message, message)
    except InvalidError as error:
        message = f"the {noun} {message.name!r} would not be valid, and nothing was changed: {error}"
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message) from None


def _conflict_text(sql: Connection, row: AnyRow, paths: list[str]) -> str:
    """Name the last write that stands in the way. It shows no value, since one may be a secret."""
    what = f"{row.noun} {row.present_name or row.name}"
    for later in _later_edits(sql, row):
        if later.old_settings is None or later.new_settings is None:
            return f"revision {later.revision} {'created' if later.new_settings else 'deleted'} the {what}"
        old, new = (_MESSAGES[row.noun].FromString(each) for each in (later.old_settings, later.new_settings))
        if changed := [path for path in paths if value_at(old, path) != value_at(new, path)]:
            return f"revision {later.revision} changed {', '.join(changed)} of the {what}"
    return f"the {what} was deleted, and another was given its name"


def _later_edits(sql: Connection, row: AnyRow) -> Iterator[AnyRow]:
    if row.present_name:
        same = EDIT.c.noun == row.noun, EDIT.c.present_name == row.present_name, EDIT.c.revision > row.revision
        yield from sql.execute(select(EDIT).where(*same).order_by(EDIT.c.revision.desc())).all()
