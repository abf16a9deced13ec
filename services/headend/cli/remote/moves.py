"""Calls for the moves that operators ask for."""

from headend.cli.remote.client import ServiceClient
from headend.cli.remote.enum_names import enum_name, proto_enum_name
from headend.cli.remote.placement import unmet_of
from headend.cli.terminal.output import Row
from headend.v1.placement_pb2 import GetDrainRequest, Move, RebalanceRequest, RebalanceResponse
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.streamer_pb2 import Connection
from headend.wire.layout import ROLE_FROM_PROTO


async def get_drain(client: ServiceClient, streamer: str, min_revision: int) -> Row:
    request = GetDrainRequest(streamer=streamer, min_revision=min_revision)
    drain = await client.call(lambda: PlacementServiceStub(client.channel).GetDrain(request))
    return {
        "streamer": streamer,
        "connection": proto_enum_name(Connection.DESCRIPTOR, "CONNECTION", drain.connection),
        **{field: getattr(drain, field) for field in ("draining", "remaining", "moving", "stuck", "archives")},
        "stalled": drain.stalled,
        "dark_roles": [
            {
                "stream": not_live.arrival.stream,
                "role": enum_name(ROLE_FROM_PROTO, not_live.arrival.role),
                "from": not_live.arrival.from_streamer,
                "to": not_live.arrival.to_streamer,
                "detail": not_live.detail,
            }
            for not_live in drain.dark_roles
        ],
        "stuck_roles": list(map(unmet_of, drain.stuck_roles)),
        "revision": drain.revision,
    }


async def propose_moves(
    client: ServiceClient, most: int, namespace: str | None, min_revision: int
) -> RebalanceResponse:
    request = RebalanceRequest(max_moves=most, namespace=namespace, min_revision=min_revision, validate_only=True)
    answer: RebalanceResponse = await client.call(lambda: PlacementServiceStub(client.channel).Rebalance(request))
    return answer


async def begin_move(client: ServiceClient, move: Move) -> None:
    """Asks for one move of a rebalance, and returns once placement has begun it."""
    await client.call(lambda: PlacementServiceStub(client.channel).Rebalance(RebalanceRequest(moves=[move])))


def move_of(move: Move) -> Row:
    role = enum_name(ROLE_FROM_PROTO, move.role)
    return {
        "stream": move.stream,
        "role": role,
        "from": move.from_streamer,
        "to": move.to_streamer,
        "detail": move.detail,
    }
