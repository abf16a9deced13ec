"""Holds every stream's layout, and collects the ones that the next append must write."""

import logging
from collections.abc import Collection, Container, Iterable

from google.protobuf.timestamp_pb2 import Timestamp

from headend.placement.planner.plan_changes import PlanChanges
from headend.placement.planner.state.layout import Layout
from headend.placement.recovery.adoption import adopted_layouts
from headend.placement.scheduler.first_layouts import FirstLayouts
from headend.placement.scheduler.inputs import Inputs
from headend.placement.scheduler.layouts import Stored, assignments_in, changed, extended

log = logging.getLogger(__name__)


class LayoutStore:
    """Keeps the serialized layouts by stream name, as the topic will hold them after the next append."""

    def __init__(self, found: Stored, *, adopt_all: bool) -> None:
        self.current = found.layouts
        self._replayed: Layout | None = found.roles  # until `current` changes
        self._to_adopt = None if adopt_all else set(found.unreadable)  # None stands for all
        self._to_rewrite = list(found.unreadable)  # the streams whose records in the topic differ from `current`
        self._updates: dict[str, bytes | None] = {}

    def take_replayed(self) -> Layout | None:
        """Give away the roles that were found when the topic was read, unless a layout has changed since."""
        replayed, self._replayed = self._replayed, None
        return replayed

    def rewrite(self, name: str) -> None:
        """Have the next plan write this stream's layout even if it does not change."""
        self._to_rewrite.append(name)

    @property
    def complete(self) -> bool:
        """Whether no layout has to be adopted."""
        return self._to_adopt is not None and not self._to_adopt

    def follow(self, names: Collection[str], found: Stored, *, adopt_all: bool) -> None:
        """Take these streams' layouts as they were found in the topic, and drop what has not been appended."""
        for name in names:
            if (value := found.layouts.get(name)) != self.current.get(name):
                self._replayed = None
            if value is None:
                self.current.pop(name, None)
            else:
                self.current[name] = value
        unreadable = (self._to_adopt or set()).difference(names).union(found.unreadable)
        self._to_adopt = None if adopt_all else unreadable
        self._to_rewrite, self._updates = sorted(unreadable), {}

    def clear(self) -> None:
        """Drop all layouts because they belong to another cluster. The next plan deletes them and adopts anew."""
        if self.current:
            log.warning("dropped the layout of another cluster")
        self._to_rewrite += self.current
        self.current, self._to_adopt, self._replayed = {}, None, None

    def adopt(self, inputs: Inputs, time: Timestamp) -> None:
        """Rebuild the layouts that were lost or unreadable from what the streamers report running."""
        only, self._to_adopt = self._to_adopt, set()
        if (only is None or only) and (adopted := adopted_layouts(inputs, only, time)):
            log.warning("took the layouts of %d streams from what the streamers report running", len(adopted))
            self.current.update(adopted)
            self._to_rewrite += adopted
            self._replayed = None

    def apply(self, changes: PlanChanges, streams: Container[str], removed: Iterable[str], time: Timestamp) -> None:
        """Record a plan's changes. A stream that is not in `streams` keeps its layout only while it has a role.

        `removed` names the streams that were deleted since the last plan.
        """
        current, updates = self.current, self._updates
        updates.update((name, current.get(name)) for name in self._to_rewrite)
        self._to_rewrite = []
        first_layout = FirstLayouts(time).of
        for name, entry in changes.entries.items():
            before = current.get(name)
            if isinstance(entry, tuple):
                additions = first_layout(name, entry)
                updates[name] = additions if before is None else extended(before, additions)
            else:
                layout = changed(name, before, entry, time)
                updates[name] = layout.SerializeToString() if name in streams or layout.assignments else None
        for name in removed:
            if name not in changes and name in current and not any(assignments_in({name: current[name]})):
                updates[name] = None
        current.update(updates)  # type: ignore[arg-type]  # the next lines take each None out again
        if not all(updates.values()):
            for name in [name for name, value in updates.items() if value is None]:
                del current[name]

    def put(self, name: str, layout: bytes) -> None:
        self.current[name] = self._updates[name] = layout
        self._replayed = None

    def take_updates(self) -> dict[str, bytes | None]:
        """Return the layouts to append, with None for each one to delete, and start collecting afresh."""
        updates, self._updates = self._updates, {}
        return updates
