"""Why each role of a stream is where it is, or nowhere."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from headend.model.layout import Reason, Role
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Stream
from headend.model.unreadable import machine_obstacles, stream_obstacles
from headend.model.wording import counted, first_few
from headend.placement.api.advice import zones_shared_by
from headend.placement.api.explain import details
from headend.placement.api.explain.labels import unknown_labels_of
from headend.placement.api.wording import rejection_summary, some_names
from headend.placement.planner.queries.room import moves_that_would_place
from headend.placement.planner.queries.verdicts import Verdict, verdicts
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.rules.remnants import remnants_of
from headend.placement.planner.state.planner_state import State
from headend.rpc.channel import CHUNK_BYTES
from headend.v1 import explanation_pb2 as pb
from headend.v1.layout_pb2 import UnreadableArchive
from headend.v1.placement_pb2 import ExplainStreamResponse
from headend.wire.layout import REASON_TO_PROTO, ROLE_TO_PROTO
from headend.wire.unreadable import unreadable_to_proto

_VERDICT_BYTES = 3 * CHUNK_BYTES  # for all roles together
_FRAMING_BYTES = 4

_REMNANT_SUMMARIES = {
    Role.DVR_PARTS: "Earlier recordings lie on {}, and are served as part of the stream's timeline.",
    Role.DVR_CLEANUP: "Recordings that nobody can play lie on {}, until their retention or grace period ends.",
}


class _Finding(NamedTuple):
    """The verdicts on one role, before they are cut to size and put into words."""

    role: Role
    missing: int
    summary: str
    verdicts: Sequence[Verdict]
    worded: Callable[[Verdict], pb.Verdict]


def is_known(state: State, name: str) -> bool:
    """Whether the name is a stream's, or an orphaned archive's."""
    return name in state.streams or bool(state.fleet.archives.of(name))


def explain(state: State, name: str, max_verdicts: int) -> ExplainStreamResponse:
    """Explain every role of a stream or of an orphaned archive."""
    stream = state.streams.get(name)
    findings = [*(_demanded_roles(state, stream) if stream else ()), *_remnants(state, name)]
    roles = [_explained(finding, max_verdicts, _VERDICT_BYTES // len(findings)) for finding in findings]
    if stream is None:
        summary = f"No stream is named {name}, but an archive of it remains."
        return ExplainStreamResponse(summary=summary, roles=roles, unreadable_archives=_unreadable(state, name))
    streams = [each.settings for each in state.streams.values()]
    warnings = unknown_labels_of(stream.settings, streams, [each.settings for each in state.streamers.values()])
    warnings = [*warnings, *zones_shared_by(state, stream)]
    summary = _overall(stream, findings) + _with_preemption(state, stream)
    return ExplainStreamResponse(
        summary=summary, roles=roles, warnings=warnings, unreadable_archives=_unreadable(state, name)
    )


def _unreadable(state: State, name: str) -> Iterator[UnreadableArchive]:
    """Yield the machines that hold footage of the stream and cannot serve it, each with the causes."""
    stream = state.streams.get(name)
    for holder in sorted(state.fleet.archives.of(name)):
        settings, status = state.streamers[holder].settings, state.streamers[holder].status
        obstacles = [*stream_obstacles(name, stream.settings if stream else None, settings)]
        obstacles += machine_obstacles(settings, status)
        if stream and holder in stream.holders:  # it is asked at whatever address it has, its public one too
            obstacles = [each for each in obstacles if each.code != "no_address" or not settings.public_url]
        if obstacles:
            yield unreadable_to_proto(holder, obstacles)


def why_idle(stream: Stream) -> str:
    """Say why the stream needs no ingest. The answer is empty if it needs one."""
    return "it is disabled" if stream.disabled else "" if stream.sources else "it has no source"


def _explained(finding: _Finding, max_verdicts: int, room: int) -> pb.RoleExplanation:
    """Build one role's message, with as many verdicts as fit in `room` bytes."""
    found = finding.verdicts
    message = pb.RoleExplanation(
        role=ROLE_TO_PROTO[finding.role],
        holders=sorted(verdict.streamer.name for verdict in found if verdict.holds),
        missing=finding.missing,
        summary=finding.summary,
    )
    for verdict in map(finding.worded, found[: max_verdicts or None]):
        room -= verdict.ByteSize() + _FRAMING_BYTES
        if room < 0:
            break
        message.verdicts.append(verdict)
    message.omitted_verdicts = len(found) - len(message.verdicts)
    reasons = _reasons(found)
    for reason in filter(reasons.get, Reason):
        message.reasons.add(reason=REASON_TO_PROTO[reason], streamers=reasons[reason])
    return message


def _reasons(found: Sequence[Verdict]) -> Counter[Reason]:
    return Counter(verdict.reason for verdict in found if verdict.reason)


