"""What a run saw, as plain data for `checks`. Times are seconds since the epoch."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_DVR_RECORD, ROLE_INGEST, ROLE_STANDBY

COUNTED = (ROLE_INGEST, ROLE_DVR_RECORD, ROLE_DVR_BACKUP, ROLE_STANDBY)
WRITES, PLANNER, MOVES, RECORDINGS, CONVERGENCE, CRASHES = CHECKS = (
    "every acknowledged write is there",
    "there was never a second planner",
    "nothing moved without a failed streamer",
    "no recording was deleted early",
    "everything converged",
    "no process ended by itself",
)


class Write(NamedTuple):
    """An acknowledged write."""

    stream: str
    title: str | None  # differs in every write; None for a delete
    revision: int
    sent: float  # its first try


class Commit(NamedTuple):
    """One committed append to a core topic."""

    revision: int
    writer: tuple  # Kafka's producer id and epoch
    values: dict


class Deletion(NamedTuple):
    """A segment that held video, and is gone."""

    streamer: str
    stream: str
    start: float
    noticed: float


class Span(NamedTuple):
    start: float
    end: float


def overlap(spans, start, end):
    return sum(max(0, min(end, span.end) - max(start, span.start)) for span in spans)


@dataclass
class History:
    writes: list = field(default_factory=list)
    operations: list = field(default_factory=list)  # the ids of those that were acknowledged
    retentions: dict = field(default_factory=dict)  # in seconds, by stream
    deletions: list = field(default_factory=list)
    configs: set = field(default_factory=set)  # a renderer, a streamer, a revision, and the counted roles it gave
    failures: dict = field(default_factory=lambda: defaultdict(list))  # by streamer, the spans in which it had failed
    stalls: list = field(default_factory=list)  # the spans in which the machine did not run the proxies
    changes: list = field(default_factory=list)  # the commits of the topic of cluster changes
    plans: list = field(default_factory=list)  # those of the topic of assignments
    responses: list = field(default_factory=list)  # each operation's id, with the type of one response on the topic
    counts: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)  # each is one of CHECKS, and what happened
    doubts: list = field(default_factory=list)  # what would be a violation, had the machine not been starved

    def violate(self, check, text):
        self.violations.append((check, text))
