"""Stores what is needed to report each change of a blob once.

That is the changes that Headend makes itself, whose notifications are not reported, and the files of watched
containers as they were last reported.
"""

import time
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from headend.operations.storage.tables import OWN_CHANGE, WATCHED_FILE
from headend.sql.bulk import insert_new

OWN_CHANGE_SECONDS = 86_400  # as long as Event Grid and EventBridge try to deliver
_GONE_SECONDS = 32 * 86_400  # longer than an operation is kept, since its id holds the file's count

_OWN, _FILE = OWN_CHANGE.c, WATCHED_FILE.c


class Reported(NamedTuple):
    """A file as it was last reported. The version is empty if it is gone."""

    version: str = ""
    reports: int = 0


def note_own(sql: Connection, uri: str, kind: str) -> int:
    row = {"uri": uri, "kind": kind, "claimed_by": "", "create_time": time.time()}
    return int(sql.execute(insert(OWN_CHANGE).values(row).returning(_OWN.number)).scalar_one())


def forget_own(sql: Connection, number: int) -> None:
    sql.execute(delete(OWN_CHANGE).where(_OWN.number == number))


def forget_unclaimed(sql: Connection, uri: str, kind: str) -> None:
    sql.execute(delete(OWN_CHANGE).where(_OWN.uri == uri, _OWN.kind == kind, _OWN.claimed_by == ""))


def claim_own(sql: Connection, uri: str, kind: str, operation: str) -> bool:
    """Returns whether there is an own change that accounts for this operation's notification, and for no other."""
    its = select(_OWN.number).where(_OWN.uri == uri, _OWN.kind == kind).order_by(_OWN.number).limit(1)
    if sql.scalar(its.where(_OWN.claimed_by == operation)) is not None:
        return True
    if (number := sql.scalar(its.where(_OWN.claimed_by == "").with_for_update(skip_locked=True))) is None:
        return False
    sql.execute(update(OWN_CHANGE).where(_OWN.number == number).values(claimed_by=operation))
    return True


def reported_files(sql: Connection, container: str) -> dict[str, Reported]:
    rows = sql.execute(select(_FILE.path, _FILE.version, _FILE.reports).where(_FILE.container == container))
    return {row.path: Reported(row.version, row.reports) for row in rows}


def note_reported(sql: Connection, container: str, files: Mapping[str, Reported]) -> None:
    """Stores the files' new states, except where another worker has stored the same or a later one."""
    for path, state in files.items():
        columns = {**state._asdict(), "change_time": time.time()}
        sql.execute(insert_new(sql, WATCHED_FILE), {"container": container, "path": path, **columns})
        older = (_FILE.container == container, _FILE.path == path, _FILE.reports < state.reports)
        sql.execute(update(WATCHED_FILE).where(*older).values(columns))


def delete_expired_changes(sql: Connection) -> None:
    sql.execute(delete(OWN_CHANGE).where(_OWN.create_time < time.time() - OWN_CHANGE_SECONDS))
    sql.execute(delete(WATCHED_FILE).where(_FILE.version == "", _FILE.change_time < time.time() - _GONE_SECONDS))
