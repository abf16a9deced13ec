"""Keeps the assignments of streams and streamers of which no readable record is left.

The planner would take them for deleted, end their roles and clean up their archives. So it is never told of such a
stream, and for such a streamer it is given a placeholder whose roles are frozen.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from headend.model.layout import Action, Assignment, Change, Role
from headend.model.roles import COUNTED_ROLES
from headend.model.streamer import Connection, Kind, Status, Streamer
from headend.placement.scheduler.inputs import Inputs


class Quarantine:
    """Hides one fixed set of unreadable streams and streamers from one planner."""

    def __init__(self, inputs: Inputs) -> None:
        self.streams = frozenset(inputs.unreadable_streams)
        self.machines = frozenset(inputs.unreadable_machines)
        self._held: dict[str, dict[str, Role]] = {}
        self._edges: dict[str, list[str]] = {}

    def is_current(self, inputs: Inputs) -> bool:
        """Whether the same records are still the unreadable ones."""
        return self.streams == inputs.unreadable_streams and self.machines == inputs.unreadable_machines

    def filter(self, assignments: Iterable[Assignment]) -> Iterator[Assignment]:
        """Yield the assignments that the planner may know of.

        Edges are never frozen, so an unreadable edge's roles are kept here instead.
        """
        for assignment in assignments:
            stream, streamer, role = assignment
            if stream in self.streams:
                continue
            if streamer in self.machines:
                if role is Role.EDGE:
                    self._edges.setdefault(stream, []).append(streamer)
                    continue
                self._held.setdefault(streamer, {})[stream] = role
            yield assignment

    def placeholders(self, inputs: Inputs) -> Iterator[tuple[Streamer, Status]]:
        """Yield a placeholder for each unreadable streamer that holds a role.

        Call this after `filter`, since its roles are all that tells a streamer's kind and namespace.
        """
        for name, roles in self._held.items():
            counted = [stream for stream, role in roles.items() if role in COUNTED_ROLES]
            namespace = next((inputs.streams[stream].namespace for stream in counted if stream in inputs.streams), "")
            kind = Kind.DVR if Role.DVR_RECORD in roles.values() else Kind.STREAMER
            archives = frozenset(roles).difference(counted)
            yield Streamer(name, kind, namespace), Status(Connection.SIGNAL_LOST, archive_disks=1, archives=archives)

    def masked(self, status: Status) -> Status:
        """Return the status without the archives of unreadable streams, which would look like orphans."""
        return replace(status, archives=status.archives - self.streams) if self.streams else status

    def ended_edges(self, stream: str, changes: Iterable[Change]) -> list[Change]:
        """The edge roles kept here that end with these changes, because the stream is left with no ingest."""
        if stream not in self._edges:
            return []
        ingests = [change for change in changes if change.role is Role.INGEST]
        if 2 * sum(change.action is Action.REMOVE for change in ingests) <= len(ingests):
            return []
        return [Change(Action.REMOVE, stream, edge, Role.EDGE, ingests[-1].cause) for edge in self._edges.pop(stream)]
