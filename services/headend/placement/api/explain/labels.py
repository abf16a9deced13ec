"""Required labels that nobody on the other side has, and what may have been meant."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from functools import lru_cache, partial
from heapq import nsmallest
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from headend.model.errors import near_match
from headend.model.labels import REQUIRED, parse_labels
from headend.model.stream import Stream
from headend.model.streamer import Streamer
from headend.model.wording import counted
from headend.placement.api.stream_labels import StreamLabels
from headend.placement.planner.state.fleet import Fleet
from headend.v1 import explanation_pb2 as pb

MAX_LABEL_WARNINGS = 100
_MAX_COMPARED = 200  # a fleet may give every camera a label of its own, and comparing is slow


class _Side(NamedTuple):
    """A group of streams or of streamers, with all the labels that they have."""

    noun: str
    words: Set[str]
    required: Set[str]
    requiring: Callable[[Sequence[str]], Mapping[str, Collection[str]]]  # the names of those that require each word


class Lacking(NamedTuple):
    """The words that one side requires and the other lacks. It shares nothing with the planner."""

    asking: str
    offering: str
    unknown: Sequence[tuple[str, str, int]]  # a word, the first who requires it, and how many do
    offered: Sequence[str]


def _side(noun: str, members: Collection[Stream] | Collection[Streamer]) -> _Side:
    labels = parse_labels(set(chain.from_iterable(map(attrgetter("labels"), members))))
    return _Side(noun, labels.words, labels.required, partial(_requiring, members))


def _requiring(members: Collection[Stream] | Collection[Streamer], words: Sequence[str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {word: [] for word in words}
    wanted = {REQUIRED + word for word in words}
    for member in members:
        for label in wanted.intersection(member.labels):
            names[label.removeprefix(REQUIRED)].append(member.name)
    return names


def unknown_labels(streams: Collection[Stream], streamers: Collection[Streamer]) -> list[pb.Warning]:
    """Warn of each label that a stream requires and no streamer has, and the other way round."""
    ours, theirs = _side("stream", streams), _side("streamer", streamers)
    return _warnings([*_lacking(ours, theirs), *_lacking(theirs, ours)])


def lacking_labels(streams: StreamLabels, fleet: Fleet) -> list[Lacking]:
    """Find what `unknown_labels` warns of in a planner's cluster, from its indexes. Pass it to `label_warnings`."""

    def requiring(words: Sequence[str]) -> dict[str, list[str]]:
        pools = [pool for kind, pool in fleet.pools.items() if not kind.labels.required.isdisjoint(words)]
        return _requiring([streamer.settings for pool in pools for streamer in pool.values()], words)

    ours = _Side("stream", streams.words.keys(), streams.requiring.keys(), lambda _: streams.requiring)
    words = set[str]().union(*(kind.labels.words for kind in fleet.pools))
    required = set[str]().union(*(kind.labels.required for kind in fleet.pools))
    theirs = _Side("streamer", words, required, requiring)
    return [*_lacking(ours, theirs), *_lacking(theirs, ours)]


async def label_warnings(lacking: Sequence[Lacking]) -> list[pb.Warning]:
    """Word the warnings on a thread, since finding what was meant would hold up planning and every other call."""
    return await asyncio.to_thread(_warnings, lacking) if lacking else []


def unknown_labels_of(stream: Stream, streams: Collection[Stream], streamers: Sequence[Streamer]) -> list[pb.Warning]:
    """Warn of the stream's own unknown labels, and of those that keep it off a streamer of its namespace."""
    ours = _lacking(_side("stream", [stream]), _side("streamer", streamers))
    neighbours = _side("streamer", [streamer for streamer in streamers if streamer.namespace == stream.namespace])
    theirs = _lacking(neighbours, _side("stream", streams)) if neighbours.required else ()
    return _warnings([*ours, *theirs])


def suggestion(word: str, words: Set[str]) -> str:
    """End a sentence about an unknown word, with the nearest of `words` as a suggestion if one is near."""
    letters = set(word.casefold())
    likely = nsmallest(_MAX_COMPARED, words, key=lambda other: (len(letters ^ set(other.casefold())), other))
    match = _nearest(word, tuple(likely))
    return f": did you mean {match!r}?" if match else "."


@lru_cache(maxsize=2 * MAX_LABEL_WARNINGS)
def _nearest(word: str, words: tuple[str, ...]) -> str | None:
    by_folded = {other.casefold(): other for other in words}
    return by_folded.get(near_match(word, by_folded) or "")


def _lacking(asking: _Side, offering: _Side) -> Iterator[Lacking]:
    if words := nsmallest(MAX_LABEL_WARNINGS, (word for word in asking.required if word not in offering.words)):
        requiring = asking.requiring(words)
        unknown = [(word, min(requiring[word]), len(requiring[word])) for word in words]
        yield Lacking(asking.noun, offering.noun, unknown, list(offering.words))


def _warnings(lacking: Sequence[Lacking]) -> list[pb.Warning]:
    return list(islice(chain.from_iterable(map(_worded, lacking)), MAX_LABEL_WARNINGS))


def _worded(lacking: Lacking) -> Iterator[pb.Warning]:
    asking, offering, unknown, offered = lacking
    by_length: dict[int, list[str]] = {}
    for word in sorted(offered):
        by_length.setdefault(len(word), []).append(word)
    for word, first, count in unknown:
        alike = (by_length.get(len(word) + step, ()) for step in (0, -1, 1, -2, 2, -3, 3))
        hint = suggestion(word, set(islice(chain.from_iterable(alike), 10 * _MAX_COMPARED)))
        who = f"and {counted(count - 1, f'other {asking}')} have" if count > 1 else "has"
        warning = pb.Warning(
            kind=pb.WARNING_KIND_UNKNOWN_LABEL,
            message=f"The {asking} {first} {who} {REQUIRED}{word}, and no {offering} has {word!r}{hint}",
        )
        setattr(warning, asking, first)
        yield warning
