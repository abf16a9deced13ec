"""Decides whether a streamer could ever hold a role, whatever its load or connection.

A role is reduced to its `Constraints` and a streamer to its `NodeClass`. Both are values, so equal ones are judged
once.
"""

from typing import NamedTuple

from headend.model.labels import Labels, labels_fit
from headend.model.layout import Reason
from headend.model.streamer import Kind


class Constraints(NamedTuple):
    """Says what a role asks of a streamer. Demands with equal constraints share their candidates."""

    namespace: str
    kind: Kind
    labels: Labels
    gpu: bool = False
    writes: bool = False
    standby: bool = False


class NodeClass(NamedTuple):
    """Holds the properties of a streamer that decide fit. Streamers of one class are checked together."""

    namespace: str
    kind: Kind
    approved: bool
    labels: Labels = Labels()
    gpu: bool = False
    archive: bool = False
    knows_standby: bool = False

    def bare(self) -> "NodeClass":
        """Returns the class with only the properties that are checked before labels."""
        return NodeClass(self.namespace, self.kind, self.approved)


def fit_failure(constraints: Constraints, node_class: NodeClass) -> Reason | None:
    """Returns the first check of fit that the node class fails, or None if it fits."""
    if constraints.namespace != node_class.namespace:
        return Reason.NAMESPACE
    if constraints.kind is not node_class.kind:
        return Reason.NODE_ROLE
    if not node_class.approved:
        return Reason.NOT_APPROVED
    if not labels_fit(constraints.labels, node_class.labels):
        return Reason.LABELS
    if constraints.gpu and not node_class.gpu:
        return Reason.NO_GPU
    if constraints.writes and not node_class.archive:
        return Reason.NO_ARCHIVE
    if constraints.standby and not node_class.knows_standby:
        return Reason.OLD_AGENT
    return None


def most_constrained_first(constraints: Constraints) -> tuple[object, ...]:
    """Returns a sort key that puts stricter constraints first, because fewer streamers can meet them."""
    words, required, preferred = constraints.labels
    asks = (-len(required), -constraints.gpu, -constraints.writes, -len(preferred))
    ties = (constraints.namespace, constraints.kind, sorted(required), sorted(preferred), sorted(words))
    return (*asks, *ties, constraints.standby)
