"""Which times a machine should hold, and which of them it lacks. It does no I/O; times are in microseconds."""

from collections.abc import Iterable
from datetime import timedelta

from headend.archive import timeline
from headend.archive.fmp4 import SECOND
from headend.client.config import retention_of
from headend.v1.renderer_pb2 import StreamConfig

Range = tuple[int, int]

TOLERANCE = timeline.TOLERANCE // timedelta(microseconds=1)
END_OF_TIME = 10**11 * SECOND  # no segment's name is later


def oldest_kept(config: StreamConfig, now: int) -> int:
    """Return the time before which retention deletes all that is not on hold."""
    retention = retention_of(config)
    if (max_age := retention.max_age.ToMicroseconds()) > 0:
        return max(0, now - max_age)
    return END_OF_TIME if retention.HasField("delete_time") and retention.delete_time.ToMicroseconds() <= now else 0


def kept(config: StreamConfig, now: int, within: Range) -> list[Range]:
    """Return the parts of `within` that retention would not delete, or that are on hold."""
    holds = ((hold.start_time.ToMicroseconds(), hold.end_time.ToMicroseconds()) for hold in config.holds)
    ranges = [(oldest_kept(config, now), END_OF_TIME), *holds]
    return union((max(start, within[0]), min(end, within[1])) for start, end in ranges)


def union(ranges: Iterable[Range]) -> list[Range]:
    """Sort ranges, drop the empty ones, and join those that the timeline would show as one."""
    joined: list[Range] = []
    for start, end in sorted(each for each in ranges if each[0] < each[1]):
        if joined and start - joined[-1][1] <= TOLERANCE:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def lacking(theirs: Iterable[Range], ours: Iterable[Range]) -> list[Range]:
    """Return the parts of `theirs` that `ours` leaves out, in order, without those too short to count as a gap."""
    held, index, parts = union(ours), 0, []
    for start, end in union(theirs):
        while index < len(held) and held[index][0] < end:
            parts.append((start, held[index][0]))
            start = max(start, held[index][1])
            if start >= end:  # it may reach into the next as well
                break
            index += 1
        parts.append((start, end))
    return [(start, end) for start, end in parts if end - start > TOLERANCE]


def length(ranges: Iterable[Range]) -> int:
    return sum(end - start for start, end in ranges)
