"""Indexes the streamers, so that a question about constraints or a stream visits only those that matter."""

from collections import Counter
from collections.abc import Iterable, Iterator

from headend.model.streamer import Kind
from headend.placement.planner.rules.fit import Constraints, NodeClass, fit_failure
from headend.placement.planner.rules.load import StreamerState


class StreamersByStream:
    """Maps each stream to the streamers whose status names it. There are few, so tuples save memory."""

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
    """Holds every streamer, by name and by pool. A pool is the streamers of one node class."""

    def __init__(self) -> None:
        self.streamers: dict[str, StreamerState] = {}
        self.pools: dict[NodeClass, dict[str, StreamerState]] = {}
        self.class_counts: Counter[NodeClass] = Counter()  # streamers by bare node class
        self.draining: set[str] = set()
        self.archives = StreamersByStream()
        self.running = StreamersByStream()
        # Words that some streamer requires or prefers, or once did: a word too many changes no decision.
        self.asked_words: set[str] = set()
        self._pools_with_word: dict[str, dict[NodeClass, None]] = {}

    def add_to_pool(self, streamer: StreamerState) -> None:
        """Adds a streamer to the pool of its node class."""
        node_class = streamer.node_class
        if node_class not in self.pools:
            self.pools[node_class] = {}
            self.asked_words |= node_class.labels.required | node_class.labels.preferred
            for word in node_class.labels.words:
                self._pools_with_word.setdefault(word, {})[node_class] = None
        self.pools[node_class][streamer.name] = streamer
        self.class_counts[node_class.bare()] += 1

    def remove_from_pool(self, name: str, node_class: NodeClass) -> None:
        """Takes a streamer out of the pool of the node class that it had."""
        del self.pools[node_class][name]
        if not self.pools[node_class]:
            del self.pools[node_class]
            for word in node_class.labels.words:
                del self._pools_with_word[word][node_class]
                if not self._pools_with_word[word]:
                    del self._pools_with_word[word]
        bare = node_class.bare()
        self.class_counts[bare] -= 1
        if not self.class_counts[bare]:
            del self.class_counts[bare]

    def namespaces_with(self, kind: Kind) -> set[str]:
        """Returns the namespaces that hold an approved streamer of this kind."""
        return {
            node_class.namespace for node_class in self.class_counts if node_class.kind is kind and node_class.approved
        }

    def likely_pools(self, constraints: Constraints) -> Iterable[NodeClass]:
        """Returns the pools that may fit. Each that is left out lacks a word that the constraints require."""
        if not constraints.labels.required:
            return self.pools
        return min((self._pools_with_word.get(word, {}) for word in sorted(constraints.labels.required)), key=len)

    def fit_pools(self, constraints: Constraints) -> Iterator[NodeClass]:
        return (
            node_class for node_class in self.likely_pools(constraints) if fit_failure(constraints, node_class) is None
        )
