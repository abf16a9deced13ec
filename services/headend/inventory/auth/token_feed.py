"""Keeps the keyring in step with the database, so that inventory needs no event log to honour a revocation."""

import asyncio

from sqlalchemy import func, select

from headend.access.keyring import Keyring
from headend.access.token_feed import TokenFeed
from headend.inventory.auth import tokens
from headend.inventory.storage.tables import TOKEN
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import repeat

_POLL_SECONDS = 0.5  # for the writes of other replicas
# Every change to a token raises its revision, and a restore lowers the sum.
_REVISION_SUM = select(func.coalesce(func.sum(TOKEN.c.revision), 0))


class DatabaseTokenFeed(TokenFeed):
    """Polls the table of tokens, and reads it whole when anything in it has changed."""

    def __init__(self, database: Database, keyring: Keyring) -> None:
        super().__init__(keyring)
        self._database = database
        self._revision_sum: int | None = None
        self._lock = asyncio.Lock()  # or an older reading could be learnt last

    async def _follow(self) -> None:
        try:
            await repeat(self.refresh, pause=_POLL_SECONDS)
        finally:
            self._caught_up = False

    async def refresh(self) -> None:
        """Poll now. A write that changes a token calls this, so that the change holds before the write is answered."""
        if not self.keyring.required:
            return
        async with self._lock:
            try:
                revision_sum = await self._database.read(lambda sql: sql.scalar(_REVISION_SUM))
                if revision_sum != self._revision_sum:
                    records = await self._database.read(lambda sql: list(tokens.live_records(sql)))
                    self.keyring.learn(records, whole=True)
                self._revision_sum, self._caught_up = revision_sum, True
                self.keyring.confirm()
            except DatabaseDownError:
                self._caught_up = False
