"""What placement says of the fleet's capacity, as the rows that the command prints."""

from headend.cli.remote.client import ServiceClient
from headend.cli.remote.placement import unmet_of
from headend.cli.terminal.output import Row
from headend.v1 import capacity_pb2 as api
from headend.v1.placement_pb2_grpc import PlacementServiceStub


async def get_capacity(client: ServiceClient, request: api.GetCapacityRequest) -> Row:
    stub = PlacementServiceStub(client.channel)
    answer = await client.call(lambda: stub.GetCapacity(request))
    return {**capacity_of(answer), "revision": answer.revision}


def capacity_of(answer: api.GetCapacityResponse) -> Row:
    return {
        "already": _affected(answer.already),
        "streamers": _survival(answer.streamers),
        "zones": _survival(answer.zones) if answer.HasField("zones") else None,
        "room": _room(answer.room) if answer.HasField("room") else None,
    }


def _affected(streams: api.AffectedStreams) -> Row:
    groups = {"off_air": streams.off_air, "unrecorded": streams.unrecorded, "short_of_roles": streams.short_of_roles}
    return {key: {"count": names.count, "examples": list(names.examples)} for key, names in groups.items()}


def _survival(survival: api.Survival) -> Row:
    return {
        "survives": survival.survives,
        "tried": survival.tried,
        "failing": survival.failing,
        "affecting": survival.affecting,
        "losses": list(map(_loss, survival.losses)),
        "additions": _additions(survival.additions) if survival.HasField("additions") else None,
    }


def _loss(loss: api.Loss) -> Row:
    return {
        "zone": loss.zone,
        "streamer": loss.streamer,
        **_affected(loss.streams),
        "unmet": unmet_of(loss.unmet_demand),
    }


def _additions(additions: api.Additions) -> Row:
    return {
        "suffices": additions.suffices,
        "count": additions.count,
        "zones": dict(sorted(additions.zones.items())),
        "unhelped_count": additions.unhelped_count,
        "unhelped": list(map(_loss, additions.unhelped)),
        "over_limit": additions.over_limit,
    }


def _room(room: api.StreamRoom) -> Row:
    return {
        "stream": room.stream,
        "fit": room.fit,
        "at_least": room.at_least,
        "unlimited": room.unlimited,
        "within_cpu": room.within_cpu,
        "within_disks": room.within_disks,
        "moves": room.moves,
        "obstacle": unmet_of(room.obstacle) if room.HasField("obstacle") else None,
        "displaces": room.displaces,
    }
