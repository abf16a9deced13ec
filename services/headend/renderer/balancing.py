"""Which of several streamers gets the next viewer. Pure: time is an argument.

A report comes only every few seconds, and all who arrive in between would go to the streamer that was last the idlest.
So each viewer that is sent counts against its streamer at once, and fades out as the reports take it in.
"""

from collections.abc import Mapping, Sequence

from headend.renderer.inputs import Machine

HALF_LIFE_SECONDS = 15.0
ASSUMED_NETWORK_KBPS = 1_000_000  # of a streamer with no network limit
_LEAST_IDLE_CPU_PERCENT = 2.0
_FORGOTTEN_SECONDS = 20 * HALF_LIFE_SECONDS


class Balancer:
    """Remembers the traffic that it has lately sent to each streamer."""

    def __init__(self) -> None:
        self._sent: dict[str, tuple[float, float]] = {}  # kbit/s, and as of when
        self._prune_time = 0.0

    def choose(self, names: Sequence[str], machines: Mapping[str, Machine], kbps: int, now: float) -> str:
        """Returns the least loaded of `names` for a viewer who takes `kbps`. The first wins a tie."""
        return min(names, key=lambda name: self._load(name, machines[name], kbps, now))

    def note_viewer(self, name: str, kbps: int, now: float) -> None:
        self._sent[name] = self._recent(name, now) + kbps, now
        if now >= self._prune_time:
            self._sent = {each: sent for each, sent in self._sent.items() if now - sent[1] < _FORGOTTEN_SECONDS}
            self._prune_time = now + _FORGOTTEN_SECONDS

    def _load(self, name: str, machine: Machine, kbps: int, now: float) -> tuple[bool, float]:
        """Returns whether the viewer would put it over a limit, and its share of traffic, weighted by its idle CPU."""
        load, limits = machine.load, machine.streamer.limits
        traffic = max(load.network_kbps, load.viewers * kbps) + self._recent(name, now) + kbps
        share = traffic / max(ASSUMED_NETWORK_KBPS if limits.network_kbps is None else limits.network_kbps, 1)
        over = share > 1 or load.cpu_percent > limits.cpu_percent
        return over, share / max(100 - load.cpu_percent, _LEAST_IDLE_CPU_PERCENT)

    def _recent(self, name: str, now: float) -> float:
        kbps, then = self._sent.get(name, (0.0, now))
        return float(kbps * 0.5 ** ((now - then) / HALF_LIFE_SECONDS))
