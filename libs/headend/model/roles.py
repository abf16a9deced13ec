"""What each role means. `ROLES` is the one table, and everything below it is derived from it at import.

Code that treats a group of roles alike reads a group from here, and never lists roles itself. Code names a role only
for what is particular to that one. To add a role, add it to `Role` and to the protos, then give it a row.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final

from headend.model.layout import Role
from headend.model.stream import Stream
from headend.model.streamer import Kind

# The share of a machine, in percent, that a counted role costs if it only pulls from the ingest.
COPY_CPU_PERCENT: Final = 0.1


class Writes(Enum):
    """Says when a role writes the archive of a stream that records."""

    NEVER = auto()
    WITHOUT_DVR = auto()  # when the namespace has no DVR streamer
    ALWAYS = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class RoleSpec:
    """Describes one role: where it runs, what it does, what it costs and when it is placed."""

    # The kind of streamer that takes it, and the kind that takes it instead in a namespace with a DVR streamer.
    # A remnant role has neither, because it goes wherever an archive lies.
    kind: Kind | None = None
    kind_with_dvr: Kind | None = None

    # Only counted roles are bound by limits. The lowest order is placed first and given up last.
    placing_order: int | None = None
    # How many of a counted role a stream with an ingest calls for, given whether its namespace has a DVR streamer.
    wanted: Callable[[Stream, bool], int] = lambda _stream, _has_dvr: 0
    single: bool = False  # no stream ever calls for more than one
    promotes_to: tuple[Role, ...] = ()  # the roles that may replace it on its streamer, with no free slot

    # It reads the source and transcodes, so it needs the stream's GPU and costs the stream's CPU.
    takes_source: bool = False
    # It sends the stream to each role that always writes, so its traffic is the bitrate once more for each.
    feeds_copies: bool = False
    writes: Writes = Writes.NEVER
    serves_viewers: bool = False

    @property
    def counted(self) -> bool:
        return self.placing_order is not None

    def kind_in(self, has_dvr: bool) -> Kind | None:
        """Returns the kind of streamer that takes the role in a namespace with, or without, a DVR streamer."""
        return self.kind_with_dvr if has_dvr and self.kind_with_dvr else self.kind

    def writes_in(self, has_dvr: bool) -> bool:
        """Tells whether the role writes a recorded stream's archive in a namespace with, or without, a DVR streamer."""
        return self.writes is Writes.ALWAYS or (self.writes is Writes.WITHOUT_DVR and not has_dvr)


ROLES: Final[Mapping[Role, RoleSpec]] = {
    Role.INGEST: RoleSpec(
        kind=Kind.STREAMER,
        placing_order=1,
        wanted=lambda _stream, _has_dvr: 1,
        single=True,
        takes_source=True,
        feeds_copies=True,
        writes=Writes.WITHOUT_DVR,
        serves_viewers=True,
    ),
    Role.DVR_RECORD: RoleSpec(
        kind=Kind.DVR,
        placing_order=2,
        wanted=lambda stream, has_dvr: 1 if stream.dvr and has_dvr else 0,
        single=True,
        writes=Writes.ALWAYS,
    ),
    Role.STANDBY: RoleSpec(
        kind=Kind.STREAMER,
        placing_order=3,
        wanted=lambda stream, _has_dvr: 1 if stream.standby else 0,
        single=True,
        promotes_to=(Role.INGEST,),
        takes_source=True,
        writes=Writes.WITHOUT_DVR,  # once it stands in, so it needs the same disks as the ingest
        serves_viewers=True,
    ),
    Role.DVR_BACKUP: RoleSpec(
        kind=Kind.STREAMER,
        kind_with_dvr=Kind.DVR,
        placing_order=4,
        wanted=lambda stream, _has_dvr: stream.dvr.backups if stream.dvr else 0,
        promotes_to=(Role.INGEST, Role.DVR_RECORD),
        writes=Writes.ALWAYS,
    ),
    Role.EDGE: RoleSpec(kind=Kind.EDGE, serves_viewers=True),
    Role.DVR_PARTS: RoleSpec(),
    Role.DVR_CLEANUP: RoleSpec(),
}


def _roles_where(holds: Callable[[RoleSpec], bool]) -> frozenset[Role]:
    return frozenset(role for role in Role if holds(ROLES[role]))  # a role with no row fails here, at import


# In the order of placing.
COUNTED_ROLES: Final = tuple(sorted(_roles_where(lambda spec: spec.counted), key=lambda r: ROLES[r].placing_order or 0))
SINGLE_ROLES: Final = _roles_where(lambda spec: spec.single)
SOURCE_ROLES: Final = _roles_where(lambda spec: spec.takes_source)
FEEDING_ROLES: Final = _roles_where(lambda spec: spec.feeds_copies)
# Recorders and backups: they pull the stream from the ingest and write it.
COPY_ROLES: Final = _roles_where(lambda spec: spec.writes is Writes.ALWAYS)
VIEWER_ROLES: Final = _roles_where(lambda spec: spec.serves_viewers)
REMNANT_ROLES: Final = _roles_where(lambda spec: spec.kind is None)
PROMOTABLE_ROLES: Final = _roles_where(lambda spec: bool(spec.promotes_to))
# For each role, the roles whose holders can be promoted to it.
PROMOTED_FROM: Final[Mapping[Role, frozenset[Role]]] = {
    role: frozenset(held for held in PROMOTABLE_ROLES if role in ROLES[held].promotes_to) for role in Role
}
