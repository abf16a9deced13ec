"""Exchanges a join token for a streamer's own token."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import grpc

from headend.client.replicas import Replicas, describe_rpc_error
from headend.rpc.channel import Target, open_channel
from headend.rpc.tokens import new_token
from headend.v1.inventory_pb2 import GetCallerRequest, JoinRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub

LONGEST_PAUSE_SECONDS = 5.0
_TIMEOUT_SECONDS = 10.0


def new_streamer_token() -> str:
    """Make a token for a streamer. Save it before `join`: once a name has a token, no other can have the name."""
    return new_token("streamer")


async def join(streamer: str, inventories: Target | Sequence[Target], join_token: str) -> None:
    """Register the targets' token with inventory, and return once inventory knows it.

    Outages and refusals are logged and retried. If the token is known already, the join token is not used, so it may
    have been revoked.
    """
    replicas = Replicas("inventory", inventories, LONGEST_PAUSE_SECONDS)
    while True:
        own = replicas.current
        try:
            if not await _is_known(own):
                async with open_channel(replace(own, token=join_token)) as channel:
                    request = JoinRequest(streamer=streamer, secret=own.token)
                    await InventoryServiceStub(channel).Join(request, timeout=_TIMEOUT_SECONDS)
            return
        except grpc.aio.AioRpcError as error:
            await asyncio.sleep(replicas.fail_over(f"cannot join: {describe_rpc_error(error)}"))


async def _is_known(target: Target) -> bool:
    try:
        async with open_channel(target) as channel:
            await InventoryServiceStub(channel).GetCaller(GetCallerRequest(), timeout=_TIMEOUT_SECONDS)
    except grpc.aio.AioRpcError as error:
        if error.code() is grpc.StatusCode.UNAUTHENTICATED:
            return False
        raise
    return True
