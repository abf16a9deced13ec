"""The longer retentions that a stream had, each of which holds for the grace period after it was shortened. Pure.

A stream's row stores them as a serialized `StreamRecord` with no other field, longest and oldest first. One ends by a
write of inventory, never by a renderer's or an agent's clock: a machine that has not heard of an undo has then not
heard of the end either, and keeps the recordings.
"""

from typing import Any, NamedTuple

from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.store import AnyRow
from headend.v1.events_pb2 import StreamRecord
from headend.v1.inventory_pb2 import PendingRetention
from headend.v1.stream_pb2 import Stream

MOST_REMEMBERED = 16


class Earlier(NamedTuple):
    """One earlier retention, in microseconds, and when it was shortened."""

    retention: int
    shorten_time: float | None  # None for the last retention of a stream that does not record


def of_row(row: AnyRow) -> list[Earlier]:
    if not row.earlier_retentions:
        return []
    return [
        Earlier(
            each.retention.ToMicroseconds(),
            each.shorten_time.ToMicroseconds() / 1e6 if each.HasField("shorten_time") else None,
        )
        for each in StreamRecord.FromString(row.earlier_retentions).earlier_retentions
    ]


def columns(earlier: list[Earlier]) -> dict[str, Any]:
    """Return the columns of a stream's row that hold these retentions."""
    if not earlier:
        return {"earlier_retentions": None, "shorten_time": None}
    record = StreamRecord()
    for retention, time in earlier:
        entry = record.earlier_retentions.add(shorten_time=None if time is None else timestamp(time))
        entry.retention.FromMicroseconds(retention)
    return {"earlier_retentions": record.SerializeToString(), "shorten_time": earlier[0].shorten_time}


def after_edit(old: AnyRow | None, settings: bytes, now: float) -> list[Earlier]:
    """Return the retentions that still hold once a stream's row gets new settings."""
    if old is None:
        return []
    earlier, was, new = of_row(old), _retention(old.settings), _retention(settings)
    if was is not None:
        earlier.append(Earlier(was, None))
    if new is None:
        return earlier
    earlier = [Earlier(retention, time or now) for retention, time in earlier if retention > new]
    if len(earlier) > MOST_REMEMBERED:
        # The two that are closest in time become the longer retention at the later time, which loses nothing.
        at = min(
            range(1, len(earlier)), key=lambda i: (earlier[i].shorten_time or 0) - (earlier[i - 1].shorten_time or 0)
        )
        earlier[at - 1 : at + 1] = [Earlier(earlier[at - 1].retention, earlier[at].shorten_time)]
    return earlier


def after_expiry(row: AnyRow, due: float) -> list[Earlier]:
    """Return a row's retentions without those that were shortened at or before `due`."""
    return [each for each in of_row(row) if each.shorten_time is None or each.shorten_time > due]


def pending(row: AnyRow, grace_seconds: float) -> PendingRetention | None:
    """Return how long a stream's archive is still kept, and until when, or None if no retention waits."""
    earlier = of_row(row)
    if not earlier or earlier[-1].shorten_time is None:
        return None
    result = PendingRetention(effective_time=timestamp(max(time or 0 for _, time in earlier) + grace_seconds))
    result.kept.FromMicroseconds(earlier[0].retention)
    return result


def _retention(settings: bytes) -> int | None:
    stream = Stream.FromString(settings)
    return stream.dvr.retention.ToMicroseconds() if stream.HasField("dvr") else None
