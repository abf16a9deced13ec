"""Keeps the labels of all streams counted, so that a warning of unknown labels needs no pass over the streams."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from headend.model.labels import PREFERRED, REQUIRED
from headend.model.stream import Stream
from headend.placement.planner.rules.demands import StreamState

_MOST_NOTED = 10_000
_STREAMS_PER_STEP = 100


class StreamLabels:
    """Follows the planner's streams. It catches up only when read, so planning pays nothing for it."""

    def __init__(self) -> None:
        self.stale = True  # any stream may have changed
        self.words: Counter[str] = Counter()
        self.requiring: dict[str, set[str]] = {}  # the streams, by word
        self._labels: dict[str, tuple[str, ...]] = {}  # of the streams that have any
        self._noted: list[str] = []

    def note(self, names: Collection[str]) -> None:
        """Take note of streams that were edited."""
        self.stale |= len(names) + len(self._noted) > max(_MOST_NOTED, len(self._labels))
        if not self.stale:
            self._noted += names

    def catch_up(self, streams: Mapping[str, StreamState]) -> None:
        """Take a short step towards `streams`. It is up to date once `behind` is false."""
        if self.stale:
            self._noted, self.stale = [*self._labels, *streams], False
        for name in self._noted[-_STREAMS_PER_STEP:]:
            self._put(name, stream.settings.labels if (stream := streams.get(name)) else ())
        del self._noted[-_STREAMS_PER_STEP:]

    @property
    def behind(self) -> bool:
        return self.stale or bool(self._noted)

    @contextmanager
    def supposing(self, edits: Mapping[str, Stream | None]) -> Iterator[None]:
        """Count these edits for the length of a block, which must not wait. None stands for a removal."""
        before = {name: self._labels.get(name, ()) for name in edits}
        try:
            for name, stream in edits.items():
                self._put(name, stream.labels if stream else ())
            yield
        finally:
            for name, labels in before.items():
                self._put(name, labels)

    def _put(self, name: str, labels: tuple[str, ...]) -> None:
        if labels == self._labels.get(name, ()):
            return
        for label in self._labels.pop(name, ()):
            word = _word(label)
            self.words[word] -= 1
            if not self.words[word]:
                del self.words[word]
            if label.startswith(REQUIRED) and (names := self.requiring.get(word)):
                names.discard(name)
                if not names:
                    del self.requiring[word]
        for label in labels:
            self.words[word := _word(label)] += 1
            if label.startswith(REQUIRED):
                self.requiring.setdefault(word, set()).add(name)
        if labels:
            self._labels[name] = labels


def _word(label: str) -> str:
    return label.removeprefix(REQUIRED if label.startswith(REQUIRED) else PREFERRED)
