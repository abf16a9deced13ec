"""Ends the counted roles that are no longer called for or no longer fit. Every other one stays."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from headend.model.layout import Cause, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import fit_failure
from headend.placement.planner.rules.load import StreamerState, cause_to_leave
from headend.placement.planner.rules.ranking import rank
from headend.placement.planner.rules.zones import zone_counts
from headend.placement.planner.state.planner_state import State


def review(state: State, name: str) -> None:
    """Ends the stream's counted roles that must go, and queues its open demands.

    Copies are judged as if the stream had its ingest, because whether it gets one is not known yet.
    """
    state.layout.touch(name)
    stream = state.streams.get(name)
    if stream is None:
        for holder in list(state.layout.counted_of.get(name, ())):
            state.release(name, holder, Cause.STREAM_REMOVED)
        return
    if holders := stream.holders:
        for holder, role in list(holders.items()):
            if cause := _cause_to_end(stream, role, state.streamers.get(holder)):
                state.release(name, holder, cause)
        if len(holders) > len(set(holders.values())):  # each role that is left is wanted at least once
            for role in COUNTED_ROLES:
                _trim(state, stream, role)
    state.reopen(stream)


def queue_new(state: State, streams: Iterable[StreamState]) -> None:
    """Does what `review` would for new streams that hold no counted role: it queues their ingests."""
    touch, untried = state.layout.touch, state.waiting.untried[INGEST]
    for stream in sorted(streams, key=attrgetter("name")):  # which makes the later sorts quick
        touch(stream.name)
        if stream.ingests:
            untried[stream.name] = stream


def all_that_need_review(state: State) -> Iterator[str]:
    """Yields the streams of which `needs_review` is true. Of those that it could not tell apart, it asks about one."""
    kinds: dict[object, int] = {}
    kind_of = {
        name: kinds.setdefault((each.node_class, each.status.connection, each.frozen, each.cannot_write), len(kinds))
        for name, each in state.streamers.items()
    }
    verdicts: dict[tuple[object, ...], bool] = {}
    for name, stream in state.streams.items():
        case: tuple[object, ...] = (stream.demands,)
        for holder, role in stream.holders.items():
            case += role, kind_of.get(holder)
        if (verdict := verdicts.get(case)) is None:
            verdict = verdicts[case] = needs_review(state, name)
        if verdict:
            yield name


def needs_review(state: State, name: str) -> bool:
    """Tells whether `review` may end a role of the stream or queue a demand. It changes nothing."""
    stream = state.streams.get(name)
    if stream is None:
        return bool(state.layout.counted_of.get(name))
    holders = stream.holders
    if any(_cause_to_end(stream, role, state.streamers.get(holder)) for holder, role in holders.items()):
        return True
    if len(holders) > 1 and any(len(stream.holders_of(role)) > stream.wanted(role) for role in set(holders.values())):
        return True
    return any(state.missing(stream, role) for role in stream.possible_roles)


def _cause_to_end(stream: StreamState, role: Role, streamer: StreamerState | None) -> Cause | None:
    if streamer is None:
        return Cause.STREAMER_REMOVED
    if not stream.wanted(role):
        return Cause.NO_DEMAND
    if not streamer.frozen and fit_failure(stream.constraints[role], streamer.node_class):
        return Cause.NO_FIT
    return None


def _trim(state: State, stream: StreamState, role: Role) -> None:
    """Ends the holders beyond those called for: those that must leave, then the lowest in rank. Frozen ones stay."""

    def badness(streamer: StreamerState) -> tuple[object, ...]:
        zones = zone_counts(stream, role, state.streamers, leaving=streamer.name)
        return streamer.offline, bool(cause_to_leave(stream, role, streamer)), rank(stream, role, streamer, zones)

    # One at a time, because each that goes changes what its zone holds.
    for _ in range(len(stream.holders_of(role)) - stream.wanted(role)):
        if free_to_go := [held for name in stream.holders_of(role) if not (held := state.streamers[name]).frozen]:
            state.release(stream.name, max(free_to_go, key=badness).name, Cause.NO_DEMAND)
