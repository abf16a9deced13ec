"""The cluster as planned before any question is asked, from which each trial starts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from headend.model.cluster import Cluster
from headend.model.layout import Assignment, Change, Role
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Stream
from headend.model.streamer import Kind, Status, Streamer
from headend.placement.planner.planner import Planner
from headend.placement.planner.state.planner_state import State

Machine = tuple[Streamer, Status]


class Baseline:
    """Holds a planned cluster, with every drain taken as far as it goes. `state` is for reading only."""

    def __init__(self, cluster: Cluster) -> None:
        self._streams = cluster.streams
        self._assignments = [each for each in cluster.assignments if each.role in COUNTED_ROLES]
        self._machines = [(each, cluster.statuses.get(each.name, Status())) for each in cluster.streamers]
        self.state = self.planned()[0].state
        streamers = self.state.streamers.values()
        self._assignments = [
            Assignment(name, each.name, role) for each in streamers for name, role in each.held.items()
        ]
        self._machines = [(each.settings, replace(each.status, running=each.running)) for each in streamers]

    def planned(self, streams: Iterable[Stream] = (), machines: Iterable[Machine] = ()) -> tuple[Planner, list[Change]]:
        """Plans the cluster with these streams and machines added, on a new planner."""
        planner = Planner(self._assignments)
        for streamer, status in (*self._machines, *machines):
            # An edge takes no counted role, and is turned down for the same reason whether or not it is approved.
            # Unapproved, it spares the planner an assignment for every stream.
            planner.put_streamer(replace(streamer, approved=False) if streamer.kind is Kind.EDGE else streamer, status)
        for stream in (*self._streams, *streams):
            planner.put_stream(stream)
        return planner, planner.plan()


def missing_roles(state: State) -> Mapping[tuple[str, Role], int]:
    """Returns how many are missing of each counted demand that is unmet, by stream and role."""
    blocked = state.waiting.blocked
    return {(name, role): state.missing(stream, role) for role in blocked for name, stream in blocked[role].items()}
