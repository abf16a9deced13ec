"""A locator is a row, which makes its URLs work, and a folder of segments beside the media that it publishes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import asdict, dataclass
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from headend.operations.blobstores.blobs import Blob, Folder
from headend.operations.blobstores.store import Alive
from headend.operations.errors import Code, OperationError
from headend.operations.storage.tables import LOCATOR

T = TypeVar("T")

FOLDER = ".locators"
_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class Locator:
    name: str
    token: str
    folder: str
    key: bytes


def named(sql: Connection, name: str) -> Locator | None:
    return _one(sql, LOCATOR.c.name == name)


def with_token(sql: Connection, token: str) -> Locator | None:
    return _one(sql, LOCATOR.c.token == token)


def put(sql: Connection, locator: Locator) -> None:
    revoke(sql, locator.name)
    sql.execute(insert(LOCATOR).values(asdict(locator)))


def revoke(sql: Connection, name: str) -> None:
    sql.execute(delete(LOCATOR).where(LOCATOR.c.name == name))


async def empty(folder: Folder, alive: Alive) -> None:
    try:
        blobs = await folder.blobs()
    except OperationError as error:
        if error.code is Code.NOT_FOUND:
            return
        raise
    await each_of(blobs, Blob.delete, alive)


async def each_of(things: Iterable[T], work: Callable[[T], Awaitable[None]], alive: Alive) -> None:
    """A few at a time, since a film has thousands of segments and a store can be far away."""
    left = iter(things)

    async def take_turns() -> None:
        for thing in left:
            await work(thing)
            alive()

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_AT_ONCE):
                tasks.create_task(take_turns())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def _one(sql: Connection, condition: ColumnElement[bool]) -> Locator | None:
    row = sql.execute(select(LOCATOR).where(condition)).mappings().first()
    return Locator(**row) if row else None
