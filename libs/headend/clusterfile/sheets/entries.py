"""What a sheet or a playlist says, before it is matched with the streams of a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from headend.clusterfile.editing import Settings
from headend.clusterfile.errors import ClusterFileError, Problem
from headend.model import bounds


@dataclass(frozen=True, slots=True)
class Entry:
    """One row or channel. `settings` has only what it gives, and `name` is empty unless it gives one."""

    place: int = field(compare=False)
    name: str
    settings: Settings = field(repr=False)
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class EntryProblem:
    """Why one entry cannot be imported."""

    place: int
    field: str
    message: str


@dataclass(frozen=True, slots=True)
class Sheet:
    """A parsed sheet or playlist. `unit` is "row" or "line", and `notes` say what was ignored."""

    file: str
    unit: str
    entries: Sequence[Entry]
    problems: Sequence[EntryProblem]
    notes: Sequence[str]

    def error(self, problems: Sequence[EntryProblem]) -> ClusterFileError:
        most = bounds.MAX_REPORTED_VIOLATIONS
        listed = [
            Problem(None, ", ".join(filter(None, (f"{self.unit} {problem.place}", problem.field))), problem.message)
            for problem in problems[:most]
        ]
        return ClusterFileError(self.file, listed, truncated=len(problems) > most)
