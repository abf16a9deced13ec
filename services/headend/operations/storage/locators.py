"""Stores locators. A locator's URLs work for as long as it is stored here."""

from dataclasses import asdict

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from headend.operations.storage.records import Locator
from headend.operations.storage.tables import LOCATOR
from headend.sql.encrypted import matching


def named(sql: Connection, name: str) -> Locator | None:
    return _one(sql, LOCATOR.c.name == name)


def with_token(sql: Connection, token: str) -> Locator | None:
    return _one(sql, matching(sql, LOCATOR.c.token, token))


def page(sql: Connection, under: str, after: str, most: int) -> list[Locator]:
    """Returns the locators whose folders begin with `under`, in order of name, from the one that follows `after`."""
    wanted = (func.substr(LOCATOR.c.folder, 1, len(under)) == under, LOCATOR.c.name > after)
    rows = sql.execute(select(LOCATOR).where(*wanted).order_by(LOCATOR.c.name).limit(most)).mappings()
    return [Locator(**row) for row in rows]


def put(sql: Connection, locator: Locator) -> None:
    revoke(sql, locator.name)
    sql.execute(insert(LOCATOR).values(asdict(locator)))


def revoke(sql: Connection, name: str) -> None:
    sql.execute(delete(LOCATOR).where(LOCATOR.c.name == name))


def _one(sql: Connection, condition: ColumnElement[bool]) -> Locator | None:
    row = sql.execute(select(LOCATOR).where(condition)).mappings().first()
    return Locator(**row) if row else None
