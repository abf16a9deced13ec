"""Reads MediaMTX's log, the only place in which it says why a source or a recording failed.

Only `parse_line` and `error_causes` know the wording of that log. Everything else decides on their typed results.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from headend.agent.mediamtx.error_causes import explained
from headend.agent.reconcile.errors import Cause, ErrorKind, MediaError
from headend.agent.reconcile.paths import MediaPath
from headend.agent.reconcile.sources import redact_secrets

_LINE = re.compile(r"\S+ \S+ (?P<level>[A-Z]{3}) (?:\[path (?P<path>\S+)\] )?(?:\[(?P<part>[^\]]+)\] )?(?P<text>.*)")
_CLIENT = re.compile(r"\[(?P<kind>conn|session|muxer) (?P<name>\S+)\] (?P<text>.*)")
_ATTACHED = re.compile(r"is (?P<verb>reading from|publishing to) path '(?P<path>[^']+)'")
_NUMBER = re.compile(r"\d+")
_LOCAL_PORT = re.compile(r"(?<=tcp )\S+->")  # differs at each attempt, and would make every report a change
_RECORDING_ERROR_SECONDS = 15.0  # a recorder that is still failing logs its error again within this time
_WARNING_SECONDS = 60.0  # a warning shows for this long after it was last logged
_NOTICEABLY_LATE_SECONDS = 1.0  # a healthy recording drops the sound from just before its first keyframe
_DISCARDING_SECONDS = 10.0  # a track that merely lags loses less than this at the start of a segment
_DISCARDING_PAUSE_SECONDS = 3.0
_MOST_WARNINGS = 16  # of one path or client


class Event(Enum):
    """What a line of the log announces."""

    ERROR = auto()
    WARNING = auto()
    SOURCE_STARTED = auto()
    PATH_READY = auto()
    READER_ATTACHED = auto()
    PUBLISHER_ATTACHED = auto()
    CLIENT_CLOSED = auto()
    CONFIG_LOADED = auto()
    CONFIG_RELOADING = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class LogEntry:
    """One classified line. The text of its error may hold secrets, so redact it before it is shown."""

    event: Event
    path: str | None = None
    error: MediaError | None = None  # set for Event.ERROR and Event.WARNING
    client: str = ""  # the connection or session that the line is about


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
    if path is None and (client := _CLIENT.fullmatch(text)):
        return _client_entry(level, f"{part} {client['name']}", client, now)
    if level == "WAR":
        kind = ErrorKind.RECORDING if part == "recorder" else ErrorKind.SOURCE
        return LogEntry(Event.WARNING, path, MediaError(kind, text, now))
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


def _client_entry(level: str, name: str, client: re.Match[str], now: float) -> LogEntry:
    """Classify a line about a connection, a session or an HLS muxer. Only the muxer's name is that of its path."""
    text = client["text"]
    if client["kind"] == "muxer":
        if "muxer error: " in text or (level == "WAR" and "too slow" in text) or level == "ERR":
            error = MediaError(ErrorKind.HLS, text.rpartition("muxer error: ")[2], now)
            return LogEntry(Event.WARNING, client["name"], error)
    elif level == "WAR":
        return LogEntry(Event.WARNING, error=MediaError(ErrorKind.READER, text, now), client=name)
    elif attached := _ATTACHED.match(text):
        event = Event.READER_ATTACHED if attached["verb"] == "reading from" else Event.PUBLISHER_ATTACHED
        return LogEntry(event, attached["path"], client=name)
    elif text.startswith(("closed", "destroyed")):
        return LogEntry(Event.CLIENT_CLOSED, client=name)
    return LogEntry(Event.OTHER)


@dataclass(slots=True)
class _Client:
    """A reader or a publisher. The log names its path only once, and may warn of a publisher's tracks before that."""

    path: str = ""
    publishes: bool = False
    early_warnings: list[MediaError] = field(default_factory=list)


