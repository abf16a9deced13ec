"""Keeps the keyring in step with the database, so that inventory needs no event log to honour a revocation."""

import asyncio

from sqlalchemy import func, select

from headend.access.keyring import Keyring
from headend.inventory.auth import tokens
from headend.inventory.storage.tables import TOKEN
from headend.sql.database import Database, DatabaseDownError

_POLL_SECONDS = 0.5  # for the writes of other replicas
# Every change to a token raises its revision, and a restore lowers the sum.
_STAMP = select(func.coalesce(func.sum(TOKEN.c.revision), 0))


class TokenFeed:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self.keyring = keyring
        self._database = database
        self._stamp: int | None = None
        self._current = False
        self._turn = asyncio.Lock()  # or an older reading could be learnt last
        keyring.is_current = lambda: self._current

    async def run(self) -> None:
        while self.keyring.required:
            await self.refresh()
            await asyncio.sleep(_POLL_SECONDS)

    async def refresh(self) -> None:
        if not self.keyring.required:
            return
        async with self._turn:
            try:
                stamp = await self._database.read(lambda sql: sql.scalar(_STAMP))
                if stamp != self._stamp:
                    records = await self._database.read(lambda sql: list(tokens.live_records(sql)))
                    self.keyring.learn(records, whole=True)
                self._stamp, self._current = stamp, True
            except DatabaseDownError:
                self._current = False
