"""Reads MediaMTX's log, the only place in which it says why a source or a recording failed.

`parse_line` is the only code that knows the wording of that log. Everything else decides on its typed result.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from headend.agent.reconcile.errors import ErrorKind, MediaError
from headend.agent.reconcile.paths import MediaPath
from headend.agent.reconcile.sources import redact_secrets

_LINE = re.compile(r"\S+ \S+ (?P<level>[A-Z]{3}) (?:\[path (?P<path>\S+)\] )?(?:\[(?P<part>[^\]]+)\] )?(?P<text>.*)")
_LOCAL_PORT = re.compile(r"(?<=tcp )\S+->")  # differs at each attempt, and would make every report a change
_RECORDING_ERROR_SECONDS = 15.0  # a recorder that is still failing logs its error again within this time


class Event(Enum):
    """What a line of the log announces."""

    ERROR = auto()
    WARNING = auto()
    SOURCE_STARTED = auto()
    PATH_READY = auto()
    CONFIG_LOADED = auto()
    CONFIG_RELOADING = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class LogEntry:
    """One classified line. The text of its error may hold secrets, so redact it before it is shown."""

    event: Event
    path: str | None = None
    error: MediaError | None = None  # set for Event.ERROR


def parse_line(line: str, now: float) -> LogEntry:
    """Classify one line of MediaMTX's output."""

    def failure(kind: ErrorKind, text: str, path: str | None = None) -> LogEntry:
        return LogEntry(Event.ERROR, path, MediaError(kind, text, now))

    parts = _LINE.fullmatch(line)
    if parts is None:  # written past the logger, which starts only once the config is loaded
        if line.startswith("ERR"):
            return failure(ErrorKind.CONFIG, line)
        return failure(ErrorKind.CRASH, line) if line.startswith("panic") else LogEntry(Event.OTHER)
    level, path, part, text = parts.group("level", "path", "part", "text")
    if level == "WAR":
        return LogEntry(Event.WARNING, path)
    if path is not None:
        if level == "ERR":
            kind = ErrorKind.RECORDING if part == "recorder" else ErrorKind.SOURCE
            return failure(kind, _LOCAL_PORT.sub("", text), path)
        if part and part.endswith(" source") and text.startswith("started"):
            return LogEntry(Event.SOURCE_STARTED, path)
        if text.startswith(("stream is available", "ready")):
            return LogEntry(Event.PATH_READY, path)
    elif part is None:
        if text.startswith("reloading configuration"):
            return LogEntry(Event.CONFIG_RELOADING)
        if text.startswith("configuration loaded"):
            return LogEntry(Event.CONFIG_LOADED)
        if level == "ERR":
            return failure(ErrorKind.SERVER, text)
    return LogEntry(Event.OTHER, path)


class LogParser:
    """Follows the log of one MediaMTX process, and keeps each path's latest errors with their secrets redacted."""

    def __init__(self) -> None:
        self.reload_time = 0.0
        self.exit_reason = ""  # why MediaMTX exited, if it logged that
        self._paths: Mapping[str, MediaPath] = {}
        self._replaced: set[str] = set()  # paths whose old source may still log errors
        self._source_errors: dict[str, MediaError] = {}
        self._recording_errors: dict[str, MediaError] = {}

    def expect(self, paths: Mapping[str, MediaPath]) -> None:
        """Forget the errors of paths that change. Call it before MediaMTX is given `paths`."""
        for name, old in self._paths.items():
            new = paths.get(name)
            if new is None or (new.source, new.attempt) != (old.source, old.attempt):
                self._replaced.add(name)
                self._source_errors.pop(name, None)
                self._recording_errors.pop(name, None)
        self._replaced &= paths.keys()
        self._paths = paths

    def source_error(self, path: str) -> MediaError | None:
        """Return why a path's source last failed, unless it has started again or given video since."""
        return self._source_errors.get(path)

    def recording_errors(self, now: float) -> dict[str, MediaError]:
        """Return the errors of the recorders that are still failing, by path."""
        errors = self._recording_errors.items()
        return {path: error for path, error in errors if now - error.time < _RECORDING_ERROR_SECONDS}

    def read(self, line: str, now: float) -> bool:
        """Take in one line, and return whether a path may have changed its state."""
        entry = parse_line(line, now)
        if entry.path is not None and entry.path in self._paths:
            self._update_path(entry.path, entry)
            return entry.event is not Event.WARNING
        if entry.event is Event.CONFIG_RELOADING:
            self.reload_time = now
            return True
        if entry.error is not None and entry.path is None:
            self.exit_reason = redact_secrets(entry.error.text)
        return False

    def _update_path(self, name: str, entry: LogEntry) -> None:
        if entry.error is not None:
            error = replace(entry.error, text=redact_secrets(entry.error.text, [self._paths[name].source]))
            if error.kind is ErrorKind.RECORDING:
                self._recording_errors[name] = replace(error, text=f"cannot record: {error.text}")
            elif name not in self._replaced:
                self._source_errors[name] = error
        elif entry.event is Event.SOURCE_STARTED:
            self._replaced.discard(name)
            self._source_errors.pop(name, None)
        elif entry.event is Event.PATH_READY:
            self._source_errors.pop(name, None)
