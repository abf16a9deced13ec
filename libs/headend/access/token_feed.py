"""Keeps a process's keyring up to date as tokens are created and revoked.

A process has one feed. With inventory it reads inventory's database, so a revocation takes effect there even while the
event log is down. Any other process reads the token records that inventory publishes.
"""

from abc import ABC, abstractmethod
from contextlib import aclosing

from headend.access.keyring import Keyring
from headend.eventlog.log import EventLog, LogError
from headend.events.commits import Assembler
from headend.events.topics import CHECKPOINT_KEY, CLUSTER_CHANGES, TOKEN_PREFIX
from headend.tasks.retries import repeat
from headend.tasks.supervision import supervise
from headend.v1.events_pb2 import TokenRecord

_RETRY_SECONDS = 1


class TokenFeed(ABC):
    """Feeds a keyring from one source of tokens.

    While the source cannot be read, the keyring goes on accepting the tokens that it knows, and answers UNAVAILABLE
    for any other. So a renderer that has lost the event log still serves its fleet.
    """

    def __init__(self, keyring: Keyring) -> None:
        self.keyring = keyring
        self._caught_up = False
        keyring.is_current = self.is_current

    def is_current(self) -> bool:
        """Tell whether the keyring knows every token that exists."""
        return self._caught_up

    async def run(self) -> None:
        """Follow the source until cancelled, and start again after any failure. Returns at once without tokens."""
        if self.keyring.required:
            await supervise("following tokens and their revocations", self._follow)

    @abstractmethod
    async def _follow(self) -> None:
        """Give the keyring all tokens, then each change, for ever. Clear `_caught_up` whenever that is interrupted."""


class LogTokenFeed(TokenFeed):
    """Reads tokens from inventory's topic."""

    def __init__(self, events: EventLog, keyring: Keyring) -> None:
        super().__init__(keyring)
        self._events = events

    def is_current(self) -> bool:
        return self._caught_up and self._events.reachable

    async def _follow(self) -> None:
        await repeat(self._read, on=LogError, pause=_RETRY_SECONDS)  # the service reports the outage

    async def _read(self) -> None:
        assembler = Assembler(CLUSTER_CHANGES)
        try:
            async with aclosing(self._events.read(CLUSTER_CHANGES)) as batches:
                async for records, caught_up in batches:
                    assembler.add([each for each in records if each.key.startswith((TOKEN_PREFIX, CHECKPOINT_KEY))])
                    if caught_up and (commit := assembler.take()):
                        self.keyring.learn(commit.decoded(TOKEN_PREFIX, TokenRecord), whole=not self._caught_up)
                        self._caught_up = True
        finally:
            self._caught_up = False
