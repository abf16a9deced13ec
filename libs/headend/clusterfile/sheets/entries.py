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
class Flaw:
    """Why one entry cannot be imported."""

    place: int
    field: str
    message: str


@dataclass(frozen=True, slots=True)
class Sheet:
    """`unit` is what a place counts: rows or lines. `notes` say what was passed over."""

    file: str
    unit: str
    entries: Sequence[Entry]
    flaws: Sequence[Flaw]
    notes: Sequence[str]

    def error(self, flaws: Sequence[Flaw]) -> ClusterFileError:
        most = bounds.MAX_REPORTED_VIOLATIONS
        problems = [
            Problem(None, ", ".join(filter(None, (f"{self.unit} {flaw.place}", flaw.field))), flaw.message)
            for flaw in flaws[:most]
        ]
        return ClusterFileError(self.file, problems, truncated=len(flaws) > most)
