"""Trades a join token for a streamer's own."""

from collections.abc import Sequence
from dataclasses import replace

import grpc

from headend.client.replicas import Replicas, described
from headend.rpc.channel import Target, open_channel
from headend.rpc.tokens import new_token
from headend.v1.inventory_pb2 import GetCallerRequest, JoinRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub

LONGEST_PAUSE_SECONDS = 5.0
_ANSWER_SECONDS = 10.0


def new_streamer_token() -> str:
    """Save it before `join`: once a name has a token, only that token can have the name."""
    return new_token("streamer")


async def join(streamer: str, inventories: Target | Sequence[Target], join_token: str) -> None:
    """Returns once inventory knows the targets' token, riding out outages and refusals, which it logs.

    If the token is known already, the join token is not used, and may have been revoked.
    """
    replicas = Replicas("inventory", inventories, LONGEST_PAUSE_SECONDS)
    while True:
        own = replicas.current
        try:
            if not await _is_known(own):
                async with open_channel(replace(own, token=join_token)) as channel:
                    request = JoinRequest(streamer=streamer, secret=own.token)
                    await InventoryServiceStub(channel).Join(request, timeout=_ANSWER_SECONDS)
            return
        except grpc.aio.AioRpcError as error:
            await replicas.turn(f"cannot join: {described(error)}")


async def _is_known(target: Target) -> bool:
    try:
        async with open_channel(target) as channel:
            await InventoryServiceStub(channel).GetCaller(GetCallerRequest(), timeout=_ANSWER_SECONDS)
    except grpc.aio.AioRpcError as error:
        if error.code() is grpc.StatusCode.UNAUTHENTICATED:
            return False
        raise
    return True
