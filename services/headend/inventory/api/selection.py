"""Turns a List call's filter into conditions: in SQL where a column tells, and otherwise on each row that is left."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, false, or_, select

from headend.access.callers import TRUSTED, Caller
from headend.inventory.storage.repository import Repository
from headend.model.logins import source_hosts
from headend.model.search_text import folded
from headend.model.stream import Preemption
from headend.rpc.tokens import TokenRole
from headend.serving.filters import TEXT, Term, parse_filter
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer
from headend.wire.streams import PREEMPTION_FROM_PROTO

_SWITCH = ("true", "false")
# The fields that no column holds, by noun.
_SETTINGS: Mapping[str, Mapping[str, Collection[str] | None]] = {
    "stream": {
        "source_host": None,
        "disabled": _SWITCH,
        "standby": _SWITCH,
        "preemption": [each.value for each in Preemption],
    },
    "streamer": {"zone": None},
}
_ROWS_PER_SCAN = 2_000
# A filter on a setting that a viewer is not shown would tell its value.
_VIEWER_FIELDS = {"name": None, "disabled": _SWITCH, TEXT: None}


class Selection:
    """The rows that a filter selects. `conditions` are for SQL, and `scan` applies the terms that they leave out."""

    def __init__(self, repository: Repository[Any], text: str, caller: Caller = TRUSTED) -> None:
        self._columns = repository.table.c
        self.conditions: list[ColumnElement[bool]] = [repository.listed]
        self._scanned: list[Term] = []
        settings = _SETTINGS[repository.noun]
        self._viewer = caller if caller.role is TokenRole.VIEWER else None
        # Equal for equal selections, and None for that of every row.
        self.key: Hashable = (text, tuple(caller.streams)) if self._viewer else text.strip() or None
        if self._viewer:  # this only narrows the scan, since SQLite's LIKE ignores case
            likes = (Term("name", each, tuple(each.split("*"))).like() for each in caller.streams)
            self.conditions.append(or_(false(), *(self._columns.name.like(like, escape="\\") for like in likes)))
        for term in parse_filter(text, _VIEWER_FIELDS if self._viewer else {**repository.filter_fields, **settings}):
            if term.field in settings or (term.field == "labels" and term.is_pattern):
                self._scanned.append(term)
            elif not term.is_pattern:
                self.conditions.append(repository.matches(term))
            elif term.field == TEXT:
                self.conditions.append(self._columns.search.like(f"%{folded(term.like())}%", escape="\\"))
            else:
                self.conditions.append(self._columns[term.field].like(term.like(), escape="\\"))

    @property
    def needs_scan(self) -> bool:
        """Whether `conditions` alone select too much."""
        return bool(self._scanned or self._viewer)

    def scan(self, sql: Connection, after: str = "") -> Iterator[str]:
        """Yield the selected names that come after this one, in order. It reads only as far as it is asked to."""
        columns, viewer = self._columns, self._viewer
        statement = select(columns.name, columns.labels, columns.settings).where(*self.conditions)
        statement = statement.order_by(columns.name).limit(_ROWS_PER_SCAN)
        while rows := sql.execute(statement.where(columns.name > after)).all():
            for after, labels, settings in rows:
                if all(_holds(t, labels, settings) for t in self._scanned) and (not viewer or viewer.may_see(after)):
                    yield after


def _holds(term: Term, labels: str, settings: bytes) -> bool:
    if term.field == "labels":
        return any(map(term.matches, labels.split()))
    if term.field == "zone":
        return term.matches(Streamer.FromString(settings).zone)
    stream = Stream.FromString(settings)
    if term.field in ("disabled", "standby"):
        return bool(getattr(stream, term.field)) == (term.value == "true")
    if term.field == "preemption":
        return PREEMPTION_FROM_PROTO.get(stream.preemption, Preemption.NONE) == term.value
    return any(term.matches(host) for source in stream.sources for host in source_hosts(source))
