"""The streams' layouts, and the streams in which each streamer has a role."""

import logging
from collections.abc import Collection, Iterable, Iterator

from google.protobuf.message import DecodeError

from headend.events.validation import parse_record
from headend.renderer.inputs import EMPTY_LAYOUT, Layout, layout_of
from headend.v1.layout_pb2 import ROLE_STANDBY, StreamLayout

log = logging.getLogger(__name__)

MAX_PATTERN_BYTES = 8 << 20
_PATTERN_OVERHEAD_BYTES = 160
_PLACEHOLDER = b"\xff"  # in no text

Edges = tuple[str, ...]
_Names = dict[str, None]  # smaller than a set, and in an order that does not vary from run to run


class LayoutParser:
    """Parses the layouts of one step.

    Streams that one plan puts on the same machines have records that differ in the stream's name alone. Only the first
    of them is parsed, and they share one `Layout`.
    """

    def __init__(self) -> None:
        self._by_pattern: dict[tuple[int, int, bytes], Layout] = {}
        self._bytes = 0

    def parse(self, name: str, value: bytes) -> Layout:
        """Raises DecodeError if the record is damaged."""
        text = name.encode()
        pattern = len(text), len(value), value.replace(text, _PLACEHOLDER)
        if (layout := self._by_pattern.get(pattern)) is not None:
            return layout
        message = parse_record(StreamLayout, name, value)
        layout = layout_of(message)
        # The name may also occur by chance, as within a streamer's. Then another name there would mean something else.
        if value.count(text) == 1 + len(message.assignments) + len(message.changes):
            self._by_pattern[pattern] = layout
            self._bytes += len(value) + _PATTERN_OVERHEAD_BYTES
            if self._bytes > MAX_PATTERN_BYTES:
                self._by_pattern, self._bytes = {}, 0
        return layout


class Layouts:
    """Holds each stream's last readable layout. The streams that have the same edges are listed once for all those."""

    def __init__(self) -> None:
        self.by_stream: dict[str, Layout] = {}
        self._by_holder: dict[str, _Names] = {}
        self._by_edges: dict[Edges, _Names] = {}
        self._ever_standby: set[str] = set()

    def take(self, name: str, value: bytes | None, parser: LayoutParser) -> Layout | None:
        """Takes in a record. Returns the layout that it replaces, or None if it changes nothing."""
        try:
            layout = EMPTY_LAYOUT if value is None else parser.parse(name, value)
        except DecodeError:
            log.warning("skipped the unreadable layout of the stream %r", name)
            return None
        before = self.by_stream.get(name, EMPTY_LAYOUT)
        if layout == before:
            return None
        if before is not EMPTY_LAYOUT:
            self._drop(name, before)
        if layout.holders or layout.edges:
            self.by_stream[name] = layout
        for streamer, role, _ in layout.holders:
            if (names := self._by_holder.get(streamer)) is None:
                names = self._by_holder[streamer] = {}
            names[name] = None
            if role == ROLE_STANDBY:
                self._ever_standby.add(streamer)
        if layout.edges:
            self._by_edges.setdefault(layout.edges, {})[name] = None
        return before

    def _drop(self, name: str, layout: Layout) -> None:
        del self.by_stream[name]
        for streamer in {holder.streamer for holder in layout.holders}:
            del self._by_holder[streamer][name]
            if not self._by_holder[streamer]:
                del self._by_holder[streamer]
        if layout.edges:
            del self._by_edges[layout.edges][name]
            if not self._by_edges[layout.edges]:
                del self._by_edges[layout.edges]

    def held_by(self, streamer: str) -> Collection[str]:
        """Returns the streams in which the streamer has a role other than edge."""
        return self._by_holder.get(streamer, ())

    def groups_of(self, edge: str) -> list[Edges]:
        """Returns the sets of edges to which it belongs. The streams that have one of them are `served_by` it."""
        return [edges for edges in self._by_edges if edge in edges]

    def served_by(self, edges: Edges) -> Collection[str]:
        return self._by_edges[edges]

    def has_role(self, streamer: str) -> bool:
        return streamer in self._by_holder or any(streamer in edges for edges in self._by_edges)

    def streamers(self) -> Iterator[str]:
        """Yields each streamer that has a role, perhaps more than once."""
        yield from self._by_holder
        for edges in self._by_edges:
            yield from edges

    def was_standby(self, streamer: str) -> bool:
        return streamer in self._ever_standby

    def forget(self, streamers: Iterable[str]) -> None:
        """Drops what is remembered of streamers that are not listed and have no role."""
        self._ever_standby.difference_update(streamers)
