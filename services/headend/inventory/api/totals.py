"""Remembers how many streams each recent filter selects, since counting them costs far more than reading a page."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from headend.inventory.storage.tables import CLUSTER, EDIT, WRITE

_MOST_FILTERS = 256

_NEWEST_WRITE = select(WRITE.c.revision, WRITE.c.write_time).order_by(WRITE.c.revision.desc()).limit(1)
_EDIT_REVISION = select(CLUSTER.c.edit_revision)
_WRITE_TIME = select(WRITE.c.write_time).where(WRITE.c.revision == bindparam("revision"))
_EDITS_SINCE = select(func.count(), func.count(EDIT.c.new_settings) - func.count(EDIT.c.old_settings)).where(
    EDIT.c.revision > bindparam("revision"), EDIT.c.noun == "stream"
)


class Version(NamedTuple):
    """Names the last write that changed settings. After a restore, only its time tells it from an earlier one."""

    revision: int
    write_time: float | None  # None once the log of edits has forgotten it


def version_of(sql: Connection) -> Version:
    newest = sql.execute(_NEWEST_WRITE).first()
    return Version(*newest) if newest else Version(sql.execute(_EDIT_REVISION).scalar_one(), None)


class Totals:
    """Holds exact totals. The log of edits tells whether one still holds, whichever replica has written since."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: OrderedDict[Hashable, tuple[Version, int]] = OrderedDict()

    def get(self, sql: Connection, key: Hashable, version: Version) -> int | None:
        """Return the total at `version`, or None if it must be counted. The key None stands for all streams."""
        with self._lock:
            then, total = self._known.get(key, (None, 0))
        if then == version:
            return total
        if then is None or then.write_time is None:
            return None
        # While the log has that write, it has all later ones.
        if sql.scalar(_WRITE_TIME, {"revision": then.revision}) != then.write_time:
            return None
        edits, gained = sql.execute(_EDITS_SINCE, {"revision": then.revision}).one()
        return None if edits and key is not None else total + int(gained)

    def put(self, key: Hashable, version: Version, total: int) -> None:
        with self._lock:
            self._known[key] = version, total
            self._known.move_to_end(key)
            if len(self._known) > _MOST_FILTERS:
                self._known.popitem(last=False)
