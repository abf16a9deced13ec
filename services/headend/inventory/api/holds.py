"""Placing, releasing and listing holds, and telling which machines have applied each."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from sqlalchemy import Connection, func, select

from headend.inventory.storage.former_names import former_names
from headend.inventory.storage.holds import find_hold, names_of, put_hold
from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.store import Write
from headend.inventory.storage.tables import HOLD, STREAM, STREAMER
from headend.model import bounds
from headend.model.names import valid_stream_name
from headend.rpc.refusal import checked, exhausted, invalid, not_found
from headend.serving import paging
from headend.v1.hold_pb2 import Hold
from headend.v1.inventory_pb2 import ListHoldsRequest, ListHoldsResponse, ReportStatusRequest
from headend.v1.streamer_pb2 import StreamerStatus
from headend.wire.unreadable import archive_names

_DEFAULT_PAGE_SIZE = 100
_MAX_PAGE_SIZE = 250  # with the longest notes, a page stays under gRPC's 4 MiB
_YEAR_2100 = 4_102_444_800


def create(write: Write, given: Hold) -> Hold:
    """Place a hold on a stream that is declared, was deleted lately, or has an archive on some machine."""
    name = checked("hold.stream", given.stream, valid_stream_name)
    _check(given)
    name = next((row.renamed_to for row in write.rows(STREAM, [name]) if row.renamed_to), name)
    if not (any(write.rows(STREAM, [name])) or any(_machines_with(write.sql, {name}))):
        raise not_found("stream or archive", name)
    in_force = write.sql.execute(select(func.count()).where(HOLD.c.stream == name, ~HOLD.c.released)).scalar_one()
    if in_force >= bounds.MAX_HOLDS:
        raise exhausted(f"{name} has {bounds.MAX_HOLDS:,} holds, which is the limit: replace some by one longer hold")
    hold = Hold(
        id=secrets.token_hex(8),
        stream=name,
        former_streams=sorted(former_names(write.sql, name)),
        start_time=given.start_time,
        end_time=given.end_time,
        note=given.note,
        create_time=timestamp(write.now),
        revision=write.revision,
    )
    put_hold(write, hold)
    return hold


def release(write: Write, hold_id: str) -> Hold:
    """Release a hold. Releasing it again changes nothing."""
    hold = find_hold(write.sql, hold_id) if hold_id.isascii() and hold_id.isalnum() else None
    if hold is None:
        raise not_found("hold", hold_id)
    if not hold.HasField("release_time"):
        hold.release_time.CopyFrom(timestamp(write.now))
        put_hold(write, hold)
    return hold


def page(sql: Connection, request: ListHoldsRequest) -> ListHoldsResponse:
    size = paging.page_size(request.page_size, _DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE)
    asked = f"{request.stream} {request.show_released}"
    query = select(HOLD.c.hold).where(HOLD.c.id > paging.key_after(request.page_token, asked))
    if request.stream:
        query = query.where(HOLD.c.stream == checked("stream", request.stream, valid_stream_name))
    if not request.show_released:
        query = query.where(~HOLD.c.released)
    holds = [Hold.FromString(stored) for stored in sql.scalars(query.order_by(HOLD.c.id).limit(size + 1))]
    token = paging.page_token(holds[size - 1].id, asked) if len(holds) > size else ""
    _add_confirmations(sql, holds[:size])
    return ListHoldsResponse(holds=holds[:size], next_page_token=token)


def _check(given: Hold) -> None:
    for field, time in (("start_time", given.start_time), ("end_time", given.end_time)):
        if not given.HasField(field):  # type: ignore[arg-type]
            raise invalid(f"hold.{field}", "is required")
        if not (0 <= time.seconds < _YEAR_2100 and 0 <= time.nanos < 10**9):
            raise invalid(f"hold.{field}", "must lie in the years 1970 to 2099")
    if given.start_time.ToNanoseconds() >= given.end_time.ToNanoseconds():
        raise invalid("hold.end_time", "must be after start_time")
    if len(given.note) > bounds.MAX_TITLE_LENGTH:
        raise invalid("hold.note", f"must be at most {bounds.MAX_TITLE_LENGTH:,} characters")


def _add_confirmations(sql: Connection, holds: Sequence[Hold]) -> None:
    """Name each machine with an archive of a hold's stream as confirmed or not.

    A config of the hold's revision or a later one either has the hold or does not mention the stream, and then the
    machine deletes nothing of it.
    """
    machines: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
    for name, streamer, applied in _machines_with(sql, {name for hold in holds for name in names_of(hold)}):
        machines[name].add((streamer, applied))
    for hold in holds:
        for streamer, applied in sorted({machine for name in names_of(hold) for machine in machines[name]}):
            (hold.confirmed_streamers if applied >= hold.revision else hold.unconfirmed_streamers).append(streamer)


def _machines_with(sql: Connection, names: Set[str]) -> Iterator[tuple[str, str, int]]:
    """Yield each archive of these streams: the stream, its machine, and the revision of that machine's config."""
    rows = sql.execute(select(STREAMER.c.name, STREAMER.c.status, STREAMER.c.latest)).all() if names else ()
    for streamer, status, latest in rows:
        for name in names & archive_names(StreamerStatus.FromString(status)):
            yield name, streamer, ReportStatusRequest.FromString(latest).config_revision
