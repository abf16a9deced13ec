"""What a stream calls for: which roles, how many of each, what each needs and what it costs."""

from collections.abc import Container, Mapping
from functools import lru_cache
from typing import Final

from headend.model.labels import PREFERRED, REQUIRED, parse_labels
from headend.model.layout import Role
from headend.model.roles import COPY_CPU_PERCENT, COPY_ROLES, COUNTED_ROLES, FEEDING_ROLES, ROLES, SOURCE_ROLES
from headend.model.stream import Device, Stream
from headend.placement.planner.rules.fit import Constraints

# Looking a member up on its enum is slow enough to show in a large plan.
INGEST: Final = Role.INGEST
STANDBY: Final = Role.STANDBY
EDGE: Final = Role.EDGE

# CPU is summed in whole billionths of a percent, so that sums neither drift nor depend on their order.
CPU_UNITS_PER_PERCENT: Final = 10**9
_COPY_CPU: Final = round(COPY_CPU_PERCENT * CPU_UNITS_PER_PERCENT)

_WANTED: Final = {role: ROLES[role].wanted for role in COUNTED_ROLES}
# By whether a stream records, and whether it has a standby.
_POSSIBLE_ROLES: Final = {
    (records, standby): tuple(
        role for role in COUNTED_ROLES if (records or role not in COPY_ROLES) and (standby or role is not STANDBY)
    )
    for records in (False, True)
    for standby in (False, True)
}


@lru_cache(maxsize=4096)
def _constraints(
    namespace: str, labels: tuple[str, ...], gpu: bool, records: bool, has_dvr: bool
) -> Mapping[Role, Constraints]:
    """Returns what each role, other than a remnant role, asks of a streamer. Equal streams share the result."""
    words = parse_labels(labels)
    return {
        role: Constraints(
            namespace, kind, words, gpu and spec.takes_source, records and spec.writes_in(has_dvr), role is STANDBY
        )
        for role, spec in ROLES.items()
        if (kind := spec.kind_in(has_dvr))
    }


class StreamState:
    """Holds one version of a stream's settings, with the demands and costs that follow from it.

    `holders` maps each streamer to its counted role. It is the layout's own map, and not a copy.
    """

    __slots__ = (
        "_has_dvr",
        "archive_kbit",
        "constraints",
        "holders",
        "ingest_cpu",
        "ingest_kbps",
        "ingests",
        "name",
        "possible_roles",
        "settings",
    )

    def __init__(
        self, settings: Stream, holders: dict[str, Role], dvr_namespaces: Container[str], asked_words: Container[str]
    ) -> None:
        records, transcode, labels = settings.dvr is not None, settings.transcode, settings.labels
        self.name = settings.name
        self.settings = settings
        self.holders = holders
        self.ingests = 1 if settings.sources and not settings.disabled else 0
        # The counted roles that it might call for. Most streams do not record, and skip the others.
        self.possible_roles = _POSSIBLE_ROLES[records, settings.standby]
        self._has_dvr = has_dvr = records and settings.namespace in dvr_namespaces
        copies = 0
        self.archive_kbit = 0  # the size of one copy of its archive, once that spans the retention
        if settings.dvr is not None:
            self.archive_kbit = round(settings.bitrate_kbps * settings.dvr.retention.total_seconds())
            for role in COPY_ROLES:
                copies += _WANTED[role](settings, has_dvr)
        self.ingest_kbps = settings.bitrate_kbps * (1 + copies)
        if transcode is not None:  # each rendition leaves the ingest at least once when it is watched
            self.ingest_kbps += sum(rendition.video_kbps for rendition in transcode.renditions)
        self.ingest_cpu = round(settings.expected_cpu_percent * CPU_UNITS_PER_PERCENT)
        if labels:
            # A plain label that no streamer asks for decides nothing, and would only split a group of equal streams.
            labels = tuple([x for x in labels if x in asked_words or x.startswith((REQUIRED, PREFERRED))])
        gpu = transcode is not None and transcode.device is Device.GPU
        self.constraints = _constraints(settings.namespace, labels, gpu, records, has_dvr)

    def cost(self, role: Role) -> tuple[int, int]:
        """Returns what a counted role adds to a streamer: kbit/s and CPU units."""
        return (
            self.ingest_kbps if role in FEEDING_ROLES else self.settings.bitrate_kbps,
            self.ingest_cpu if role in SOURCE_ROLES else _COPY_CPU,
        )

    def writes(self, role: Role) -> bool:
        """Tells whether a counted role writes the archive. A standby only needs the means to."""
        return self.constraints[role].writes and role is not STANDBY

    def fill(self, role: Role) -> int:
        """Returns the kilobits that a counted role adds to its streamer's predicted fill."""
        return self.archive_kbit if self.archive_kbit and self.writes(role) else 0

    def wanted(self, role: Role) -> int:
        """Returns how many of a counted role the stream calls for, provided that it gets its ingest."""
        return self.ingests and _WANTED[role](self.settings, self._has_dvr)

    def has_ingest(self) -> bool:
        return INGEST in self.holders.values()

    def holders_of(self, role: Role) -> list[str]:
        return [name for name, held in self.holders.items() if held is role]
