"""Get, list, create, update and delete, the same for streams and streamers."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic

import grpc
from sqlalchemy import Connection, Select, func, select

from headend.inventory.api import masks
from headend.inventory.storage.repository import Draft, E, Repository
from headend.inventory.storage.store import AnyRow, Write, by_name
from headend.inventory.storage.tables import CLUSTER
from headend.model.errors import InvalidError
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError, bad_request, checked, not_found
from headend.serving import paging
from headend.serving.filters import parse_filter
from headend.v1.inventory_pb2 import ListStreamersRequest, ListStreamsRequest


@dataclass(frozen=True, slots=True)
class Page(Generic[E]):
    entities: list[E]
    next_page_token: str
    total_size: int
    revision: int


def get(sql: Connection, shelf: Repository[E], name: str) -> E:
    return shelf.view(existing(sql, shelf, name, "name"))


def page(sql: Connection, shelf: Repository[E], request: ListStreamsRequest | ListStreamersRequest) -> Page[E]:
    size = paging.page_size(request.page_size, default=100, most=1_000)
    wanted = [shelf.listed, *map(shelf.matches, parse_filter(request.filter, shelf.filter_fields))]
    name, after = shelf.table.c.name, paging.key_after(request.page_token, request.filter)
    entities: list[E] = []
    weight, token = 0, ""
    with sql.execute(select(shelf.table).where(name > after, *wanted).order_by(name).limit(size + 1)) as rows:
        for row in rows:
            if len(entities) == size or weight > CHUNK_BYTES:
                token = paging.page_token(entities[-1].name, request.filter)
                break
            entities.append(shelf.view(row))
            weight += entities[-1].ByteSize()
    total = sql.execute(select(func.count()).select_from(shelf.table).where(*wanted)).scalar_one()
    return Page(entities, token, total, sql.execute(select(CLUSTER.c.revision)).scalar_one())


def create(write: Write, shelf: Repository[E], given: E) -> E:
    draft = _draft(shelf, given)
    if not shelf.put(write, [draft]).created:
        raise RefusalError(grpc.StatusCode.ALREADY_EXISTS, f"there is already a {shelf.noun} named {draft.name!r}")
    return get(write.sql, shelf, draft.name)


def update(write: Write, shelf: Repository[E], given: E, paths: Sequence[str]) -> E:
    entity = shelf.view(existing(write.sql, shelf, given.name, f"{shelf.noun}.name", given.etag))
    masks.update(entity, given, paths)
    shelf.put(write, [_draft(shelf, entity)])
    return get(write.sql, shelf, given.name)


def delete(write: Write, shelf: Repository[E], name: str, etag: str) -> None:
    existing(write.sql, shelf, name, "name", etag)
    shelf.delete(write, [name])


def _draft(shelf: Repository[E], given: E) -> Draft:
    try:
        return shelf.draft(given)
    except InvalidError as error:
        raise bad_request(error.within(shelf.noun).violations) from None


@functools.cache
def _listed_by_name(shelf: Repository[Any]) -> Select[Any]:
    return by_name(shelf.table).where(shelf.listed)


def existing(sql: Connection, shelf: Repository[E], name: str, field: str, etag: str = "") -> AnyRow:
    checked(field, name, shelf.valid_name)
    row = sql.execute(_listed_by_name(shelf), {"name": name}).first()
    if row is None:
        raise not_found(shelf.noun, name)
    if etag and etag != str(row.revision):
        raise RefusalError(
            grpc.StatusCode.ABORTED, f"{shelf.noun} {name!r} has changed since it was read: read it again"
        )
    return row
