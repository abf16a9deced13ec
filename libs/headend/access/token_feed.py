"""Keeps a process's keyring up to date as tokens are created and revoked.

A process has one feed. With inventory it reads inventory's database, so a revocation takes effect there even while the
event log is down. Any other process reads the token records that inventory publishes.
"""

import logging
from abc import ABC, abstractmethod
from contextlib import aclosing

from headend.access.keyring import Keyring
from headend.eventlog.log import EventLog, LogError
from headend.events.commits import Assembler
from headend.events.topics import CHECKPOINT_KEY, CLUSTER_CHANGES, TOKEN_PREFIX
from headend.tasks.retries import repeat
from headend.tasks.supervision import race, supervise
from headend.v1.events_pb2 import TokenRecord

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_CHECK_SECONDS = 0.5


class TokenFeed(ABC):
    """Feeds a keyring from one source of tokens.

    While the source cannot be read, the keyring goes on accepting the tokens that it knows, and answers UNAVAILABLE
    for any other. So a renderer that has lost the event log still serves its fleet. People's tokens are accepted
    only for the keyring's revocation timeout, which counts from the feed's last `confirm`.
    """

    def __init__(self, keyring: Keyring) -> None:
        self.keyring = keyring
        self._caught_up = self._was_cut_off = False
        keyring.is_current = self.is_current

    def is_current(self) -> bool:
        """Tell whether the keyring knows every token that exists."""
        return self._caught_up

    async def run(self) -> None:
        """Follow the source until cancelled, and start again after any failure. Returns at once without tokens."""
        if self.keyring.required:
            following = supervise("following tokens and their revocations", self._follow)
            await race(following, repeat(self._check_contact, pause=_CHECK_SECONDS))

    async def _check_contact(self) -> None:
        if self.keyring.cut_off and not self._was_cut_off:
            log.warning("cut off from revocations for too long: people's tokens are refused until that ends")
        self._was_cut_off = self.keyring.cut_off
        self.keyring.end_calls_if_cut_off()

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

    async def _check_contact(self) -> None:
        if self.is_current():  # a quiet topic gives the reader nothing by which to tell
            self.keyring.confirm()
        await super()._check_contact()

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
