"""Who does what: roles, assignments, the changes between two layouts, and the demands left open."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Role(StrEnum):
    """Names what a streamer does for a stream. `headend.model.roles` says what each role means."""

    INGEST = "ingest"
    DVR_RECORD = "dvr_record"
    DVR_BACKUP = "dvr_backup"
    EDGE = "edge"
    DVR_PARTS = "dvr_parts"
    DVR_CLEANUP = "dvr_cleanup"
    STANDBY = "standby"


class Action(StrEnum):
    """Says whether a change begins or ends an assignment."""

    ADD = "add"
    REMOVE = "remove"


class Cause(StrEnum):
    """Why an assignment began or ended. Both halves of a move carry the same cause."""

    DEMAND = "demand"  # the stream calls for the role, and there is a place for it
    NO_DEMAND = "no_demand"  # the stream no longer calls for the role
    STREAM_REMOVED = "stream_removed"
    STREAM_RENAMED = "stream_renamed"
    STREAMER_REMOVED = "streamer_removed"
    STREAMER_OFFLINE = "streamer_offline"
    NO_FIT = "no_fit"  # namespace, kind, approval, labels or hardware stopped fitting
    PROMOTION = "promotion"  # a standby became the ingest, or a backup the ingest or the recorder
    STREAM_LIMIT = "stream_limit"
    NETWORK_LIMIT = "network_limit"
    CPU_LIMIT = "cpu_limit"
    REMNANT = "remnant"  # an archive lies on a machine that holds no counted role of its stream
    ORPHAN = "orphan"  # an archive has no stream
    ARCHIVE_GONE = "archive_gone"
    DRAIN = "drain"
    REBALANCE = "rebalance"
    CANNOT_WRITE = "cannot_write"  # the role writes, and none of the streamer's disks can be written
    PREEMPTED = "preempted"  # it gave way to another stream's ingest


class Reason(StrEnum):
    """Why a streamer cannot take a role, in the order in which the checks run."""

    NAMESPACE = "namespace"
    NODE_ROLE = "node_role"
    NOT_APPROVED = "not_approved"
    LABELS = "labels"
    NO_GPU = "no_gpu"
    NO_ARCHIVE = "no_archive"
    OLD_AGENT = "old_agent"
    OFFLINE = "offline"
    SIGNAL_LOST = "signal_lost"
    CORDONED = "cordoned"
    CANNOT_WRITE = "cannot_write"
    ALREADY_ASSIGNED = "already_assigned"
    STREAM_LIMIT = "stream_limit"
    NETWORK_LIMIT = "network_limit"
    DVR_LIMIT = "dvr_limit"
    NO_ADDRESS = "no_address"


# Tuples, because a large plan makes hundreds of thousands of these two.
class Assignment(NamedTuple):
    """Says that a streamer holds a role of a stream."""

    stream: str
    streamer: str
    role: Role


class Change(NamedTuple):
    """Describes one assignment that began or ended, and why."""

    action: Action
    stream: str
    streamer: str
    role: Role
    cause: Cause


class Move(NamedTuple):
    """Describes a stream's role going from the streamer `source` to the streamer `target`."""

    stream: str
    role: Role
    source: str
    target: str


@dataclass(frozen=True, slots=True)
class UnmetDemand:
    """Describes a role that a stream calls for and lacks. `reasons` counts the streamers that refuse it.

    `streamer` is set only for the remnant roles, whose demand is tied to one machine.
    """

    stream: str
    role: Role
    missing: int
    reasons: Mapping[Reason, int]
    streamer: str = ""
