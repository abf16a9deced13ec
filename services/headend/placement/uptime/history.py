"""Holds each stream's changes and the periods in which somebody watched, as the records of their topic. Pure.

A stream's changes stay encoded, in parts of a few kilobytes. So a change rewrites one small record, and a history
takes little more memory than its bytes. Streams that have always changed together share theirs.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import chain

from google.protobuf.message import DecodeError

from headend.eventlog.log import Record
from headend.events.topics import OBSERVED_PREFIX, STREAM_PREFIX
from headend.model import bounds
from headend.v1.uptime_pb2 import AVAILABILITY_ABSENT, ObservedRecord, UptimeChange, UptimeRecord

KEPT_MS = round(bounds.UPTIME_RETENTION.total_seconds() * 1000)
MAX_PERIODS = 1_000
MANY_RECORDS = 2_000  # `take_records` sorts more than these, which takes a while

_KEYS_PER_SORT = 5_000  # no other thread runs during one
_PART_BYTES = 4_000
_MOST_PARTS = bounds.MAX_UPTIME_BYTES_PER_STREAM // _PART_BYTES


class History:
    """The history of all streams. Every edit is noted for `take_records`."""

    def __init__(self) -> None:
        self.parts: dict[str, tuple[bytes, ...]] = {}  # by stream, oldest first
        self.periods: list[tuple[int, int]] = []  # the start and the end of each, in order
        self._first_numbers: dict[str, int] = {}  # of the streams whose first part is not number 0
        self._unwritten: dict[str, bytes | None] = {}

    def load(self, values: Mapping[str, bytes], own: Callable[[str], str] = str) -> Generator[None, None, None]:
        """Take in the topic, and yield often. What lies before a missing or unreadable part is dropped.

        `own` gives the copy of a name that is in memory already.
        """
        later: dict[str, dict[int, bytes]] = {}
        readable: dict[bytes, tuple[bytes]] = {}
        for key, value in values.items():
            yield
            head, _, digits = key.rpartition("/")
            try:
                number = int(digits)
                if key.startswith(STREAM_PREFIX):
                    if (part := readable.get(value)) is None:
                        if not UptimeRecord.FromString(value).changes:
                            continue
                        part = readable[value] = (value,)
                    if number:
                        later.setdefault(own(head[len(STREAM_PREFIX) :]), {})[number] = part[0]
                    else:
                        self.parts[own(head[len(STREAM_PREFIX) :])] = part
                elif f"{head}/" == OBSERVED_PREFIX:
                    self.periods.append((number, max(number, ObservedRecord.FromString(value).end_ms)))
            except (DecodeError, ValueError):
                continue
        self.periods.sort()
        for name, found in later.items():
            yield
            found.update(enumerate(self.parts.get(name, ())))
            first = last = max(found)
            while first - 1 in found:
                first -= 1
            self.parts[name], self._first_numbers[name] = tuple(map(found.pop, range(first, last + 1))), first
            self._unwritten.update((_key(name, number), None) for number in found)

    def last(self, name: str) -> UptimeChange | None:
        parts = self.parts.get(name)
        return UptimeRecord.FromString(parts[-1]).changes[-1] if parts else None

    def changes(self, name: str, start_ms: int) -> list[UptimeChange]:
        """Return the stream's changes in order, from some time before `start_ms` if the history reaches that far."""
        found: list[UptimeChange] = []
        for part in reversed(self.parts.get(name, ())):
            found[:0] = UptimeRecord.FromString(part).changes
            if len(found) > 2 and found[2].time_ms <= start_ms:  # two more tell whether the stream was just enabled
                break
        return found

    def add(self, names: Sequence[str], *changes: UptimeChange) -> None:
        """Append changes to streams that have equal parts, and go on sharing them. None may precede the last."""
        parts = self.parts.get(names[0], ())
        encoded = UptimeRecord(changes=changes).SerializeToString()
        if parts and len(parts[-1]) + len(encoded) <= _PART_BYTES:
            parts = (*parts[:-1], parts[-1] + encoded)  # two encoded messages in a row are their merger
        else:
            parts = (*parts, encoded)
        last, firsts = len(parts) - 1, self._first_numbers
        for name in names:
            self.parts[name] = parts
            self._unwritten[f"{STREAM_PREFIX}{name}/{firsts.get(name, 0) + last}"] = parts[-1]
        for name in names if len(parts) > _MOST_PARTS else ():
            self._drop_oldest(name, len(parts) - _MOST_PARTS)

    def alike(self, names: Iterable[str]) -> Iterable[list[str]]:
        """Group streams by their parts."""
        groups: defaultdict[int, list[str]] = defaultdict(list)
        for name in names:
            groups[id(self.parts.get(name))].append(name)
        return groups.values()

    def rename(self, old: str, new: str) -> None:
        """Give a history another name. It replaces that of a deleted stream which had the name."""
        self._drop_oldest(new, len(self.parts.get(new, ())))
        self.parts[new] = parts = self.parts[old]
        self._unwritten.update((_key(new, number), part) for number, part in enumerate(parts))
        self._drop_oldest(old, len(parts))

    def observe(self, start_ms: int, end_ms: int) -> None:
        """Note that all streams were watched in this period. It extends the last one if it begins before its end."""
        if self.periods and end_ms <= self.periods[-1][1]:
            return
        if self.periods and start_ms <= self.periods[-1][1]:
            start_ms, _ = self.periods.pop()
        self.periods.append((start_ms, end_ms))
        self._unwritten[f"{OBSERVED_PREFIX}{start_ms}"] = ObservedRecord(end_ms=end_ms).SerializeToString()

    def expire(
        self, now_ms: int, existing: Container[str], most_bytes: int = bounds.MAX_UPTIME_BYTES
    ) -> Generator[None, None, None]:
        """Forget what is too old, and then the oldest parts of the longest histories until all fit. It yields often."""
        oldest, size = now_ms - KEPT_MS, 0
        while self.periods and (self.periods[0][1] < oldest or len(self.periods) > MAX_PERIODS):
            self._unwritten[f"{OBSERVED_PREFIX}{self.periods.pop(0)[0]}"] = None
        longer = []
        for name in list(self.parts):
            yield
            parts, last = self.parts[name], None if name in existing else self.last(name)
            if last and last.video == AVAILABILITY_ABSENT and last.time_ms < oldest:
                self._drop_oldest(name, len(parts))
                continue
            while len(parts) > 1 and UptimeRecord.FromString(parts[1]).changes[0].time_ms <= oldest:
                self._drop_oldest(name, 1)
                parts = parts[1:]
            size += sum(map(len, parts))
            if len(parts) > 1:
                longer.append(name)
        for most in range(_MOST_PARTS - 1, 0, -1):
            for name in longer:
                if size <= most_bytes:
                    return
                if len(parts := self.parts[name]) > most:
                    size -= len(parts[0])
                    self._drop_oldest(name, 1)
                yield

    @property
    def unwritten(self) -> int:
        """How many records `take_records` would give."""
        return len(self._unwritten)

    def take_records(self) -> Iterator[Record]:
        """Return what has changed since the last call. It may be written in several appends, in this order.

        The periods come last, so that no time counts as observed before its changes are stored.
        """
        unwritten, self._unwritten = self._unwritten, {}
        periods = (f"{OBSERVED_PREFIX}{start}" for start, _ in self.periods)
        last = [Record(key, unwritten.pop(key)) for key in periods if key in unwritten]
        keys = _sorted_where_free(unwritten) if len(unwritten) > MANY_RECORDS else unwritten
        return chain((Record(key, unwritten[key]) for key in keys), last)

    def _drop_oldest(self, name: str, count: int) -> None:
        if count <= 0:
            return
        first = self._first_numbers.pop(name, 0)
        self._unwritten.update((_key(name, number), None) for number in range(first, first + count))
        if kept := self.parts[name][count:]:
            self.parts[name], self._first_numbers[name] = kept, first + count
        else:
            del self.parts[name]


def _sorted_where_free(values: Mapping[str, bytes | None]) -> Iterator[str]:
    """Return the keys of first parts in order, which no other record must precede, and then the rest as they are.

    Streams change by streamer. In that order, each record would rewrite another page of SQLite's index of keys.
    """
    firsts: list[str] = []
    others: list[str] = []
    for key, value in values.items():
        (firsts if value is not None and key.endswith("/0") else others).append(key)
    runs = [sorted(firsts[start : start + _KEYS_PER_SORT]) for start in range(0, len(firsts), _KEYS_PER_SORT)]
    return chain(merge(*runs), others)


def _key(name: str, number: int) -> str:
    return f"{STREAM_PREFIX}{name}/{number}"
