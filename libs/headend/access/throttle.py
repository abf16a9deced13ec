"""How much one caller, and all callers together, may ask of one process.

A caller is a token, or else an address. A whole fleet may stand behind one address, so the calls that a fleet or its
viewers make have large pools of their own, which nothing else can use up.
"""

import time
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext

from google.protobuf.message import Message

from headend.model import bounds
from headend.rpc.refusal import exhausted

CALLS_PER_SECOND = 1_000
CALLS_BURST = 20_000
FLEET_CALLS_PER_SECOND = 10_000
FLEET_CALLS_BURST = 50_000
REPORTS_PER_SECOND = 50
REPORTS_BURST = 500

MAX_OPEN_CALLS = 50_000
MAX_OPEN_CALLS_PER_CALLER = 20_000
MAX_CONFIG_WATCHES = 40_000
MAX_CONFIG_WATCHES_PER_CALLER = 20_000
MAX_CONFIG_WATCHES_PER_STREAMER = 32
MAX_REPORT_CALLS_PER_STREAMER = 32
MAX_LAYOUT_WATCHES = 256
MAX_LAYOUT_WATCHES_PER_CALLER = 64

# A request of tiny entries takes dozens of times its size once it is parsed. Small ones are bounded by their number.
SMALL_REQUEST_BYTES = 4 * 2**10
MAX_OPEN_BYTES = 16 * 2**20
MAX_OPEN_BYTES_PER_CALLER = 8 * 2**20
MAX_OPEN_REPORT_BYTES = 128 * 2**20
MAX_OPEN_REPORT_BYTES_PER_CALLER = 64 * 2**20

_FLEET_METHODS = ("ReportStatus", "WatchConfig", "LocateStream", "LocateClient")
_FEW_CALLERS = 1_000
_NOTHING_HELD = nullcontext()


