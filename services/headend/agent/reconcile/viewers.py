"""Counts the viewers of each stream, and decides when a new count is worth a report.

A viewer on RTSP, RTMP, SRT or WebRTC is a connection that was let in and is still open. HLS has no connection that
lasts, so a viewer there is a player that has lately asked for a playlist.
"""

import math
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass

from headend.agent.reconcile.access import ClientKind, Request
from headend.agent.reconcile.paths import NOT_A_VIEWER, stream_of

HLS_SILENCE_SECONDS = 20.0  # a player asks again after each segment
MAX_COUNTED = 100_000  # of each kind; whoever comes beyond that is served and not counted
# Every new count is an event in the cluster's log, so a small change waits longer.
LARGE_CHANGE_SECONDS = 5.0
SMALL_CHANGE_SECONDS = 30.0
_LARGE_SHARE = 0.1
_OPENING_SECONDS = 30.0  # a connection may wait this long for an edge to start its pull


@dataclass(frozen=True, slots=True)
class _Connection:
    """A client that was let in as a viewer."""

    stream: str
    protocol: str
    time: float


class ViewerCount:
    """Holds the viewers that were let in, and in `reported` the count by stream that was last fit to report."""

    def __init__(self) -> None:
        self.reported: Mapping[str, int] = {}
        self._report_time = -math.inf
        self._connections: dict[str, _Connection] = {}  # by MediaMTX's id
        self._players: dict[tuple[str, int], float] = {}  # when each last asked, by its stream and its identity

    @property
    def protocols(self) -> set[str]:
        """The protocols whose open connections `recount` needs to know."""
        return {connection.protocol for connection in self._connections.values()}

    def note_connection(self, connection_id: str, request: Request, client: ClientKind | None, now: float) -> None:
        """Take in the result of one of MediaMTX's access checks."""
        if client is not ClientKind.VIEWER or NOT_A_VIEWER in request.query:
            self._connections.pop(connection_id, None)
        elif len(self._connections) < MAX_COUNTED:
            self._connections[connection_id] = _Connection(stream_of(request.path), request.protocol, now)

    def note_player(self, path: str, identity: int, now: float) -> None:
        """Take in that an HLS player has asked for a list of segments."""
        if (player := (stream_of(path), identity)) in self._players or len(self._players) < MAX_COUNTED:
            self._players[player] = now

    def recount(self, open_ids: Container[str], now: float) -> None:
        """Forget those who have left, and update `reported` if that is due."""
        self._players = {player: time for player, time in self._players.items() if now - time < HLS_SILENCE_SECONDS}
        self._connections = {
            key: each
            for key, each in self._connections.items()
            if key in open_ids or now - each.time < _OPENING_SECONDS
        }
        counts = Counter(stream for stream, _ in self._players)
        counts.update(each.stream for key, each in self._connections.items() if key in open_ids)
        change = sum(abs(counts[name] - self.reported.get(name, 0)) for name in counts.keys() | self.reported.keys())
        wait = LARGE_CHANGE_SECONDS if change > _LARGE_SHARE * counts.total() else SMALL_CHANGE_SECONDS
        if change and now - self._report_time >= wait:
            self.reported, self._report_time = counts, now
