"""A machine's smoothed load, never mixing what was measured under different sets of roles."""

from dataclasses import dataclass

SETTLE_SECONDS = 1.0  # starting and stopping streams costs more than running them
SAMPLE_SECONDS = 2.0
SMOOTHING_SAMPLES = 5


@dataclass(frozen=True, slots=True)
class Counters:
    """Totals that the system has kept since it started."""

    busy_seconds: float
    cpu_seconds: float
    network_bytes: int


@dataclass(frozen=True, slots=True)
class Load:
    """A machine's use of its processors and its network."""

    cpu_percent: float
    network_kbps: float


class LoadMeter:
    """Turns readings of `Counters` into a moving average."""

    def __init__(self) -> None:
        self.load: Load | None = None  # unknown from a change of roles until a sample has been taken after it
        self.due = 0.0
        self._start: tuple[float, Counters] | None = None
        self._samples = 0

    def restart(self, now: float) -> None:
        """Discard the samples, because the machine's roles have changed."""
        self.load, self._start, self._samples, self.due = None, None, 0, now + SETTLE_SECONDS

    def count(self, counters: Counters, now: float) -> None:
        """Take a reading. Call it when `due` has come."""
        if self._start is not None and counters.cpu_seconds > self._start[1].cpu_seconds:
            then, before = self._start
            busy = (counters.busy_seconds - before.busy_seconds) / (counters.cpu_seconds - before.cpu_seconds)
            cpu = min(max(100 * busy, 0.0), 100.0)
            # An interface that goes away takes its count with it.
            network = max(counters.network_bytes - before.network_bytes, 0) * 8 / 1000 / (now - then)
            self._samples = min(self._samples + 1, SMOOTHING_SAMPLES)
            old = self.load or Load(cpu, network)
            self.load = Load(
                old.cpu_percent + (cpu - old.cpu_percent) / self._samples,
                old.network_kbps + (network - old.network_kbps) / self._samples,
            )
        self._start, self.due = (now, counters), now + SAMPLE_SECONDS
