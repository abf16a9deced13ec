"""Whether a streamer could ever hold a role, whatever its load or connection.

A role is reduced to its `Need` and a streamer to its `Traits`. Both are values, so equal ones are judged once.
"""

from collections.abc import Iterable
from typing import NamedTuple

from headend.model.layout import Reason
from headend.model.streamer import Kind

REQUIRED, PREFERRED = "required_", "preferred_"


class Labels(NamedTuple):
    """Bare words: all of them, and those written with each prefix."""

    words: frozenset[str] = frozenset()
    required: frozenset[str] = frozenset()
    preferred: frozenset[str] = frozenset()


class Constraints(NamedTuple):
    namespace: str
    kind: Kind
    labels: Labels
    gpu: bool = False
    writes: bool = False


class NodeClass(NamedTuple):
    namespace: str
    kind: Kind
    approved: bool
    labels: Labels = Labels()
    gpu: bool = False
    archive: bool = False

    def bare(self) -> "NodeClass":
        """Only what is checked before labels."""
        return NodeClass(self.namespace, self.kind, self.approved)


def parse_labels(labels: Iterable[str]) -> Labels:
    plain, required, preferred = set(), set(), set()
    for label in labels:
        if label.startswith(REQUIRED):
            required.add(label.removeprefix(REQUIRED))
        elif label.startswith(PREFERRED):
            preferred.add(label.removeprefix(PREFERRED))
        else:
            plain.add(label)
    return Labels(frozenset(plain | required | preferred), frozenset(required), frozenset(preferred))


def labels_fit(ours: Labels, theirs: Labels) -> bool:
    return ours.required <= theirs.words and theirs.required <= ours.words


def preferences_met(ours: Labels, theirs: Labels) -> int:
    return len((ours.preferred & theirs.words) | (theirs.preferred & ours.words))


def misfit(need: Constraints, traits: NodeClass) -> Reason | None:
    if need.namespace != traits.namespace:
        return Reason.NAMESPACE
    if need.kind is not traits.kind:
        return Reason.NODE_ROLE
    if not traits.approved:
        return Reason.NOT_APPROVED
    if not labels_fit(need.labels, traits.labels):
        return Reason.LABELS
    if need.gpu and not traits.gpu:
        return Reason.NO_GPU
    if need.writes and not traits.archive:
        return Reason.NO_ARCHIVE
    return None


def choosiest_first(need: Constraints) -> tuple[object, ...]:
    """A total order of needs in which one that asks for more comes sooner."""
    words, required, preferred = need.labels
    asks = (-len(required), -need.gpu, -need.writes, -len(preferred))
    return (*asks, need.namespace, need.kind, sorted(required), sorted(preferred), sorted(words))
