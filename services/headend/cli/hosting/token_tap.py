"""Gives a process without inventory its tokens, from the records that its service reads anyway."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, cast

from headend.access.keyring import Keyring
from headend.eventlog.log import Batch, EventLog, LogError
from headend.events.commits import Assembler
from headend.events.topics import CHECKPOINT_KEY, CLUSTER_CHANGES, TOKEN_PREFIX
from headend.v1.events_pb2 import TokenRecord

_WANTED = (TOKEN_PREFIX, CHECKPOINT_KEY)


def tapped(events: EventLog, keyring: Keyring) -> EventLog:
    return cast(EventLog, _Tap(events, keyring))


async def follow_tokens(tap: EventLog) -> None:
    """For a service that does not read inventory's topic itself."""
    while True:
        with suppress(LogError):
            async with aclosing(tap.read(CLUSTER_CHANGES)) as batches:
                async for _ in batches:
                    pass
        await asyncio.sleep(1)


class _Tap:
    def __init__(self, events: EventLog, keyring: Keyring) -> None:
        self._events = events
        self._keyring = keyring
        self._followers: set[Assembler] = set()
        keyring.is_current = lambda: bool(self._followers) and events.reachable

    def __getattr__(self, name: str) -> Any:
        return getattr(self._events, name)

    def read(self, topic: str) -> AsyncGenerator[Batch, None]:
        return self._read_changes() if topic == CLUSTER_CHANGES else self._events.read(topic)

    async def _read_changes(self) -> AsyncGenerator[Batch, None]:
        """The tokens outlast a reader: a renderer that has lost the log goes on serving those that it knows."""
        assembler = Assembler(CLUSTER_CHANGES)
        try:
            async with aclosing(self._events.read(CLUSTER_CHANGES)) as batches:
                async for batch in batches:
                    assembler.add([record for record in batch.records if record.key.startswith(_WANTED)])
                    if batch.caught_up and (commit := assembler.take()):
                        whole = assembler not in self._followers
                        self._keyring.learn(commit.decoded(TOKEN_PREFIX, TokenRecord), whole=whole)
                        self._followers.add(assembler)
                    yield batch
        finally:
            self._followers.discard(assembler)
