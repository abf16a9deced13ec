"""The calls for the moves that operators ask for: how far a drain has come, and a rebalance."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import Final

import grpc

from headend.audit.calls import call_record
from headend.audit.records import add_details, storable
from headend.audit.sender import AuditSender
from headend.model.layout import Move
from headend.model.roles import COUNTED_ROLES
from headend.placement.api.view import View
from headend.placement.moves.budget import RebalanceJob
from headend.placement.moves.pending_moves import pending_move_to_proto, why_not_live
from headend.placement.planner.queries.balance import Balance, Proposal
from headend.placement.planner.steps.draining import drain_of
from headend.rpc.refusal import RefusalError, invalid, not_found
from headend.v1 import placement_pb2 as api
from headend.v1.audit_pb2 import AuditRecord
from headend.wire.layout import ROLE_FROM_PROTO, ROLE_TO_PROTO, unmet_to_proto
from headend.wire.streamers import CONNECTION_TO_PROTO

DEFAULT_MOVES: Final = 10
MAX_MOVES: Final = 1_000
_MAX_EXAMPLES: Final = 100


async def get_drain(view: View, name: str) -> api.GetDrainResponse:
    async with view.read_lock():
        state = view.planner.state
        if (streamer := state.streamers.get(name)) is None:
            raise not_found("streamer", name)
        drain = drain_of(state, streamer, _MAX_EXAMPLES)
        moves, to_come = view.scheduler.moves, streamer.settings.draining and drain.remaining > drain.stuck
        interrupted = [each for each in moves.interrupted() if to_come or each.move.source == name != each.move.target]
        moving, overdue = moves.leaving(name), moves.overdue()
        late = len({move.stream for move in overdue if move.source == name != move.target})
        # A stream has one move at a time, and a drain keeps its order.
        held_up = moves.is_blocked() or any(move.stream == drain.next for move in overdue)
        return api.GetDrainResponse(
            draining=streamer.settings.draining,
            remaining=drain.remaining,
            moving=moving,
            stuck=drain.stuck,
            stuck_roles=map(unmet_to_proto, drain.examples),
            archives=len(streamer.status.archives),
            revision=view.revision,
            connection=CONNECTION_TO_PROTO[streamer.status.connection],
            dark_roles=[
                api.DarkRole(arrival=pending_move_to_proto(each), detail=why_not_live(each.move, view.machines))
                for each in interrupted[:_MAX_EXAMPLES]
            ],
            stalled=moving == late and (held_up if to_come else late > 0),
        )


async def rebalance(view: View, request: api.RebalanceRequest, audit: AuditSender) -> api.RebalanceResponse:
    if not 0 <= request.max_moves <= MAX_MOVES:
        raise invalid("max_moves", f"must be from 1 to {MAX_MOVES:,}")
    if request.moves:
        moves, answer = _given_moves(request), api.RebalanceResponse(moves=request.moves)
    else:
        most = request.max_moves or DEFAULT_MOVES
        found = await _propose(view, request.namespace if request.HasField("namespace") else None, most + 1)
        # Nothing can be promised of the layout once other work has taken the room that a move frees.
        most = next((count for count, proposal in enumerate(found[:most], 1) if proposal.frees_room), most)
        moves = [proposal.move for proposal in found[:most]]
        answer = api.RebalanceResponse(moves=map(_message_of, found[:most]), capped=len(found) > most)
    if moves and not request.validate_only:
        await audit.record(_audit_record(moves))  # first, since a job that is cut short has made some of its moves
        await _run_job(view, moves)
    answer.revision = view.revision
    return answer


def _given_moves(request: api.RebalanceRequest) -> list[Move]:
    if request.validate_only:
        raise invalid("validate_only", "cannot be set together with moves")
    if len(request.moves) > (most := request.max_moves or MAX_MOVES):
        raise invalid("moves", f"has {len(request.moves):,} moves; the limit is {most:,}")
    for index, move in enumerate(request.moves):
        if ROLE_FROM_PROTO.get(move.role) not in COUNTED_ROLES:
            raise invalid(f"moves[{index}].role", "must be an ingest, a recorder or a backup")
    return [Move(m.stream, ROLE_FROM_PROTO[m.role], m.from_streamer, m.to_streamer) for m in request.moves]


def _audit_record(moves: Sequence[Move]) -> AuditRecord:
    record = call_record()
    record.streams.extend(dict.fromkeys(storable(move.stream) for move in moves))
    record.streamers.extend(sorted({storable(name) for move in moves for name in (move.source, move.target)}))
    add_details(record, {"moves": len(moves)})
    return record


def _message_of(proposal: Proposal) -> api.Move:
    stream, role, source, target = proposal.move
    return api.Move(
        stream=stream, role=ROLE_TO_PROTO[role], from_streamer=source, to_streamer=target, detail=proposal.gain
    )


async def _propose(view: View, namespace: str | None, most: int) -> list[Proposal]:
    """Search for up to `most` moves that even out the load.

    The search runs on a copy, so failover does not wait for it, and one move at a time, so it ends when the caller
    leaves.
    """
    async with view.read_lock():
        state = view.planner.state
        if namespace is not None and all(node_class.namespace != namespace for node_class in state.fleet.class_counts):
            raise invalid("namespace", f"no streamer is in the namespace {namespace!r}")
        proposals: Iterator[Proposal] = Balance(state).proposals(namespace)
    found: list[Proposal] = []
    while len(found) < most and (proposal := await asyncio.to_thread(next, proposals, None)):
        found.append(proposal)
    return found


async def _run_job(view: View, moves: Sequence[Move]) -> None:
    """Have the scheduler make the moves, and return when the last has begun and is stored.

    If the caller leaves, those that have not begun are cancelled.
    """
    job = RebalanceJob(moves)
    try:
        async with view.read_lock():
            view.scheduler.moves.rebalance(job, time.time())
            shown = view.next_outcome
        view.request_step()
        while True:
            await shown.wait()
            async with view.read_lock():
                if job.over:
                    break
                shown = view.next_outcome
    finally:
        job.cancelled = True
    if job.obstacle:
        stream, role, source, target = job.left[0]
        message = f"the {role} of {stream} cannot move from {source} to {target}: {job.obstacle}"
        made = len(moves) - len(job.left)
        raise RefusalError(grpc.StatusCode.ABORTED, message + (f"; moves made before it: {made}" if made else ""))