class LogParser:
    """Follows the log of one MediaMTX process, and keeps each path's latest errors and warnings.

    They are kept in an operator's words, and with their secrets redacted.
    """

    def __init__(self) -> None:
        self.reload_time = 0.0
        self.exit_reason = ""  # why MediaMTX exited, if it logged that
        self._paths: Mapping[str, MediaPath] = {}
        self._replaced: set[str] = set()  # paths whose old source may still log errors
        self._source_errors: dict[str, MediaError] = {}
        self._recording_errors: dict[str, MediaError] = {}
        self._warnings: dict[str, dict[tuple[ErrorKind, str], MediaError]] = {}
        self._leaps: dict[str, float] = {}
        self._late: dict[str, tuple[float, float]] = {}  # when the latest run of late samples began, and its last one
        self._clients: dict[str, _Client] = {}

    def expect(self, paths: Mapping[str, MediaPath]) -> None:
        """Forget the errors of paths that change. Call it before MediaMTX is given `paths`."""
        for name, old in self._paths.items():
            new = paths.get(name)
            if new is None or (new.source, new.attempt) != (old.source, old.attempt):
                self._replaced.add(name)
                for kept in (self._source_errors, self._recording_errors, self._warnings, self._leaps, self._late):
                    kept.pop(name, None)
            elif (new.recording is None) != (old.recording is None):  # as when a standby stands in for a second time
                self._recording_errors.pop(name, None)
        self._replaced &= paths.keys()
        self._paths = paths

    def source_error(self, path: str) -> MediaError | None:
        """Return why a path's source last failed, unless it has started again or given video since."""
        return self._source_errors.get(path)

    def recording_errors(self, now: float) -> dict[str, MediaError]:
        """Return the errors of the recorders that may still be failing, by path."""
        errors = self._recording_errors.items()
        return {path: error for path, error in errors if now - error.time < _RECORDING_ERROR_SECONDS}

    def warnings(self, path: str, now: float) -> tuple[MediaError, ...]:
        """Return a path's recent warnings. A skipped track is logged once, and holds for as long as its source does."""
        kept = self._warnings.get(path, {}).values()
        return tuple(each for each in kept if each.cause is Cause.SKIPPED_TRACK or now - each.time < _WARNING_SECONDS)

    def leaps(self, path: str) -> tuple[float, ...]:
        """Return when the recorder or the HLS muxer last met a leap of time stamps, if one has since the path began."""
        return (self._leaps[path],) if path in self._leaps else ()

    def read(self, line: str, now: float) -> bool:
        """Take in one line, and return whether a path may have changed its state."""
        entry = parse_line(line, now)
        if entry.client:
            self._update_client(entry)
            return False
        if entry.path is not None and entry.path in self._paths:
            before = self._source_errors.get(entry.path)
            self._update_path(entry.path, entry)
            after = self._source_errors.get(entry.path)
            # A camera that is down fails every 5 s, and a few of them must not keep a large machine planning.
            again = before is not None and after is not None and after is not before and after.text == before.text
            return entry.event is not Event.WARNING and not again
        if entry.event is Event.CONFIG_RELOADING:
            self.reload_time = now
            return True
        if entry.event is Event.ERROR and entry.error is not None and entry.path is None:
            self.exit_reason = redact_secrets(entry.error.text)
        return False

    def _update_client(self, entry: LogEntry) -> None:
        if entry.event is Event.CLIENT_CLOSED:
            if (closed := self._clients.pop(entry.client, None)) and closed.publishes:
                self._warnings.pop(closed.path, None)
            return
        client = self._clients.setdefault(entry.client, _Client())
        if entry.path is not None:
            client.path, client.publishes = entry.path, entry.event is Event.PUBLISHER_ATTACHED
        elif entry.error is not None and len(client.early_warnings) < _MOST_WARNINGS:
            client.early_warnings.append(entry.error)
        while client.path in self._paths and client.early_warnings:
            warning = client.early_warnings.pop(0)
            warning = self._explained(
                client.path, replace(warning, kind=ErrorKind.SOURCE) if client.publishes else warning
            )
            if client.publishes or warning.cause is Cause.SLOW_READER:  # what else a viewer does is no loss of ours
                self._warn(client.path, warning)

    def _update_path(self, name: str, entry: LogEntry) -> None:
        if entry.error is not None:
            error = self._explained(name, entry.error)
            if error.cause is Cause.TIME_STAMPS:
                self._leaps[name] = error.time
            if error.cause is Cause.LATE_SAMPLES:
                if (seconds := self._late_seconds(name, error.time)) < _NOTICEABLY_LATE_SECONDS:
                    return
                if seconds >= _DISCARDING_SECONDS:
                    error = replace(error, cause=Cause.TRACK_DISCARDED)
            if entry.event is Event.WARNING:
                self._warn(name, error)
            elif error.kind is ErrorKind.RECORDING:
                before = self._recording_errors.get(name)
                repeated = before is not None and error.time - before.time < _RECORDING_ERROR_SECONDS
                self._recording_errors[name] = replace(error, text=f"cannot record: {error.text}", repeated=repeated)
            elif name not in self._replaced:
                self._source_errors[name] = error
                self._warnings.pop(name, None)
        elif entry.event is Event.SOURCE_STARTED:
            self._replaced.discard(name)
            self._source_errors.pop(name, None)
        elif entry.event is Event.PATH_READY:
            self._source_errors.pop(name, None)
            self._leaps.pop(name, None)

    def _late_seconds(self, name: str, now: float) -> float:
        """Note a late sample, and return for how long they have come without a pause."""
        first, last = self._late.get(name, (now, now))
        first = first if now - last < _DISCARDING_PAUSE_SECONDS else now
        self._late[name] = (first, now)
        return now - first

    def _explained(self, name: str, error: MediaError) -> MediaError:
        source = self._paths[name].source
        cause, text = explained(redact_secrets(error.text, [source]), source)
        return replace(error, text=text, cause=cause)

    def _warn(self, name: str, warning: MediaError) -> None:
        if warning.cause is Cause.OTHER:  # a count that changes would make every report a change
            warning = replace(warning, text=_NUMBER.sub("N", warning.text))
        kept = self._warnings.setdefault(name, {})
        kept[warning.kind, warning.text] = warning
        if len(kept) > _MOST_WARNINGS:
            del kept[min(kept, key=lambda key: kept[key].time)]
