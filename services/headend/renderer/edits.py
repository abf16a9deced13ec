"""Collects what one step changes in the configs. The edges of a stream get the same entry, so they share an edit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from headend.renderer.config import Config, Edit
from headend.renderer.inputs import Holder
from headend.renderer.layouts import Edges


class EdgeEdits:
    """Holds the changes to the streams whose edges go from one set to another, which may be the same."""

    def __init__(self, before: list[str], after: list[str], configs: Mapping[str, Config]) -> None:
        """The two sets name only edges that have a config."""
        old, new = set(before), set(after)
        self.wanted = bool(after)  # whether any of them needs an entry
        self.known = bool(before)  # whether `entries` has the streams' entries before the step
        self.entries: Mapping[str, bytes] = configs[before[0]].entries if before else {}
        self._staying = [edge for edge in after if edge in old]
        self._joining = [edge for edge in after if edge not in old]
        self._leaving = [edge for edge in before if edge not in new]
        self._stay, self._join, self._leave = Edit(), Edit(), Edit()

    def replace(self, name: str, new: bytes | None) -> None:
        old = self.entries.get(name)
        if old == new:
            new = old  # so that an edge that joins shares it
        elif self._staying:
            self._stay.replace(name, old, new)
        if new and self._joining:
            self._join.add(name, new)
        if old and self._leaving:
            self._leave.replace(name, old, None)

    def groups(self) -> list[tuple[list[str], Edit]]:
        return [(self._staying, self._stay), (self._joining, self._join), (self._leaving, self._leave)]


class Edits:
    """Holds the edits of the configs that are rendered, and names the other streamers that the step may affect."""

    def __init__(self, configs: Mapping[str, Config]) -> None:
        self.of_holder: defaultdict[str, Edit] = defaultdict(Edit)
        self.unrendered: dict[str, None] = {}
        self._configs = configs
        self._of_edges: dict[tuple[Edges, Edges], EdgeEdits] = {}

    def rendered(self, holders: Sequence[Holder]) -> Sequence[Holder]:
        """Returns the holders that have a config, and notes the others."""
        configs = self._configs
        found = []
        for holder in holders:
            if holder.streamer in configs:
                found.append(holder)
            else:
                self.unrendered[holder.streamer] = None
        return found

    def of_edges(self, before: Edges, after: Edges) -> EdgeEdits:
        if (found := self._of_edges.get((before, after))) is None:
            configs = self._configs
            self.unrendered.update((edge, None) for edge in before + after if edge not in configs)
            old, new = ([edge for edge in edges if edge in configs] for edges in (before, after))
            found = self._of_edges[before, after] = EdgeEdits(old, new, configs)
        return found

    def by_streamer(self) -> dict[str, list[Edit]]:
        found = {streamer: [edit] for streamer, edit in self.of_holder.items()}
        for each in self._of_edges.values():
            for edges, edit in each.groups():
                for edge in edges if edit.entries or edit.removed else ():
                    found.setdefault(edge, []).append(edit)
        return found
