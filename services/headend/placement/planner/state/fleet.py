"""All streamers, indexed so that a question about a need or a stream visits only those that matter."""

from collections import Counter
from collections.abc import Iterable, Iterator

from headend.model.streamer import Kind
from headend.placement.planner.rules.fit import Constraints, NodeClass, misfit
from headend.placement.planner.rules.load import StreamerState


class Mentions:
    """For each stream, the streamers whose status names it. Tuples, because there are few and they are small."""

    def __init__(self) -> None:
        self._streamers: dict[str, tuple[str, ...]] = {}

    def __bool__(self) -> bool:
        return bool(self._streamers)

    def of(self, stream: str) -> tuple[str, ...]:
        return self._streamers.get(stream, ())

    def add(self, streamer: str, streams: Iterable[str]) -> None:
        for stream in streams:
            self._streamers[stream] = (*self.of(stream), streamer)

    def remove(self, streamer: str, streams: Iterable[str]) -> None:
        for stream in streams:
            if rest := tuple([name for name in self._streamers.pop(stream) if name != streamer]):
                self._streamers[stream] = rest


class Fleet:
    """A pool is the streamers that have equal traits."""

    def __init__(self) -> None:
        self.streamers: dict[str, StreamerState] = {}
        self.pools: dict[NodeClass, dict[str, StreamerState]] = {}
        self.census: Counter[NodeClass] = Counter()  # by bare traits
        self.archives = Mentions()
        self.running = Mentions()
        # Words that some streamer requires or prefers, or once did: a word too many changes no decision.
        self.asked_words: set[str] = set()
        self._pools_with_word: dict[str, dict[NodeClass, None]] = {}

    def enlist(self, streamer: StreamerState) -> None:
        traits = streamer.traits
        if traits not in self.pools:
            self.pools[traits] = {}
            self.asked_words |= traits.labels.required | traits.labels.preferred
            for word in traits.labels.words:
                self._pools_with_word.setdefault(word, {})[traits] = None
        self.pools[traits][streamer.name] = streamer
        self.census[traits.bare()] += 1

    def delist(self, name: str, traits: NodeClass) -> None:
        del self.pools[traits][name]
        if not self.pools[traits]:
            del self.pools[traits]
            for word in traits.labels.words:
                del self._pools_with_word[word][traits]
                if not self._pools_with_word[word]:
                    del self._pools_with_word[word]
        bare = traits.bare()
        self.census[bare] -= 1
        if not self.census[bare]:
            del self.census[bare]

    def namespaces_with(self, kind: Kind) -> set[str]:
        return {traits.namespace for traits in self.census if traits.kind is kind and traits.approved}

    def likely_pools(self, need: Constraints) -> Iterable[NodeClass]:
        """Every pool that is left out lacks a word that the need requires."""
        if not need.labels.required:
            return self.pools
        return min((self._pools_with_word.get(word, {}) for word in sorted(need.labels.required)), key=len)

    def fit_pools(self, need: Constraints) -> Iterator[NodeClass]:
        return (traits for traits in self.likely_pools(need) if misfit(need, traits) is None)
