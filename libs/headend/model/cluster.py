"""A whole cluster at one moment, as a cluster file holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from headend.model.layout import Assignment
from headend.model.stream import Stream
from headend.model.streamer import Status, Streamer


@dataclass(frozen=True, slots=True)
class Cluster:
    """Holds the planner's whole input. A streamer that is missing from `statuses` has the default status."""

    streamers: Sequence[Streamer] = ()
    streams: Sequence[Stream] = ()
    statuses: Mapping[str, Status] = field(default_factory=dict)
    assignments: Sequence[Assignment] = ()
    # The streamers for which the file does not give `cordoned`, or `draining`. An apply keeps the stored value.
    keep_cordoned: frozenset[str] = field(default=frozenset(), compare=False)
    keep_draining: frozenset[str] = field(default=frozenset(), compare=False)
