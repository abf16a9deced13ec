"""Get, list, create, update and delete, the same for streams and streamers."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic

import grpc
from sqlalchemy import Connection, Select, func, select

from headend.access.callers import TRUSTED, Caller
from headend.inventory.api import masks
from headend.inventory.api.selection import Selection
from headend.inventory.api.totals import Totals, version_of
from headend.inventory.storage.repository import Draft, E, Repository
from headend.inventory.storage.store import AnyRow, Write, by_name
from headend.inventory.storage.tables import CLUSTER
from headend.model.errors import InvalidError
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError, bad_request, checked, not_found
from headend.serving import paging
from headend.v1.inventory_pb2 import ListStreamersRequest, ListStreamsRequest
from headend.wire.kept import unstated


@dataclass(frozen=True, slots=True)
class Page(Generic[E]):
    """One page of a list, with the revision at which it was read."""

    entities: list[E]
    next_page_token: str
    total_size: int
    revision: int


def get(sql: Connection, repository: Repository[E], name: str) -> E:
    return repository.view(existing(sql, repository, name, "name"))


def page(
    sql: Connection,
    repository: Repository[E],
    request: ListStreamsRequest | ListStreamersRequest,
    caller: Caller = TRUSTED,
    totals: Totals | None = None,
) -> Page[E]:
    """Read one page. It ends early once it is large, so that it fits in one message. `totals` are for streams."""
    size = paging.page_size(request.page_size, default=100, most=1_000)
    selection = Selection(repository, request.filter, caller)
    name, after = repository.table.c.name, paging.key_after(request.page_token, request.filter)
    version = version_of(sql) if totals else None
    total = totals.get(sql, selection.key, version) if totals and version else None
    wanted = selection.conditions
    if not selection.needs_scan:
        if total is None:
            total = sql.execute(select(func.count()).select_from(repository.table).where(*wanted)).scalar_one()
    elif total is None:
        scanned = list(selection.scan(sql))
        total, wanted = len(scanned), [name.in_([each for each in scanned if each > after][: size + 1])]
    else:
        wanted = [name.in_(list(islice(selection.scan(sql, after), size + 1)))]
    if totals and version:
        totals.put(selection.key, version, total)
    entities: list[E] = []
    weight, token = 0, ""
    with sql.execute(select(repository.table).where(name > after, *wanted).order_by(name).limit(size + 1)) as rows:
        for row in rows:
            if len(entities) == size or weight > CHUNK_BYTES:
                token = paging.page_token(entities[-1].name, request.filter)
                break
            entities.append(repository.view(row))
            weight += entities[-1].ByteSize()
    return Page(entities, token, total, sql.execute(select(CLUSTER.c.revision)).scalar_one())


def create(write: Write, repository: Repository[E], given: E) -> E:
    draft = checked_draft(repository, given)
    if not repository.put(write, [draft]).created:
        raise RefusalError(grpc.StatusCode.ALREADY_EXISTS, f"there is already a {repository.noun} named {draft.name!r}")
    return get(write.sql, repository, draft.name)


def update(write: Write, repository: Repository[E], given: E, paths: Sequence[str]) -> E:
    row = existing(write.sql, repository, given.name, f"{repository.noun}.name", given.etag)
    entity = repository.view(row)
    masks.update(entity, given, paths, unstated(given))
    repository.put(write, [checked_draft(repository, entity, repository.view(row))])
    return get(write.sql, repository, given.name)


def delete(write: Write, repository: Repository[E], name: str, etag: str) -> None:
    existing(write.sql, repository, name, "name", etag)
    repository.delete(write, [name])


def checked_draft(repository: Repository[E], given: E, stored: E | None = None) -> Draft:
    try:
        return repository.draft(given) if stored is None else repository.draft_update(given, stored)
    except InvalidError as error:
        raise bad_request(error.within(repository.noun).violations) from None


@functools.cache
def _listed_by_name(repository: Repository[Any]) -> Select[Any]:
    return by_name(repository.table).where(repository.listed)


def existing(sql: Connection, repository: Repository[E], name: str, field: str, etag: str = "") -> AnyRow:
    """Return the named row, or refuse the call if there is none or `etag` is stale. `field` is named in errors."""
    checked(field, name, repository.valid_name)
    row = sql.execute(_listed_by_name(repository), {"name": name}).first()
    if row is None:
        raise not_found(repository.noun, name)
    if etag and etag != str(row.revision):
        raise RefusalError(
            grpc.StatusCode.ABORTED, f"{repository.noun} {name!r} has changed since it was read: read it again"
        )
    return row
