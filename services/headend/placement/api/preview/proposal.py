"""The edits that a preview tries, and which of them bear on the layout."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter

from headend.model.stream import PUBLISH_SOURCE, Stream
from headend.placement.scheduler.inputs import Machine

# The planner reads none of these, but for whether there is a source and whether one is pushed.
_NOT_PLANNED = ("title", "sources", "play_token", "publish_key", "source_options", "channel", "private")
_planned = attrgetter(*(each.name for each in fields(Stream) if each.name not in _NOT_PLANNED))


@dataclass(frozen=True, slots=True)
class Proposal:
    """The edits to try, in which None stands for a removal. The drains of `own_drains` count as part of them."""

    streams: Mapping[str, Stream | None] = field(default_factory=dict)
    machines: Mapping[str, Machine | None] = field(default_factory=dict)
    lost: Sequence[Machine] = ()
    own_drains: frozenset[str] = frozenset()

    def reduced(
        self,
        streams: Mapping[str, Stream],
        machines: Mapping[str, Machine],
        measured: Callable[[Stream], Stream],
        most: int,
    ) -> "Proposal | None":
        """Return edits of at most so many streams that lead to the same plan from this cluster, if there are any.

        A whole file mostly repeats what is stored, or changes what no decision depends on, such as titles or passwords.
        Those edits are left out only if all are such, since an edited stream takes its turn for room at another time.
        """
        if self.lost or self.own_drains:
            return None
        for name, machine in self.machines.items():
            if machine is None or name not in machines or machine.streamer != machines[name].streamer:
                return None
        edits: dict[str, Stream | None] = {}
        matters = False
        for name, given in self.streams.items():
            if (new := given and measured(given)) != (old := streams.get(name)):
                edits[name] = given
                matters = matters or not (new and old and _planned_alike(new, old))
                if matters and len(edits) > most:
                    return None
        return Proposal(edits if matters else {})


def _planned_alike(one: Stream, other: Stream) -> bool:
    return (
        _planned(one) == _planned(other)
        and bool(one.sources) == bool(other.sources)
        and (PUBLISH_SOURCE in one.sources) == (PUBLISH_SOURCE in other.sources)
    )
