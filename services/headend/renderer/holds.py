"""The holds in force, and what they change in a stream's entries and in where its archive is read.

A hold never relies on a streamer to know of holds. The retention of a held stream moves into `outside_holds`, which an
older streamer reads as no rule at all, and so as "delete nothing".
"""

import logging
from collections.abc import Container, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from google.protobuf.message import DecodeError

from headend.events.validation import parse_record
from headend.renderer.entries import RenderContext
from headend.renderer.inputs import UNKNOWN_MACHINE, Layout
from headend.renderer.keys import Purpose
from headend.v1.events_pb2 import HoldRecord
from headend.v1.layout_pb2 import ROLE_EDGE
from headend.v1.renderer_pb2 import LocateArchiveResponse, Peer, Retention, WatchConfigResponse

log = logging.getLogger(__name__)


class Held(NamedTuple):
    """Says which range one hold keeps, and until when. Times are in nanoseconds."""

    start: int
    end: int
    expiry: int | None = None  # for one that is released: the end of its grace period


_EVERYTHING = Held(0, 253_402_300_799 * 10**9)


class Holds:
    """Keeps the holds by stream. A released one counts until its grace period is over at `now`."""

    def __init__(self, grace: timedelta) -> None:
        self.now = 0  # in nanoseconds
        self._grace = grace // timedelta(microseconds=1) * 1_000
        self._by_stream: dict[str, dict[str, Held]] = {}
        self._expiries: dict[str, int] = {}  # by key

    def of(self, name: str) -> Sequence[Held]:
        return sorted(held.values(), key=lambda hold: hold[:2]) if (held := self._by_stream.get(name)) else ()

    def streams(self) -> Container[str]:
        """Returns a live view of the streams that have a hold."""
        return self._by_stream.keys()

    def all_keys(self) -> list[str]:
        return [key for held in self._by_stream.values() for key in held]

    def any_expired(self) -> bool:
        return any(expiry <= self.now for expiry in self._expiries.values())

    def expire(self) -> list[str]:
        """Drops the holds whose grace period is over, and returns their streams."""
        return [self.take(key, None) for key in [key for key, expiry in self._expiries.items() if expiry <= self.now]]

    def take(self, key: str, value: bytes | None) -> str:
        """Takes in the record under `hold/KEY`, and returns its stream. An unreadable one holds the whole archive."""
        name = key.rpartition("/")[0]
        held = self._by_stream.setdefault(name, {})
        if value is None:
            held.pop(key, None)
        else:
            try:
                held[key] = self._parse(key, value)
            except DecodeError:
                log.warning("skipped the unreadable record of the hold %r", key)
                held.setdefault(key, _EVERYTHING)
        if key in held and (expiry := held[key].expiry) is not None:
            self._expiries[key] = expiry
        else:
            self._expiries.pop(key, None)
        if not held:
            del self._by_stream[name]
        return name

    def _parse(self, key: str, value: bytes) -> Held:
        hold = parse_record(HoldRecord, key, value).hold
        expiry = hold.release_time.ToNanoseconds() + self._grace if hold.HasField("release_time") else None
        return Held(hold.start_time.ToNanoseconds(), hold.end_time.ToNanoseconds(), expiry)


def with_holds(
    name: str, entries: Mapping[str, bytes], holds: Sequence[Held], context: RenderContext, *, takes_links: bool
) -> dict[str, bytes]:
    """Returns a stream's entries with its holds. Each machine that has its archive serves it, whatever its role.

    `takes_links` is false for a name that no stream has, since a link ends when its stream is deleted or renamed.
    """
    changed = dict(entries)
    for streamer, entry in entries.items():
        frame = WatchConfigResponse.FromString(entry)
        config = frame.streams[0]
        if config.role == ROLE_EDGE:
            continue
        for hold in holds:
            held = config.holds.add()
            held.start_time.FromNanoseconds(hold.start)
            held.end_time.FromNanoseconds(hold.end)
        if config.HasField("retention"):
            config.retention.CopyFrom(
                Retention(outside_holds=config.retention, unaccounted=config.retention.unaccounted)
            )
        if name in context.machines.get(streamer, UNKNOWN_MACHINE).archives:
            context.keys.serve_archive(config)
            config.link_keys[:] = context.keys.link_keys if takes_links else ()
        changed[streamer] = frame.SerializeToString()
    return changed


def held_copies(name: str, layout: Layout, context: RenderContext) -> dict[str, Peer]:
    """Returns the machines that `with_holds` has serve a stream's archive."""
    peers = {}
    for holder in layout.holders:
        machine = context.machines.get(holder.streamer, UNKNOWN_MACHINE)
        if name in machine.archives:
            url, rtsp_url, archive_url = machine.settings.address
            peers[holder.streamer] = Peer(streamer=holder.streamer, url=url, rtsp_url=rtsp_url, archive_url=archive_url)
    return peers


def add_held_copies(located: LocateArchiveResponse, name: str, layout: Layout, context: RenderContext) -> None:
    """Adds the machines that serve a stream's archive only because it is on hold, and those that are not online."""
    listed, copies = {peer.streamer for peer in located.peers}, held_copies(name, layout, context)
    located.archive_key = context.keys.of(Purpose.ARCHIVE, name)
    located.peers.extend(peer for streamer, peer in copies.items() if streamer not in listed)
    absent = {other for other, machine in context.machines.items() if not machine.online and name in machine.archives}
    located.absent_streamers[:] = sorted(absent - listed - copies.keys())
