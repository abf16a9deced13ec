"""Narrows a run to the events that one planted bug needs, so that a few seeds find it whatever the product does."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Focus:
    fault: str = ""  # the one kind of planned fault, named after its method in `Faults`
    streams: dict = field(default_factory=dict)  # settings that every stream has
    replaces_streams: bool = False  # every edit gives some streams new settings
    crowded: bool = False  # every streamer has few places


EVERYTHING = Focus()
