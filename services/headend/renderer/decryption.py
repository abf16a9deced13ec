"""Decrypts inventory's topic for the renderer, and holds it up at a record whose key is missing.

To skip such a record would take a stream for deleted, or leave it with old settings and tell nobody.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from headend.encryption.cipher import MARK, MissingKeyError
from headend.encryption.key_file import KeyFile
from headend.eventlog.log import Batch, EventLog, LogError, Record
from headend.events.encrypted import decrypted
from headend.events.topics import CHECKPOINT_KEY, CLUSTER_CHANGES
from headend.tasks.retries import ErrorLog

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_REPLAY_SECONDS = 30  # inventory may have published the records again under a key that is here


class Decryption:
    """Reads inventory's topic with its secrets decrypted. `problem` says which key it is waiting for."""

    def __init__(self, events: EventLog, key_file: KeyFile) -> None:
        self._events, self._key_file = events, key_file
        self._error_log = ErrorLog(log, "%s", level=logging.ERROR)
        self.problem = ""

    async def read(self) -> AsyncGenerator[Batch, None]:
        """Like `EventLog.read`. A record that a later one replaces needs no key, so old keys can be given up."""
        locked: dict[str, Record] = {}
        checkpoint: Record | None = None  # one that is held back, while no record has followed it
        async with aclosing(self._events.read(CLUSTER_CHANGES)) as batches:
            async for records, caught_up in batches:
                if not (locked or self.problem or _any_encrypted(records)):
                    yield Batch(records, caught_up)
                    continue
                cipher, opened = self._key_file.cipher, []
                for record in records:
                    checkpoint = record if locked and record.key == CHECKPOINT_KEY else None
                    if checkpoint:
                        continue
                    try:
                        opened.append(decrypted(record, cipher))
                    except MissingKeyError:
                        locked[record.key] = record
                    else:
                        if locked:
                            locked.pop(record.key, None)
                if caught_up and locked:
                    opened += await self._unlocked(locked)
                    locked.clear()
                    opened += [checkpoint] if checkpoint else []
                    checkpoint = None
                if caught_up:
                    self.problem = ""
                    self._error_log.clear()
                yield Batch(opened, caught_up)

    async def _unlocked(self, locked: dict[str, Record]) -> list[Record]:
        """Waits for the key file to gain the keys of these records. Raises LogError after a while."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLAY_SECONDS):
                while True:
                    try:
                        return [decrypted(record, self._key_file.cipher) for record in locked.values()]
                    except MissingKeyError as error:
                        self.problem = f"the renderer cannot read the settings, and streamers keep theirs: {error}"
                        self._error_log(self.problem)
                    await asyncio.sleep(_POLL_SECONDS)
        raise LogError(self.problem)


def _any_encrypted(records: Sequence[Record]) -> bool:
    """Searches all the values at once. A mark that two of them make up between them costs only the slower way."""
    return MARK in b"".join([value for _, value, _ in records if value])
