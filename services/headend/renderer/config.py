"""Holds one streamer's config and its version, and works out the difference from an earlier version.

The version comes from the sum of the entries' hashes, so it does not depend on the order in which they came. It is
shown to callers who may not see camera passwords, and is keyed with the cluster's secret so they cannot test guesses.
"""

from collections.abc import Sequence
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

from headend.renderer.keys import signature
from headend.v1.layout_pb2 import ROLE_STANDBY
from headend.v1.renderer_pb2 import WatchConfigResponse

MAX_HISTORY_STEPS = 32
MIN_HISTORY_NAMES = 1_024
_HASH_BYTES = 16
_FRESH_HASH = blake2b(digest_size=_HASH_BYTES)  # a copy costs less than a new one


class Update(NamedTuple):
    """Holds what a client lacks. Later changes of the config do not alter it."""

    entries: Sequence[bytes]
    removed: Sequence[str]
    version: str
    snapshot: bool


class Edit:
    """Collects changes to a config, at most one for each stream. Watchers do not see them until it is applied."""

    __slots__ = ("entries", "hash_change", "removed")

    def __init__(self) -> None:
        self.entries: dict[str, bytes] = {}
        self.removed: list[str] = []
        self.hash_change = 0

    def add(self, name: str, new: bytes) -> None:
        state = _FRESH_HASH.copy()  # as `_hash` does, without the call
        state.update(new)
        self.hash_change += int.from_bytes(state.digest())
        self.entries[name] = new

    def replace(self, name: str, old: bytes | None, new: bytes | None) -> None:
        if old is not None:
            self.hash_change -= _hash(old)
        if new is None:
            self.removed.append(name)
        else:
            self.add(name, new)


class Config:
    """Holds one streamer's entries by stream, and the names that changed in its recent versions."""

    __slots__ = ("_history", "_history_names", "_names", "_total", "entries", "version")

    def __init__(self) -> None:
        self.entries: dict[str, bytes] = {}
        self._total = 0
        self.version = _version(0, b"")
        self._history: list[tuple[str, tuple[str, ...]]] = []  # a version, and the names that changed after it
        self._history_names = 0
        self._names: list[str] | None = None

    def apply(self, edits: Sequence[Edit], secret: bytes) -> None:
        """Makes one new version. A stream that one edit removes and another adds has changed from or to an edge's."""
        changed: list[str] = []
        for edit in edits:
            for name in edit.removed:
                del self.entries[name]
        for edit in edits:
            self.entries.update(edit.entries)
            self._total += edit.hash_change
            changed += edit.entries
        for edit in edits:
            if edit.removed:
                changed += (name for name in edit.removed if name not in self.entries)
        self._history.append((self.version, tuple(changed)))
        self._history_names += len(changed)
        self.version = _version(self._total, secret)
        self._names = None
        # Past the size of the config itself, a snapshot is the cheaper answer.
        room = max(MIN_HISTORY_NAMES, len(self.entries))
        while len(self._history) > (1 if self._history_names > room else MAX_HISTORY_STEPS):
            self._history_names -= len(self._history.pop(0)[1])

    def as_edit(self) -> Edit:
        """Returns the edit that makes an empty config equal to this one. Apply it before this one changes."""
        edit = Edit()
        edit.entries, edit.hash_change = self.entries, self._total
        return edit

    def since(self, version: str) -> Update:
        """Returns the difference from a version that is in the history, and otherwise a snapshot."""
        entries, known = self.entries, self.version
        steps = []
        for before, names in reversed(self._history):
            if known == version:
                break
            known = before
            steps.append(names)
        if known != version:
            return Update(list(entries.values()), (), self.version, snapshot=True)
        changed = steps[0] if len(steps) == 1 else dict.fromkeys(chain.from_iterable(steps))
        present = list(filter(None, map(entries.get, changed)))
        removed = [name for name in changed if name not in entries] if len(present) < len(changed) else []
        return Update(present, removed, self.version, snapshot=False)

    def since_without_standbys(self, version: str) -> Update:
        """Returns what `since` does, for a client that does not know the standby role.

        A config that lacks entries is given a version of its own, so that a client which later resumes from it gets a
        snapshot.
        """
        update = self.since(version)
        hidden = {entry: name for name, entry in self.entries.items() if _role(entry) == ROLE_STANDBY}
        if not hidden:
            return update
        stopped = () if update.snapshot else hidden.values()  # all, since it may resume from a config that has them
        entries = [entry for entry in update.entries if entry not in hidden]
        return Update(entries, [*update.removed, *stopped], f"{update.version}-partial", update.snapshot)

    def names(self) -> Sequence[str]:
        """Returns the streams' names, sorted."""
        if self._names is None:
            self._names = sorted(self.entries)
        return self._names


def _role(entry: bytes) -> int:
    return WatchConfigResponse.FromString(entry).streams[0].role


def _hash(entry: bytes) -> int:
    state = _FRESH_HASH.copy()
    state.update(entry)
    return int.from_bytes(state.digest())


def _version(total: int, secret: bytes) -> str:
    digest = (total % (1 << 8 * _HASH_BYTES)).to_bytes(_HASH_BYTES)
    return (signature(secret, b"version " + digest)[:_HASH_BYTES] if total else digest).hex()
