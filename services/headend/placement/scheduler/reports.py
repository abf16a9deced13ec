"""What a machine says of the streams that it runs."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from headend.model.layout import Role
from headend.v1 import layout_pb2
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


@lru_cache(maxsize=16_384)
def _plain(role: layout_pb2.Role.ValueType, live: bool, ingest: str, position: int) -> Report:
    """Return a report without an error. Most are equal to some on other machines, and share one object."""
    return Report(ROLE_FROM_PROTO.get(role), live, live, ingest, "", position)


def _with_error(entry: StreamStatus, position: int) -> Report:
    role, error = ROLE_FROM_PROTO.get(entry.role), entry.error or "it fails, and gives no reason"
    return Report(role, entry.state == STREAM_STATE_LIVE, has_video(entry), entry.ingest, error, position)


class Reports:
    """A machine's reports by stream. They are indexed on first use, since most are replaced unread."""

    def __init__(self, statuses: StreamStatuses) -> None:
        self._statuses = statuses
        self.indexed = False
        self._troubled: list[str] = []
        self._viewers: dict[str, int] = {}

    def index(self) -> None:
        """Work out now what would be worked out on first use."""
        _ = self.by_stream

    @cached_property
    def by_stream(self) -> dict[str, Report]:
        found, troubled, viewers = {}, {}, {}
        for position, entry in enumerate(self._statuses.entries):
            name, state = entry.name, entry.state
            if state == STREAM_STATE_FAILING or entry.error:
                found[name] = troubled[name] = _with_error(entry, position)
            else:
                found[name] = report = _plain(entry.role, state == STREAM_STATE_LIVE, entry.ingest, position)
                if entry.warnings:
                    troubled[name] = report
            if entry.viewers:
                viewers[name] = entry.viewers
        self._troubled, self._viewers, self.indexed = list(troubled), viewers, True
        return found

    @property
    def troubled(self) -> list[str]:
        """The streams that have an error or a warning."""
        self.index()
        return self._troubled

    @property
    def viewers(self) -> dict[str, int]:
        """The streams that are watched, each with its number of viewers."""
        self.index()
        return self._viewers

    def says_the_same(self, other: "Reports") -> bool:
        return self._statuses == other._statuses

    @cached_property
    def complete(self) -> bool:
        """Whether a counted role that is left out is surely not running."""
        return is_complete(self._statuses)

    def entry(self, report: Report) -> StreamStatus:
        """Return the whole entry that one of these reports was made from."""
        return self._statuses.entries[report.position]
