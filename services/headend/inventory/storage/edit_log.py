"""The earlier values of settings: a row for each write that changed any, and one for each stream or streamer in it.

Whole writes are forgotten, oldest first. So a write that is still here can be undone whole, and all later ones are
here too.
"""

from collections.abc import Sequence
from operator import countOf, itemgetter

from sqlalchemy import Connection, func, select

from headend.inventory.storage.tables import EDIT, WRITE
from headend.sql.bulk import batches, insert_columns, insert_rows, many_rows

REMEMBER_EDITS_DAYS = 90
MAX_REMEMBERED_EDITS = 2_000_000  # so that an import of the most streams that one apply may hold can be undone

# The noun, the name, and the serialized settings before and after. None stands for "did not exist".
Edit = tuple[str, str, bytes | None, bytes | None]


def remember(sql: Connection, revision: int, now: float, edits: Sequence[Edit], undone_revision: int | None) -> None:
    with many_rows(sql, len(edits)):
        for batch in batches(edits):
            nouns, names, before, after = zip(*batch, strict=True)
            columns = {"noun": nouns, "name": names, "present_name": names, "new_settings": after}
            if any(before):
                columns["old_settings"] = before
            insert_columns(sql, EDIT, columns, {"revision": revision})
    row = {"revision": revision, "write_time": now, "undone_revision": undone_revision}
    insert_rows(sql, WRITE, [row | counted(edits)])


def counted(edits: Sequence[Edit]) -> dict[str, int]:
    created, deleted = (countOf(map(itemgetter(side), edits), None) for side in (2, 3))
    return {"created": created, "changed": len(edits) - created - deleted, "deleted": deleted}


def follow_rename(sql: Connection, name: str, new_name: str) -> None:
    """File a stream's edits under its new name. Those of a deleted stream of that name then belong to none."""
    for old, new in ((new_name, ""), (name, new_name)):
        sql.execute(EDIT.update().where(EDIT.c.noun == "stream", EDIT.c.present_name == old).values(present_name=new))


def forget_old_edits(sql: Connection, now: float) -> None:
    """Drop the writes that are past the limit of age, or of edits kept."""
    columns = WRITE.c
    kept = func.sum(columns.created + columns.changed + columns.deleted).over(order_by=columns.revision.desc())
    writes = select(columns.revision, columns.write_time, kept.label("kept")).subquery()
    due = (writes.c.write_time < now - REMEMBER_EDITS_DAYS * 86_400) | (writes.c.kept > MAX_REMEMBERED_EDITS)
    if (last := sql.scalar(select(func.max(writes.c.revision)).where(due))) is not None:
        for table in (EDIT, WRITE):
            sql.execute(table.delete().where(table.c.revision <= last))
