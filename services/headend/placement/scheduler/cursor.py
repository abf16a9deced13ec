"""Tracks which of inventory's revisions has been read, and which has been planned."""

from collections.abc import Mapping
from typing import NamedTuple

from headend.eventlog.log import Record
from headend.events.commits import Commit, checkpoint_record
from headend.telemetry.trace_context import joined
from headend.v1.events_pb2 import Checkpoint


class Position(NamedTuple):
    """A checkpoint of inventory's topic, with the trace headers of the writes that led to it."""

    checkpoint: Checkpoint
    headers: Mapping[str, str]


class InputCursor:
    """Holds the scheduler's position in inventory's topic, and makes the checkpoint that ends each append."""

    def __init__(self, planned: Checkpoint | None) -> None:
        self._last_read: Position | None = None
        self.planned = planned  # what the stored layouts were planned for
        self.pending: Position | None = None  # what has been read and waits for a plan
        self.checkpoint_due = False  # the topic was damaged, so the next plan appends even if nothing changes

    def read(self, commit: Commit) -> None:
        """Make the commit the next to be planned, together with any that still wait."""
        earlier = self.pending.headers if self.pending else {}
        # A restart reads the last write again, and must not continue its trace.
        headers = {} if commit.checkpoint == self.planned else commit.headers
        self.pending = Position(commit.checkpoint, joined([earlier, headers]))
        self._last_read = Position(commit.checkpoint, headers)

    def follow(self, planned: Checkpoint | None) -> None:
        """Note what another placement has planned. The last commit that was read is due, as it is after a restart."""
        self.planned, self.pending, self.checkpoint_due = planned, self._last_read, False
        if self.pending and self.pending.checkpoint == planned:
            self.pending = Position(self.pending.checkpoint, {})

    def cluster_changed(self) -> bool:
        """Whether the pending input is of another cluster than the stored layouts."""
        return bool(self.planned and self.pending and self.planned.cluster_id != self.pending.checkpoint.cluster_id)

    def why_stale(self) -> str:
        """Say so if the pending input is older than the stored layouts, since planning it would undo moves."""
        if self.planned and self.pending and (revision := self.pending.checkpoint.revision) < self.planned.revision:
            return f"inventory is at revision {revision}, and the layout at {self.planned.revision}"
        return ""

    def advance(self, position: Position, records: list[Record]) -> list[Record]:
        """Mark the position as planned, and return the plan's records with a checkpoint if there is any to append."""
        is_news = records or position.checkpoint != self.planned or self.checkpoint_due
        self.planned, self.pending, self.checkpoint_due = position.checkpoint, None, False
        return [*records, checkpoint_record(*position)] if is_news else []
