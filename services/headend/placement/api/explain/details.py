"""One streamer's verdict, with the numbers behind it and in words."""

from headend.model.labels import preferences_met
from headend.model.layout import Reason, Role
from headend.model.wording import counted
from headend.placement.api.wording import some_names
from headend.placement.planner.queries.fill import predicted_fill
from headend.placement.planner.queries.verdicts import Verdict, projection
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState
from headend.v1 import explanation_pb2 as pb
from headend.v1.layout_pb2 import REASON_UNSPECIFIED
from headend.wire.layout import REASON_TO_PROTO

_REASON_TEXTS = {
    Reason.NOT_APPROVED: "is not approved",
    Reason.NO_GPU: "reports no GPU, and the stream transcodes on one",
    Reason.NO_ARCHIVE: "reports no archive disk",
    Reason.OLD_AGENT: "has no agent that knows the role: upgrade it",
    Reason.OFFLINE: "is offline",
    Reason.SIGNAL_LOST: "has lost its signal",
    Reason.CORDONED: "is cordoned",
    Reason.CANNOT_WRITE: "cannot write: every archive disk is full, read-only or gone",
    Reason.NO_ADDRESS: "has no address at which its peers could read the archive",
}


def counted_or_edge(verdict: Verdict, stream: StreamState, role: Role) -> pb.Verdict:
    """Build the message for a verdict on a counted role or an edge role."""
    streamer, reason = verdict.streamer, verdict.reason
    message = _numbers(verdict, stream.name, projection(streamer, stream, role))
    message.preferences_met = preferences_met(stream.constraints[role].labels, streamer.node_class.labels)
    if role is not Role.EDGE and stream.fill(role) and (fill := predicted_fill(streamer, stream, role)) is not None:
        message.predicted_dvr_percent = fill
    if reason:
        message.detail = _refusal(reason, streamer, stream, role, message)
    elif role is Role.EDGE:
        message.detail = "fits, and pulls the stream when a viewer asks" if verdict.holds else "fits"
    else:
        message.detail = _ranking_text(verdict, stream, role, message)
    return message


def remnant(verdict: Verdict, stream: str) -> pb.Verdict:
    """Build the message for a verdict on a streamer that holds earlier recordings of the stream."""
    message = _numbers(verdict, stream, projection(verdict.streamer))
    if verdict.reason:
        message.detail = f"has recordings, and {_REASON_TEXTS.get(verdict.reason, 'is an edge')}"
    else:
        message.detail = "has recordings"
    return message


def _numbers(verdict: Verdict, stream: str, projected: tuple[float, float]) -> pb.Verdict:
    streamer, limits = verdict.streamer, verdict.streamer.settings.limits
    return pb.Verdict(
        streamer=streamer.name,
        holds=verdict.holds,
        reason=REASON_TO_PROTO[verdict.reason] if verdict.reason else REASON_UNSPECIFIED,
        rank=verdict.rank,
        streams=len(streamer.held),
        stream_limit=limits.streams,
        network_kbps=projected[0],
        network_limit_kbps=limits.network_kbps,
        cpu_percent=projected[1],
        cpu_limit_percent=limits.cpu_percent,
        dvr_percent=streamer.status.dvr_percent,
        dvr_limit_percent=limits.dvr_percent,
        has_archive=stream in streamer.status.archives,
        zone=streamer.settings.zone,
        copies_in_zone=verdict.roles_in_zone,
    )


def _refusal(reason: Reason, streamer: StreamerState, stream: StreamState, role: Role, numbers: pb.Verdict) -> str:
    """Say why the streamer cannot take the role."""
    constraints, node_class = stream.constraints[role], streamer.node_class
    match reason:
        case Reason.NAMESPACE:
            return f"is in {_namespace(node_class.namespace)}, and the stream in {_namespace(constraints.namespace)}"
        case Reason.NODE_ROLE:
            return f"is of kind {node_class.kind}, and the role needs {constraints.kind}"
        case Reason.LABELS if lacking := constraints.labels.required - node_class.labels.words:
            return f"lacks {some_names(lacking)}, which the stream requires"
        case Reason.LABELS:
            return (
                f"requires {some_names(node_class.labels.required - constraints.labels.words)}, which the stream lacks"
            )
        case Reason.CORDONED if streamer.settings.draining:
            return "is being drained"
        case Reason.ALREADY_ASSIGNED:
            return f"already holds the stream's {stream.holders[streamer.name]}"
        case Reason.STREAM_LIMIT:
            return f"holds {counted(numbers.streams, 'stream')}, and its limit is {numbers.stream_limit:,}"
        case Reason.NETWORK_LIMIT:
            return f"would carry {numbers.network_kbps:,.0f} kbit/s, and its limit is {numbers.network_limit_kbps:,}"
        case Reason.DVR_LIMIT:
            return f"its archive is {numbers.dvr_percent:.3g}% full, and its limit is {numbers.dvr_limit_percent:g}%"
    return _REASON_TEXTS[reason]


def _namespace(name: str) -> str:
    return f"namespace {name!r}" if name else "no namespace"


def _ranking_text(verdict: Verdict, stream: StreamState, role: Role, numbers: pb.Verdict) -> str:
    """List what counts for the streamer in the ranking, in the ranking's order."""
    streamer, writes = verdict.streamer, stream.constraints[role].writes
    over = numbers.cpu_percent > numbers.cpu_limit_percent
    limit = f" of {numbers.network_limit_kbps:,}" if numbers.HasField("network_limit_kbps") else ""
    held = None if verdict.holds else stream.holders.get(streamer.name)
    predicted = f"predicted fill {numbers.predicted_dvr_percent:,.0f}%"
    parts = (
        held is Role.STANDBY and "its standby is promoted to this",
        held is Role.DVR_BACKUP and "its backup is promoted if no other can take this",
        streamer.flapping and "ranks last, since it keeps going offline",
        verdict.overfills and f"{predicted} (over its {numbers.dvr_limit_percent:g}%)",
        numbers.copies_in_zone and f"shares the zone {numbers.zone} with {_copies(numbers.copies_in_zone)}",
        numbers.zone and not numbers.copies_in_zone and f"zone {numbers.zone}",
        numbers.preferences_met and f"meets {counted(numbers.preferences_met, 'preference')}",
        writes and numbers.has_archive and "has the archive",
        f"CPU {numbers.cpu_percent:.3g}%" + (f" (over its {numbers.cpu_limit_percent:g}%)" if over else ""),
        f"{numbers.network_kbps:,.0f}{limit} kbit/s",
        writes and f"archive {numbers.dvr_percent:.3g}% full",
        numbers.HasField("predicted_dvr_percent") and not verdict.overfills and predicted,
    )
    return ", ".join(part for part in parts if part and isinstance(part, str))


def _copies(count: int) -> str:
    return "another copy" if count == 1 else f"{count} other copies"