def _overall(stream: StreamState, findings: Sequence[_Finding]) -> str:
    """Sum up the stream's state in one sentence."""
    if idle := why_idle(stream.settings):
        return f"{stream.name} is not running: {idle}."
    ingest = findings[0]
    if ingest.missing:
        if stuck := next((each for each in ingest.verdicts if each.holds and each.reason is Reason.CANNOT_WRITE), None):
            return (
                f"{stream.name} is assigned to {stuck.streamer.name}, which cannot record it, and no other can take it."
            )
        return f"{stream.name} is off the air: {rejection_summary(_reasons(ingest.verdicts))}."
    holder = ingest.verdicts[0].streamer
    place = holder.name + (", which has lost its signal" if holder.frozen else "")
    short = ", ".join(f"{finding.missing} {finding.role}" for finding in findings if finding.missing)
    return f"{stream.name} is assigned to {place}" + (f", and lacks {short}." if short else ".")


def _with_preemption(state: State, stream: StreamState) -> str:
    """Say how `preemption: move` would place an ingest that waits. The answer is empty if it would not."""
    if not (moves := moves_that_would_place(state, stream)):
        return ""
    steps = [f"the {move.role} of {move.stream} from {move.source} to {move.target}" for move in moves]
    return f" `preemption: move` would place it, by moving {first_few(steps, most=3)}."


def _demanded_roles(state: State, stream: StreamState) -> Iterator[_Finding]:
    for role in filter(stream.wanted, COUNTED_ROLES):
        found, missing = verdicts(state, stream, role), state.missing(stream, role)
        sentences = [_why_it_stays(state, stream, role, verdict, found) for verdict in found if verdict.holds][:3]
        if missing:
            sentences.append(f"{missing} of {stream.wanted(role)} missing: {rejection_summary(_reasons(found))}.")
        summary = " ".join(sentences) or "It is placed once the stream has an ingest."
        yield _Finding(role, missing, summary, found, partial(details.counted_or_edge, stream=stream, role=role))
    if stream.ingests and stream.settings.namespace in state.edge_namespaces:
        found = verdicts(state, stream, Role.EDGE)
        fitting = counted(sum(verdict.reason is None for verdict in found), "edge")
        when = "whatever its load or connection" if stream.has_ingest() else "once it has an ingest"
        summary = f"Every edge that fits gets the stream, {when}: {fitting}."
        yield _Finding(Role.EDGE, 0, summary, found, partial(details.counted_or_edge, stream=stream, role=Role.EDGE))


def _why_it_stays(state: State, stream: StreamState, role: Role, own: Verdict, found: Sequence[Verdict]) -> str:
    holder = own.streamer
    name = holder.name
    if holder.offline:
        return f"{name} is offline. It keeps the role until another can take it, and carries on if it returns first."
    if not holder.online:
        return f"{name} has lost its signal. Its roles are frozen until it reports again or counts as offline."
    if own.reason is Reason.CANNOT_WRITE:
        return f"{name} cannot write to any archive disk. It keeps the role, unrecorded, until another can take it."
    alternative = next((each for each in found if each.rank and each.streamer.name not in stream.holders), None)
    if holder.settings.draining:
        progress = (
            "waits its turn to move" if alternative else "keeps running there, since no other streamer can take it"
        )
        return f"{name} is being drained, and the role {progress}."
    if limit := _limit_passed(holder, stream, role):
        if stream.name in state.pinned:
            return f"{name} is over its {limit} limit, but relief moved this stream lately and lets it rest."
        if name in state.relief_exempt:
            return f"{name} is over its {limit} limit, but relief unloaded it lately and waits before moving more."
        return f"{name} is over its {limit} limit, but no steady streamer could take the role within its own limits."
    if alternative and alternative.rank < own.rank:
        better = alternative.streamer.name
        return f"It stays on {name}. {better} ranks higher now, but nothing moves without a cause or a rebalance."
    if holder.settings.cordoned:
        return f"It stays on {name}, which is cordoned and keeps what it has."
    return f"It stays on {name}: no other streamer " + ("ranks higher." if alternative else "is free to take it.")


def _limit_passed(holder: StreamerState, stream: StreamState, role: Role) -> str:
    kbps, cpu = stream.cost(role)
    return "network" if kbps and holder.kbps_room < 0 else "CPU" if cpu and holder.cpu_room < 0 else ""


def _remnants(state: State, name: str) -> Iterator[_Finding]:
    remnants = [(state.streamers[streamer], remnant) for streamer, remnant in remnants_of(state, name)]
    for role, summary in _REMNANT_SUMMARIES.items():
        held = [Verdict(streamer, True, None) for streamer, remnant in remnants if remnant.role is role]
        unmet = [Verdict(streamer, False, r.unmet[1]) for streamer, r in remnants if r.unmet and r.unmet[0] is role]
        sentences = [summary.format(some_names(verdict.streamer.name for verdict in held))] if held else []
        if unmet:
            sentences.append(
                f"The recordings on {some_names(verdict.streamer.name for verdict in unmet)} are out of reach."
            )
        if sentences:
            found = sorted(held + unmet, key=lambda verdict: (not verdict.holds, verdict.streamer.name))
            yield _Finding(role, len(unmet), " ".join(sentences), found, partial(details.remnant, stream=name))
