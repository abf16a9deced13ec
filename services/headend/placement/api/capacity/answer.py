"""Puts a request's questions to the planner, and writes the answers as the API's messages."""

from collections.abc import Sequence
from typing import Final

from headend.model.cluster import Cluster
from headend.model.layout import Reason, UnmetDemand
from headend.placement.planner.capacity.additions import Additions, AdditionSearch
from headend.placement.planner.capacity.baseline import Baseline
from headend.placement.planner.capacity.losses import Loss, LossTrials
from headend.placement.planner.capacity.room import Room, room_for
from headend.v1 import capacity_pb2 as api
from headend.wire.layout import unmet_to_proto

MAX_LISTED_LOSSES: Final = 100
MAX_EXAMPLES: Final = 10


def answer(cluster: Cluster, request: api.GetCapacityRequest) -> api.GetCapacityResponse:
    """Answers a request that has been checked. It is slow."""
    baseline = Baseline(cluster)
    trials = LossTrials(baseline, request.every_role)
    unrecorded, short = trials.unrecorded - trials.off_air, trials.waiting - trials.off_air - trials.unrecorded
    response = api.GetCapacityResponse(already=_affected(sorted(trials.off_air), sorted(unrecorded), sorted(short)))
    search = None
    if request.like_streamer:
        search = AdditionSearch(baseline, request.like_streamer, request.zones, request.every_role)
    response.streamers.CopyFrom(_survival(trials, search, of_zones=False))
    if any(outage.zone for outage in trials.outages(of_zones=True)):
        response.zones.CopyFrom(_survival(trials, search, of_zones=True))
    if request.like_stream:
        response.room.CopyFrom(_room(room_for(baseline, request.like_stream)))
    return response


def _survival(trials: LossTrials, search: AdditionSearch | None, of_zones: bool) -> api.Survival:
    outages = trials.outages(of_zones)
    losses = [loss for loss in map(trials.loss, outages) if any(loss.severity())]
    losses.sort(key=Loss.severity, reverse=True)
    failing = sum(bool(loss.failing) for loss in losses)
    return api.Survival(
        survives=not failing,
        tried=len(outages),
        failing=failing,
        affecting=len(losses),
        losses=[_loss(loss, trials.first_unmet(loss.outage)) for loss in losses[:MAX_LISTED_LOSSES]],
        additions=_additions(search.needed(losses, of_zones)) if search else None,
    )


def _additions(additions: Additions) -> api.Additions:
    return api.Additions(
        suffices=not (additions.unhelped or additions.over_limit),
        count=additions.count,
        zones=additions.zones,
        unhelped_count=len(additions.unhelped),
        unhelped=[
            _loss(each.loss, UnmetDemand(each.stream, each.role, 1, {each.reason or Reason.OFFLINE: 1}))
            for each in additions.unhelped[:MAX_LISTED_LOSSES]
        ],
        over_limit=additions.over_limit,
    )


def _loss(loss: Loss, unmet: UnmetDemand) -> api.Loss:
    return api.Loss(
        zone=loss.outage.zone,
        streamer=loss.outage.streamer,
        streams=_affected(loss.off_air, loss.unrecorded, loss.short_of_roles),
        unmet_demand=unmet_to_proto(unmet),
    )


def _affected(off_air: Sequence[str], unrecorded: Sequence[str], short: Sequence[str]) -> api.AffectedStreams:
    return api.AffectedStreams(off_air=_names(off_air), unrecorded=_names(unrecorded), short_of_roles=_names(short))


def _names(names: Sequence[str]) -> api.StreamNames:
    return api.StreamNames(count=len(names), examples=names[:MAX_EXAMPLES])


def _room(room: Room) -> api.StreamRoom:
    return api.StreamRoom(
        stream=room.stream,
        fit=room.fit,
        at_least=room.obstacle is None,
        unlimited=room.unlimited,
        within_cpu=room.within_cpu,
        within_disks=room.within_disks,
        moves=room.moves,
        obstacle=unmet_to_proto(room.obstacle) if room.obstacle else None,
        displaces=room.displaces,
    )
