"""Lets the stores keep the changes that Headend makes in the database, which any worker can read."""

from functools import partial

from headend.operations.blobstores.store import ChangeKind
from headend.operations.storage.blob_changes import forget_own, note_own
from headend.sql.database import Database


class StoredOwnChanges:
    """Implements `OwnChanges`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def note(self, uri: str, kind: ChangeKind) -> int:
        return await self._database.write(partial(note_own, uri=uri, kind=kind.value))

    async def forget(self, number: int) -> None:
        await self._database.write(partial(forget_own, number=number))
