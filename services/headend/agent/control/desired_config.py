"""What the agent is to run, derived from the renderer's config."""

import logging
from collections.abc import Callable
from pathlib import Path

from headend.agent.control.wire import desired_stream_from_proto
from headend.agent.reconcile.desired import DesiredStream
from headend.client import Config, Update

log = logging.getLogger(__name__)


class DesiredConfig:
    """Holds the latest config and the streams to run, and passes each change to its subscribers.

    `folder_for` gives a stream's archive folder or raises LookupError, and is None on a machine without one.
    """

    def __init__(self, folder_for: Callable[[str], Path] | None, changed: Callable[[], None]) -> None:
        self.config: Config | None = None
        self.streams: dict[str, DesiredStream] = {}  # changed in place, so others may keep a reference
        self.tested: dict[str, DesiredStream] = {}  # sources that run for a test, and are in no config or report
        self.suspended = False  # nothing runs, whatever the config says
        self._folder_for, self._changed = folder_for, changed
        self._subscribers: list[Callable[[Update], None]] = []

    def subscribe(self, subscriber: Callable[[Update], None]) -> None:
        """Have `subscriber` called with each change of what is to run, before `streams` shows it."""
        self._subscribers.append(subscriber)

    def update(self, update: Update) -> None:
        """Take a new config. While suspended, it is only remembered."""
        self.config = update.config
        if not self.suspended:
            self._apply(update)

    def load(self, config: Config) -> None:
        """Take a whole config while no stream is desired."""
        self.update(Update(config, frozenset(config.streams), frozenset()))

    def suspend(self) -> None:
        """Stop every stream. Subscribers get an empty config, so no archive is served or deleted either."""
        self.suspended = True
        self._apply(Update(Config(), frozenset(), frozenset(self.streams)))

    def resume(self, config: Config) -> None:
        """End a suspension, and run all of `config`."""
        self.suspended = False
        self._apply(Update(config, frozenset(config.streams), frozenset()))

    def choose_folders_again(self) -> None:
        """Ask anew where each stream is to record, because the disks that can be written have changed."""
        if self.config is not None:
            for name in self.streams:
                self.streams[name] = desired_stream_from_proto(self.config.streams[name], self._folder_for)

    def _apply(self, update: Update) -> None:
        for subscriber in self._subscribers:
            subscriber(update)
        for name in update.removed:
            self.streams.pop(name, None)
        for name in update.changed:
            try:
                self.streams[name] = desired_stream_from_proto(update.config.streams[name], self._folder_for)
            except ValueError as error:
                log.error("cannot run %r: %s", name, error)
                self.streams.pop(name, None)
        self._changed()
