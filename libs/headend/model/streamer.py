"""A machine: the settings that an operator declares, and the status that it reports."""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum

from headend.model.layout import Role
from headend.model.values import value_class


class Kind(StrEnum):
    """Says what a machine is for, which decides the roles that it may take."""

    STREAMER = "streamer"
    DVR = "dvr"
    EDGE = "edge"


class Connection(StrEnum):
    """Says whether a machine is reporting. With its signal lost it keeps its roles, and offline they move."""

    ONLINE = "online"
    SIGNAL_LOST = "signal_lost"
    OFFLINE = "offline"


class DiskFault(StrEnum):
    """Says why an archive disk is not recorded to."""

    MISSING = "missing"
    REPLACED = "replaced"
    FULL = "full"
    READ_ONLY = "read_only"
    FAILED = "failed"
    RECOVERING = "recovering"


@value_class
class Limits:
    """Says how much work a streamer may be given. None means no limit, which is not the same as 0."""

    streams: int | None = None
    network_kbps: int | None = None
    dvr_percent: float = 90
    cpu_percent: float = 90


@value_class
class Streamer:
    """Holds the settings that an operator declares for a machine."""

    name: str
    kind: Kind = Kind.STREAMER
    namespace: str = ""
    labels: tuple[str, ...] = ()
    approved: bool = True
    cordoned: bool = False
    private_url: str = ""
    public_url: str = ""
    limits: Limits = Limits()
    draining: bool = False  # counts as cordoned, and its roles move away
    zone: str = ""  # what fails together with it. With none, it is a zone of its own


def with_kept_switches(given: Streamer, stored: Streamer, *, cordoned: bool, draining: bool) -> Streamer:
    """Returns `given` with the stored value of each switch that is to be kept, so that an apply ends no drain."""
    return replace(
        given, cordoned=(stored if cordoned else given).cordoned, draining=(stored if draining else given).draining
    )


@value_class
class Status:
    """Holds what a machine reports. The three loads are for the whole machine, viewers and other programs included."""

    connection: Connection = Connection.ONLINE
    gpus: int = 0
    archive_disks: int = 0
    cpu_percent: float = 0
    network_kbps: float = 0
    dvr_percent: float = 0
    archives: frozenset[str] = frozenset()
    # What ran while it measured. None stands for the counted roles that it holds when the status arrives.
    running: Mapping[str, Role] | None = None
    archive_failing: bool = False  # every archive disk is full, read-only or gone
    has_address: bool = False  # it reports where it listens, which stands for a missing `private_url`
    archive_gb: float = 0  # the size of its archive disks, or 0 if it does not say
    knows_standby: bool = True  # its agent can run a standby


def is_addressable(streamer: Streamer, status: Status) -> bool:
    """Tells whether there is an address at which others can read the machine's archive."""
    return bool(streamer.private_url) or status.has_address
