"""The few ways in which answers put numbers and names into words."""

from collections.abc import Iterable, Mapping

from headend.model.layout import Reason

_MOST_NAMED = 3

_TURNED_DOWN = {
    Reason.NAMESPACE: "in another namespace",
    Reason.NODE_ROLE: "of another kind",
    Reason.NOT_APPROVED: "not approved",
    Reason.LABELS: "with labels that do not fit",
    Reason.NO_GPU: "without a GPU",
    Reason.NO_ARCHIVE: "without an archive disk",
    Reason.OFFLINE: "offline",
    Reason.SIGNAL_LOST: "with signal lost",
    Reason.CORDONED: "cordoned",
    Reason.ALREADY_ASSIGNED: "with another role of this stream",
    Reason.STREAM_LIMIT: "at the stream limit",
    Reason.NETWORK_LIMIT: "short of network",
    Reason.DVR_LIMIT: "with a full archive",
    Reason.NO_ADDRESS: "without an address",
}


def some(names: Iterable[str]) -> str:
    names = sorted(names)
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def turned_down(reasons: Mapping[Reason, int]) -> str:
    """The nearest miss first."""
    counts = [f"{reasons[reason]:,} {_TURNED_DOWN[reason]}" for reason in reversed(Reason) if reason in reasons]
    return f"no streamer can take it ({', '.join(counts)})" if counts else "the cluster has no streamers"
