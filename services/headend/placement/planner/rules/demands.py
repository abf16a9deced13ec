"""What a stream calls for: which roles, how many of each, what each needs and what it costs."""

from collections.abc import Container
from functools import lru_cache
from typing import Final, NamedTuple

from headend.model.layout import Role
from headend.model.stream import Device, Stream
from headend.model.streamer import Kind
from headend.placement.planner.rules.fit import PREFERRED, REQUIRED, Constraints, parse_labels

# Looking a member up on its enum is slow enough to show in a large plan.
INGEST: Final = Role.INGEST
RECORD: Final = Role.DVR_RECORD
BACKUP: Final = Role.DVR_BACKUP

# CPU is summed in whole billionths of a percent, so that sums neither drift nor depend on their order.
CPU_UNITS_PER_PERCENT: Final = 10**9
_COPY_CPU: Final = CPU_UNITS_PER_PERCENT // 10


class Needs(NamedTuple):
    ingest: Constraints
    copy: Constraints  # of a recorder or a backup
    edge: Constraints


@lru_cache(maxsize=4096)
def _needs(namespace: str, labels: tuple[str, ...], gpu: bool, records: bool, has_recorder: bool) -> Needs:
    words = parse_labels(labels)
    return Needs(
        ingest=Constraints(namespace, Kind.STREAMER, words, gpu, writes=records and not has_recorder),
        copy=Constraints(namespace, Kind.DVR if has_recorder else Kind.STREAMER, words, writes=True),
        edge=Constraints(namespace, Kind.EDGE, words),
    )


class StreamState:
    """One version of a stream's settings. `holders` is the layout's own map from streamer to counted role."""

    __slots__ = ("backups", "holders", "ingest_cpu", "ingest_kbps", "ingests", "name", "needs", "recorders", "settings")

    def __init__(
        self, settings: Stream, holders: dict[str, Role], dvr_namespaces: Container[str], asked_words: Container[str]
    ) -> None:
        dvr, transcode, labels = settings.dvr, settings.transcode, settings.labels
        self.name = settings.name
        self.settings = settings
        self.holders = holders
        self.ingests = 1 if settings.sources and not settings.disabled else 0
        self.recorders = 1 if dvr is not None and settings.namespace in dvr_namespaces else 0
        self.backups = 0 if dvr is None else dvr.backups
        self.ingest_kbps = settings.bitrate_kbps * (1 + self.recorders + self.backups)
        self.ingest_cpu = round(settings.expected_cpu_percent * CPU_UNITS_PER_PERCENT)
        if labels:
            # A plain label that no streamer asks for decides nothing, and would only split a group of equal needs.
            labels = tuple([x for x in labels if x in asked_words or x.startswith((REQUIRED, PREFERRED))])
        gpu = transcode is not None and transcode.device is Device.GPU
        self.needs = _needs(settings.namespace, labels, gpu, dvr is not None, self.recorders > 0)

    def need(self, role: Role) -> Constraints:
        return self.needs.ingest if role is INGEST else self.needs.copy

    def cost(self, role: Role) -> tuple[int, int]:
        """What a counted role adds to a streamer: kbit/s and CPU units."""
        if role is INGEST:
            return self.ingest_kbps, self.ingest_cpu
        return self.settings.bitrate_kbps, _COPY_CPU

    def wanted(self, role: Role) -> int:
        """How many of a counted role it calls for, provided that it gets its ingest."""
        if role is INGEST or not self.ingests:
            return self.ingests
        return self.recorders if role is RECORD else self.backups

    def has_ingest(self) -> bool:
        return INGEST in self.holders.values()

    def holders_of(self, role: Role) -> list[str]:
        return [name for name, held in self.holders.items() if held is role]
