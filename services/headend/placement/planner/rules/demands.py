"""What a stream calls for: which roles, how many of each, what each needs and what it costs."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from headend.model.labels import PREFERRED, REQUIRED, parse_labels
from headend.model.layout import Role
from headend.model.roles import COPY_CPU_PERCENT, COPY_ROLES, COUNTED_ROLES, FEEDING_ROLES, ROLES, SOURCE_ROLES
from headend.model.stream import Device, Dvr, Stream
from headend.placement.planner.rules.fit import Constraints

# Looking a member up on its enum is slow enough to show in a large plan.
INGEST: Final = Role.INGEST
STANDBY: Final = Role.STANDBY
EDGE: Final = Role.EDGE
_GPU: Final = Device.GPU

# CPU is summed in whole billionths of a percent, so that sums neither drift nor depend on their order.
CPU_UNITS_PER_PERCENT: Final = 10**9
_COPY_CPU: Final = round(COPY_CPU_PERCENT * CPU_UNITS_PER_PERCENT)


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


@dataclass(frozen=True, slots=True, eq=False)
class Demands:
    """Says which counted roles a stream calls for, and what each role asks. Equal streams share one."""

    constraints: Mapping[Role, Constraints]
    wanted: Mapping[Role, int]  # provided that the stream gets its ingest
    possible_roles: tuple[Role, ...]  # those that it might call for. Most streams do not record, and skip the others.
    ingests: int
    copies: int  # that its ingest would feed


@lru_cache(maxsize=4096)
def _demands(
    namespace: str, labels: tuple[str, ...], gpu: bool, backups: int | None, has_dvr: bool, standby: bool, runs: bool
) -> Demands:
    """`backups` is None for a stream that does not record."""
    records = backups is not None
    like = Stream("", dvr=None if backups is None else Dvr(backups=backups), standby=standby)
    wanted = {role: ROLES[role].wanted(like, has_dvr) for role in COUNTED_ROLES}
    return Demands(
        _constraints(namespace, labels, gpu, records, has_dvr),
        wanted if runs else dict.fromkeys(wanted, 0),
        tuple(role for role in wanted if (records or role not in COPY_ROLES) and (standby or role is not STANDBY)),
        int(runs),
        sum(wanted[role] for role in COPY_ROLES),
    )


@lru_cache(maxsize=256)
def _cpu_units(percent: float) -> int:
    """Converts a share of a machine. The cache saves each stream an integer of its own."""
    return round(percent * CPU_UNITS_PER_PERCENT)


class StreamState:
    """Holds one version of a stream's settings, with the demands and costs that follow from it.

    `holders` maps each streamer to its counted role. It is the layout's own map, and not a copy.
    """

    __slots__ = (
        "archive_kbit",
        "constraints",
        "demands",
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
        dvr, transcode, labels, kbps = settings.dvr, settings.transcode, settings.labels, settings.bitrate_kbps
        self.name = settings.name
        self.settings = settings
        self.holders = holders
        if labels:
            # A plain label that no streamer asks for decides nothing, and would only split a group of equal streams.
            labels = tuple([x for x in labels if x in asked_words or x.startswith((REQUIRED, PREFERRED))])
        self.demands = demands = _demands(
            settings.namespace,
            labels,
            transcode is not None and transcode.device is _GPU,
            None if dvr is None else dvr.backups,
            dvr is not None and settings.namespace in dvr_namespaces,
            settings.standby,
            not (settings.disabled or not settings.sources),
        )
        self.constraints, self.possible_roles = demands.constraints, demands.possible_roles
        self.ingests = demands.ingests
        # The size of one copy of its archive, once that spans the retention.
        self.archive_kbit = 0 if dvr is None else round(kbps * dvr.retention.total_seconds())
        self.ingest_kbps = kbps * (1 + demands.copies) if demands.copies else kbps
        if transcode is not None:  # each rendition leaves the ingest at least once when it is watched
            self.ingest_kbps += sum(rendition.video_kbps for rendition in transcode.renditions)
        self.ingest_cpu = _cpu_units(settings.expected_cpu_percent)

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
        return self.demands.wanted[role]

    def has_ingest(self) -> bool:
        return INGEST in self.holders.values()

    def holders_of(self, role: Role) -> list[str]:
        return [name for name, held in self.holders.items() if held is role]
