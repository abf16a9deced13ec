"""Calls for the moves that operators ask for."""

from headend.cli.remote.link import Link
from headend.cli.remote.placement import unmet_of
from headend.cli.remote.words import enum_word, word
from headend.cli.terminal.output import Row
from headend.v1.placement_pb2 import GetDrainRequest, Move, RebalanceRequest, RebalanceResponse
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.streamer_pb2 import Connection
from headend.wire.layout import ROLE_FROM_PROTO


async def get_drain(link: Link, streamer: str, min_revision: int) -> Row:
    request = GetDrainRequest(streamer=streamer, min_revision=min_revision)
    drain = await link.call(lambda: PlacementServiceStub(link.channel).GetDrain(request))
    return {
        "streamer": streamer,
        "connection": enum_word(Connection.DESCRIPTOR, "CONNECTION", drain.connection),
        **{field: getattr(drain, field) for field in ("draining", "remaining", "moving", "stuck", "archives")},
        "stalled": drain.stalled,
        "dark_roles": [
            {
                "stream": dark.arrival.stream,
                "role": word(ROLE_FROM_PROTO, dark.arrival.role),
                "from": dark.arrival.from_streamer,
                "to": dark.arrival.to_streamer,
                "detail": dark.detail,
            }
            for dark in drain.dark_roles
        ],
        "stuck_roles": list(map(unmet_of, drain.stuck_roles)),
        "revision": drain.revision,
    }


async def propose_moves(link: Link, most: int, namespace: str | None, min_revision: int) -> RebalanceResponse:
    request = RebalanceRequest(max_moves=most, namespace=namespace, min_revision=min_revision, validate_only=True)
    answer: RebalanceResponse = await link.call(lambda: PlacementServiceStub(link.channel).Rebalance(request))
    return answer


async def begin_move(link: Link, move: Move) -> None:
    """Returns once it has had its turn."""
    await link.call(lambda: PlacementServiceStub(link.channel).Rebalance(RebalanceRequest(moves=[move])))


def move_of(move: Move) -> Row:
    role = word(ROLE_FROM_PROTO, move.role)
    return {
        "stream": move.stream,
        "role": role,
        "from": move.from_streamer,
        "to": move.to_streamer,
        "detail": move.detail,
    }
