"""Reads MediaMTX's log, the only place in which it says why a source or a recording failed."""

import re
from collections.abc import Mapping

from headend.agent.reconcile.paths import MediaPath
from headend.agent.reconcile.sources import scrubbed

_LINE = re.compile(r"\S+ \S+ (?P<level>[A-Z]{3}) (?:\[path (?P<path>\S+)\] )?(?:\[(?P<part>[^\]]+)\] )?(?P<text>.*)")
_OWN_PORT = re.compile(r"(?<=tcp )\S+->")  # differs at each try, and would make every report news
_RECORDING_ERROR_SECONDS = 15.0  # a recorder that is still failing says so again before this


class LogParser:
    def __init__(self) -> None:
        self.reload_time = 0.0
        self.last_words = ""  # why MediaMTX exited, if it said
        self._paths: Mapping[str, MediaPath] = {}
        self._replaced: set[str] = set()  # paths whose old source may still speak
        self._source_errors: dict[str, tuple[str, float]] = {}
        self._recording_errors: dict[str, tuple[str, float]] = {}

    def expect(self, paths: Mapping[str, MediaPath]) -> None:
        """Call it before MediaMTX is given these paths."""
        for name, old in self._paths.items():
            new = paths.get(name)
            if new is None or (new.source, new.attempt) != (old.source, old.attempt):
                self._replaced.add(name)
                self._source_errors.pop(name, None)
                self._recording_errors.pop(name, None)
        self._replaced &= paths.keys()
        self._paths = paths

    def source_error(self, path: str) -> tuple[str, float]:
        return self._source_errors.get(path, ("", 0.0))

    def recording_errors(self, now: float) -> dict[str, str]:
        recent = self._recording_errors.items()
        return {path: error for path, (error, time) in recent if now - time < _RECORDING_ERROR_SECONDS}

    def read(self, line: str, now: float) -> bool:
        """True if a path may have changed its state."""
        parts = _LINE.fullmatch(line)
        if parts is None:
            if line.startswith(("ERR", "panic")):
                self.last_words = scrubbed(line)
            return False
        level, name, part, text = parts.group("level", "path", "part", "text")
        if name in self._paths:
            self._read_of_path(name, level, part or "", text, now)
            return level != "WAR"
        if part is None and text.startswith("reloading configuration"):
            self.reload_time = now
            return True
        if name is None and part is None and level == "ERR":
            self.last_words = scrubbed(text)
        return False

    def _read_of_path(self, name: str, level: str, part: str, text: str, now: float) -> None:
        if level == "ERR":
            error = scrubbed(_OWN_PORT.sub("", text), [self._paths[name].source])
            if part == "recorder":
                self._recording_errors[name] = (f"cannot record: {error}", now)
            elif name not in self._replaced:
                self._source_errors[name] = (error, now)
        elif part.endswith(" source") and text.startswith("started"):
            self._replaced.discard(name)
            self._source_errors.pop(name, None)
        elif text.startswith(("stream is available", "ready")):
            self._source_errors.pop(name, None)
