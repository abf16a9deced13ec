"""The few ways in which answers put names and reasons into words."""

from collections.abc import Iterable, Mapping

from headend.model.layout import Reason
from headend.model.wording import first_few

_MAX_NAMED = 3

_REJECTED = {
    Reason.NAMESPACE: "in another namespace",
    Reason.NODE_ROLE: "of another kind",
    Reason.NOT_APPROVED: "not approved",
    Reason.LABELS: "with labels that do not fit",
    Reason.NO_GPU: "without a GPU",
    Reason.NO_ARCHIVE: "without an archive disk",
    Reason.OLD_AGENT: "without an agent that knows the role",
    Reason.OFFLINE: "offline",
    Reason.SIGNAL_LOST: "with signal lost",
    Reason.CORDONED: "cordoned",
    Reason.CANNOT_WRITE: "with no disk that can be written",
    Reason.ALREADY_ASSIGNED: "with another role of this stream",
    Reason.STREAM_LIMIT: "at the stream limit",
    Reason.NETWORK_LIMIT: "short of network",
    Reason.DVR_LIMIT: "with a full archive",
    Reason.NO_ADDRESS: "without an address",
}


def some_names(names: Iterable[str]) -> str:
    """List the first few names in order, and count the rest."""
    return first_few(sorted(names), most=_MAX_NAMED)


def rejection_summary(reasons: Mapping[Reason, int]) -> str:
    """Say how many streamers were rejected for each reason, the nearest miss first."""
    counts = [f"{reasons[reason]:,} {_REJECTED[reason]}" for reason in reversed(Reason) if reason in reasons]
    return f"no streamer can take it ({', '.join(counts)})" if counts else "the cluster has no streamers"
