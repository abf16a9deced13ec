"""Turns a List call's filter into conditions: in SQL where a column tells, and otherwise on each row that is left."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from headend.inventory.storage.repository import Repository
from headend.model.logins import source_hosts
from headend.model.search_text import folded
from headend.serving.filters import TEXT, Term, parse_filter
from headend.v1.stream_pb2 import Stream

_STREAM_SETTINGS: Mapping[str, Collection[str] | None] = {"source_host": None, "disabled": ("true", "false")}


class Selection:
    """The rows that a filter selects. `conditions` are for SQL, and `scan` applies the terms that they leave out."""

    def __init__(self, repository: Repository[Any], text: str) -> None:
        self._columns = repository.table.c
        self.conditions: list[ColumnElement[bool]] = [repository.listed]
        self._scanned: list[Term] = []
        fields = {**repository.filter_fields, **(_STREAM_SETTINGS if repository.noun == "stream" else {})}
        for term in parse_filter(text, fields):
            if term.field in _STREAM_SETTINGS or (term.field == "labels" and term.is_pattern):
                self._scanned.append(term)
            elif not term.is_pattern:
                self.conditions.append(repository.matches(term))
            elif term.field == TEXT:
                self.conditions.append(self._columns.search.like(f"%{folded(term.like())}%", escape="\\"))
            else:
                self.conditions.append(self._columns[term.field].like(term.like(), escape="\\"))

    def scan(self, sql: Connection) -> list[str] | None:
        """Return the selected names in order, or None if `conditions` select them alone."""
        if not self._scanned:
            return None
        columns = self._columns
        rows = sql.execute(
            select(columns.name, columns.labels, columns.settings).where(*self.conditions).order_by(columns.name)
        )
        return [name for name, labels, settings in rows if all(_holds(t, labels, settings) for t in self._scanned)]


def _holds(term: Term, labels: str, settings: bytes) -> bool:
    if term.field == "labels":
        return any(map(term.matches, labels.split()))
    stream = Stream.FromString(settings)
    if term.field == "disabled":
        return stream.disabled == (term.value == "true")
    return any(term.matches(host) for source in stream.sources for host in source_hosts(source))
