"""What a machine says of the streams that it runs."""

from functools import cached_property
from typing import NamedTuple

from headend.model.layout import Role
from headend.v1.streamer_pb2 import STREAM_STATE_FAILING, STREAM_STATE_LIVE, StreamStatus, StreamStatuses
from headend.wire.health import has_video, is_complete
from headend.wire.layout import ROLE_FROM_PROTO


class Report(NamedTuple):
    """What a machine reports of one stream."""

    role: Role | None
    live: bool = False
    has_video: bool = False  # it is live, or would be if it could record
    ingest: str = ""  # from which its video comes
    error: str = ""
    position: int = 0  # in the machine's list


class Reports:
    """A machine's reports by stream. They are indexed on first use, since most are replaced unread."""

    def __init__(self, statuses: StreamStatuses) -> None:
        self._statuses = statuses
        self.indexed = False

    def index(self) -> None:
        """Work out now what would be worked out on first use."""
        _ = self.roles, self.troubled, self.viewers
        self.indexed = True

    @cached_property
    def by_stream(self) -> dict[str, Report]:
        return {
            entry.name: Report(
                ROLE_FROM_PROTO.get(entry.role),
                entry.state == STREAM_STATE_LIVE,
                has_video(entry),
                entry.ingest,
                entry.error or ("it fails, and gives no reason" if entry.state == STREAM_STATE_FAILING else ""),
                position,
            )
            for position, entry in enumerate(self._statuses.entries)
        }

    @cached_property
    def roles(self) -> dict[str, Role | None]:
        return {name: report.role for name, report in self.by_stream.items()}

    @cached_property
    def troubled(self) -> list[str]:
        """The streams that have an error or a warning."""
        return [name for name, report in self.by_stream.items() if report.error or self.entry(report).warnings]

    @cached_property
    def viewers(self) -> dict[str, int]:
        """The streams that are watched, each with its number of viewers."""
        return {entry.name: entry.viewers for entry in self._statuses.entries if entry.viewers}

    @cached_property
    def complete(self) -> bool:
        """Whether a counted role that is left out is surely not running."""
        return is_complete(self._statuses)

    def entry(self, report: Report) -> StreamStatus:
        """Return the whole entry that one of these reports was made from."""
        return self._statuses.entries[report.position]