class Rate:
    """A token bucket for each key, kept as the time at which it will be full again."""

    def __init__(self, per_second: int, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second = per_second
        self._burst = burst
        self._clock = clock
        self._full_at: dict[Hashable, float] = {}
        self._prune_at = _FEW_CALLERS

    def __str__(self) -> str:
        return f"the limit is {self._per_second:,} a second, after a burst of {self._burst:,}"

    def allows(self, key: Hashable) -> bool:
        """Take one token from the key's bucket, and tell whether there was one."""
        now = self._clock()
        if (full_at := self._full_at.get(key, now)) < now:
            full_at = now
        elif (full_at - now) * self._per_second > self._burst - 0.5:
            return False
        self._full_at[key] = full_at + 1 / self._per_second
        if len(self._full_at) > self._prune_at:
            self._full_at = {key: time for key, time in self._full_at.items() if time > now}
            self._prune_at = max(_FEW_CALLERS, 2 * len(self._full_at))
        return True


# What is counted and whose it is, how much of it one call takes, and the most there may be.
_Claim = tuple[tuple[str, Hashable], int, int]


class _Reservation:
    """Holds a call's claims against the limits for the length of a block.

    It is a class because a generator's context manager would be a good part of the cost of a heartbeat.
    """

    __slots__ = ("_claims", "_held")

    def __init__(self, held: dict[tuple[str, Hashable], int], claims: tuple[_Claim, ...]) -> None:
        self._held, self._claims = held, claims

    def __enter__(self) -> None:
        held = self._held
        for key, amount, most in self._claims:
            if held.get(key, 0) + amount > most:
                raise exhausted(f"too many {key[0]}: the limit is {most:,}")
        for key, amount, _ in self._claims:
            held[key] = held.get(key, 0) + amount

    def __exit__(self, *_: object) -> None:
        held = self._held
        for key, amount, _most in self._claims:
            if left := held.pop(key) - amount:
                held[key] = left


class Throttle:
    """Limits the rate of gRPC calls, and the number and size of those that are open."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._calls = Rate(CALLS_PER_SECOND, CALLS_BURST, clock)
        self._fleet_calls = Rate(FLEET_CALLS_PER_SECOND, FLEET_CALLS_BURST, clock)
        self._reports = Rate(REPORTS_PER_SECOND, REPORTS_BURST, clock)
        self._held: dict[tuple[str, Hashable], int] = {}

    def admit(self, caller: str, method: str, request: object) -> AbstractContextManager[None]:
        """Holds the call's reservation until the block ends, or raises RESOURCE_EXHAUSTED."""
        method = method.rpartition("/")[2]
        pool = method if method in _FLEET_METHODS else ""
        streamer = getattr(request, "streamer", "")[: bounds.MAX_NAME_LENGTH + 1] if pool else ""
        if method == "ReportStatus":
            self._count_report(caller, streamer)
        else:
            self._count_call(caller, pool)
        size = request.ByteSize() if isinstance(request, Message) else 0
        return _Reservation(
            self._held, _call_claims(caller, method, pool, streamer) + _byte_claims(caller, method, size)
        )

    def admit_reporting(self, caller: str, *, one_streamer: bool) -> AbstractContextManager[None]:
        """Like `admit`, for a `KeepReporting` call. With `one_streamer`, the caller's token is a streamer's."""
        self._count_call(caller, "KeepReporting")
        claims = _call_claims(caller, "KeepReporting", "KeepReporting", "")
        if one_streamer:
            claims += ((("open report calls of this streamer", caller), 1, MAX_REPORT_CALLS_PER_STREAMER),)
        return _Reservation(self._held, claims)

    def admit_report(self, caller: str, streamer: str, size: int) -> AbstractContextManager[None]:
        """Like `admit`, for one report on such a call. It draws on the same allowances as a `ReportStatus`."""
        self._count_report(caller, streamer[: bounds.MAX_NAME_LENGTH + 1])
        if size <= SMALL_REQUEST_BYTES:
            return _NOTHING_HELD
        return _Reservation(self._held, _byte_claims(caller, "ReportStatus", size))

    def _count_report(self, caller: str, streamer: str) -> None:
        # First, so that one streamer's flood costs its neighbours behind the same address nothing.
        if not self._reports.allows((caller, streamer)):
            raise exhausted(f"too many reports for this streamer: {self._reports}")
        self._count_call(caller, "ReportStatus")

    def _count_call(self, caller: str, pool: str) -> None:
        rate = self._fleet_calls if pool else self._calls
        if not rate.allows((caller, pool)):
            raise exhausted(f"too many calls from this caller: {rate}")


def _call_claims(caller: str, method: str, pool: str, streamer: str) -> tuple[_Claim, ...]:
    if method == "WatchConfig":
        return (
            (("watches of this streamer's config", (caller, streamer)), 1, MAX_CONFIG_WATCHES_PER_STREAMER),
            (("config watches from this caller", caller), 1, MAX_CONFIG_WATCHES_PER_CALLER),
            (("config watches on this server", None), 1, MAX_CONFIG_WATCHES),
        )
    if method == "WatchAssignments":
        return (
            (("layout watches from this caller", caller), 1, MAX_LAYOUT_WATCHES_PER_CALLER),
            (("layout watches on this server", None), 1, MAX_LAYOUT_WATCHES),
        )
    return (
        (("open calls from this caller", (caller, pool)), 1, MAX_OPEN_CALLS_PER_CALLER),
        (("open calls on this server", pool), 1, MAX_OPEN_CALLS),
    )


def _byte_claims(caller: str, method: str, size: int) -> tuple[_Claim, ...]:
    if size <= SMALL_REQUEST_BYTES:
        return ()
    if method == "ReportStatus":
        return (
            (("bytes in open reports from this caller", caller), size, MAX_OPEN_REPORT_BYTES_PER_CALLER),
            (("bytes in open reports on this server", None), size, MAX_OPEN_REPORT_BYTES),
        )
    return (
        (("bytes in open calls from this caller", caller), size, MAX_OPEN_BYTES_PER_CALLER),
        (("bytes in open calls on this server", None), size, MAX_OPEN_BYTES),
    )


def address_of(peer: str) -> str:
    """gRPC's name for a peer without the port, which is new with every connection."""
    return peer.rpartition(":")[0]
