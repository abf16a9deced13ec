"""How much one caller, and all callers together, may ask of one process.

A caller is a token, or else an address. A whole fleet may stand behind one address, so the calls that a fleet or its
viewers make have wide lanes of their own, which nothing else can use up.
"""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import grpc
from google.protobuf.message import Message

from headend.model import bounds
from headend.rpc.refusal import RefusalError

CALLS_PER_SECOND = 1_000
CALLS_BURST = 20_000
FLEET_CALLS_PER_SECOND = 10_000
FLEET_CALLS_BURST = 50_000
REPORTS_PER_SECOND = 50
REPORTS_BURST = 500

MAX_OPEN_CALLS = 50_000
MAX_OPEN_CALLS_PER_CALLER = 20_000
MAX_CONFIG_WATCHES = 20_000
MAX_CONFIG_WATCHES_PER_CALLER = 10_000
MAX_CONFIG_WATCHES_PER_STREAMER = 32
MAX_LAYOUT_WATCHES = 256
MAX_LAYOUT_WATCHES_PER_CALLER = 64

# A request of tiny entries takes dozens of times its size once it is parsed. Small ones are bounded by their number.
SMALL_REQUEST_BYTES = 4 * 2**10
MAX_OPEN_BYTES = 16 * 2**20
MAX_OPEN_BYTES_PER_CALLER = 8 * 2**20
MAX_OPEN_REPORT_BYTES = 128 * 2**20
MAX_OPEN_REPORT_BYTES_PER_CALLER = 64 * 2**20

_FLEET_METHODS = ("ReportStatus", "WatchConfig", "LocateStream")
_FEW_CALLERS = 1_000


class Rate:
    """A token bucket for each key, kept as the time at which it will be full again."""

    def __init__(self, per_second: int, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second = per_second
        self._burst = burst
        self._clock = clock
        self._full_at: dict[Hashable, float] = {}
        self._tidy_at = _FEW_CALLERS

    def __str__(self) -> str:
        return f"the limit is {self._per_second:,} a second, after a burst of {self._burst:,}"

    def allows(self, key: Hashable) -> bool:
        now = self._clock()
        full_at = max(self._full_at.get(key, now), now)
        if (full_at - now) * self._per_second > self._burst - 0.5:
            return False
        self._full_at[key] = full_at + 1 / self._per_second
        if len(self._full_at) > self._tidy_at:
            self._full_at = {key: time for key, time in self._full_at.items() if time > now}
            self._tidy_at = max(_FEW_CALLERS, 2 * len(self._full_at))
        return True


class _Claim(NamedTuple):
    what: str
    holder: Hashable
    amount: int
    most: int


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._calls = Rate(CALLS_PER_SECOND, CALLS_BURST, clock)
        self._fleet_calls = Rate(FLEET_CALLS_PER_SECOND, FLEET_CALLS_BURST, clock)
        self._reports = Rate(REPORTS_PER_SECOND, REPORTS_BURST, clock)
        self._held: Counter[tuple[str, Hashable]] = Counter()

    @contextmanager
    def admit(self, caller: str, method: str, request: object) -> Iterator[None]:
        """Holds the call's share until the block ends, or raises RESOURCE_EXHAUSTED."""
        method = method.rpartition("/")[2]
        lane = method if method in _FLEET_METHODS else ""
        streamer = getattr(request, "streamer", "")[: bounds.MAX_NAME_LENGTH + 1] if lane else ""
        # First, so that one streamer's flood costs its neighbours behind the same address nothing.
        if method == "ReportStatus" and not self._reports.allows((caller, streamer)):
            raise exhausted(f"too many reports for this streamer: {self._reports}")
        rate = self._fleet_calls if lane else self._calls
        if not rate.allows((caller, lane)):
            raise exhausted(f"too many calls from this caller: {rate}")
        size = request.ByteSize() if isinstance(request, Message) else 0
        claims = [*_places(caller, method, lane, streamer), *_room(caller, method, size)]
        for what, holder, amount, most in claims:
            if self._held[what, holder] + amount > most:
                raise exhausted(f"too many {what}: the limit is {most:,}")
        for what, holder, amount, _ in claims:
            self._held[what, holder] += amount
        try:
            yield
        finally:
            for what, holder, amount, _ in claims:
                self._held[what, holder] -= amount
                if not self._held[what, holder]:
                    del self._held[what, holder]


def _places(caller: str, method: str, lane: str, streamer: str) -> Iterator[_Claim]:
    if method == "WatchConfig":
        yield _Claim("watches of this streamer's config", (caller, streamer), 1, MAX_CONFIG_WATCHES_PER_STREAMER)
        yield _Claim("config watches from this caller", caller, 1, MAX_CONFIG_WATCHES_PER_CALLER)
        yield _Claim("config watches on this server", None, 1, MAX_CONFIG_WATCHES)
    elif method == "WatchAssignments":
        yield _Claim("layout watches from this caller", caller, 1, MAX_LAYOUT_WATCHES_PER_CALLER)
        yield _Claim("layout watches on this server", None, 1, MAX_LAYOUT_WATCHES)
    else:
        yield _Claim("open calls from this caller", (caller, lane), 1, MAX_OPEN_CALLS_PER_CALLER)
        yield _Claim("open calls on this server", lane, 1, MAX_OPEN_CALLS)


def _room(caller: str, method: str, size: int) -> Iterator[_Claim]:
    if size <= SMALL_REQUEST_BYTES:
        return
    if method == "ReportStatus":
        yield _Claim("bytes in open reports from this caller", caller, size, MAX_OPEN_REPORT_BYTES_PER_CALLER)
        yield _Claim("bytes in open reports on this server", None, size, MAX_OPEN_REPORT_BYTES)
    else:
        yield _Claim("bytes in open calls from this caller", caller, size, MAX_OPEN_BYTES_PER_CALLER)
        yield _Claim("bytes in open calls on this server", None, size, MAX_OPEN_BYTES)


def address_of(peer: str) -> str:
    """gRPC's name for a peer without the port, which is new with every connection."""
    return peer.rpartition(":")[0]


def exhausted(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
