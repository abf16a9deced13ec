"""Decides how often thumbnails are made anew, so that all of them together keep within a share of one core. Pure."""

CPU_SHARE = 0.05
SHORTEST_PERIOD_SECONDS = 2.0
WIDTH = 320
_WATCHED_SECONDS = 60.0  # a stream that nobody has asked for in this time has left every wall


class RefreshPeriod:
    """Knows what the thumbnail of each watched stream costs. The period is the time in which the share pays for all."""

    def __init__(self) -> None:
        self._costs: dict[str, float] = {}
        self._asked: dict[str, float] = {}

    @property
    def seconds(self) -> float:
        return max(sum(self._costs.values()) / CPU_SHARE, SHORTEST_PERIOD_SECONDS)

    def asked(self, stream: str, now: float) -> None:
        self._asked[stream] = now

    def made(self, stream: str, cpu_seconds: float) -> None:
        if stream in self._asked:
            self._costs[stream] = cpu_seconds

    def forget_unwatched(self, now: float) -> list[str]:
        """Stop counting the streams that nobody asks for, and return their names."""
        unwatched = [stream for stream, asked in self._asked.items() if now - asked > _WATCHED_SECONDS]
        for stream in unwatched:
            del self._asked[stream]
            self._costs.pop(stream, None)
        return unwatched
