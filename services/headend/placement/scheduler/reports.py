"""What a machine says of the streams that it runs."""

from functools import cached_property
from typing import NamedTuple

from headend.model.layout import Role
from headend.v1.streamer_pb2 import STREAM_STATE_LIVE, StreamStatuses
from headend.wire.layout import ROLE_FROM_PROTO


class Report(NamedTuple):
    """What a machine reports of one stream."""

    role: Role | None
    live: bool
    ingest: str  # from which its video comes
    error: str


class Reports:
    """A machine's reports by stream. They are indexed on first use, since most are replaced unread."""

    def __init__(self, statuses: StreamStatuses) -> None:
        self._statuses = statuses

    @cached_property
    def by_stream(self) -> dict[str, Report]:
        return {
            entry.name: Report(
                ROLE_FROM_PROTO.get(entry.role), entry.state == STREAM_STATE_LIVE, entry.ingest, entry.error
            )
            for entry in self._statuses.entries
        }
