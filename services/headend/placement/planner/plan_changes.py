"""What a plan changed, by stream."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from headend.model.layout import Action, Cause, Change, Role

# The streamers and roles that a stream gained because it called for them, in the order of the changes.
Gains = tuple[tuple[str, Role], ...]

# Looking a member up on its enum is slow enough to show in a large plan.
_ADD, _DEMAND, _INGEST = Action.ADD, Cause.DEMAND, Role.INGEST


class PlanChanges(Mapping[str, list[Change]]):
    """Maps each changed stream to its changes, removals first.

    In a large plan nearly every stream only gains roles that it calls for. Those are kept as `Gains`, which streams
    share, and become changes only if somebody asks. They end nothing, so whoever looks for moves reads `listed` alone.
    """

    def __init__(self) -> None:
        self.entries: dict[str, Gains | list[Change]] = {}
        self.listed: dict[str, list[Change]] = {}  # the entries that are no `Gains`

    def __getitem__(self, name: str) -> list[Change]:
        entry = self.entries[name]
        return entry if isinstance(entry, list) else [Change(_ADD, name, *gain, _DEMAND) for gain in entry]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def put(self, name: str, changes: list[Change]) -> None:
        self.entries[name] = self.listed[name] = changes

    def extend(self, later: Iterable[Change]) -> None:
        for change in later:
            if change.stream not in self.listed:
                self.put(change.stream, self.get(change.stream, []))
            self.listed[change.stream].append(change)

    def each(self) -> Iterator[Change]:
        return chain.from_iterable(map(self.__getitem__, self.entries))

    def each_listed(self) -> Iterator[Change]:
        """Yields every removal, and every addition whose cause is not a demand, among other additions."""
        return chain.from_iterable(self.listed.values())

    def new_ingests(self) -> Iterator[tuple[str, str]]:
        """Yields the stream and the streamer of each ingest that began."""
        for name, entry in self.entries.items():
            if isinstance(entry, list):
                yield from ((name, each.streamer) for each in entry if each.role is _INGEST and each.action is _ADD)
            else:
                for streamer, role in entry:
                    if role is _INGEST:
                        yield name, streamer
