"""Joining while inventory is away."""

import asyncio

from headend.client.joining import join, new_streamer_token
from headend.rpc.channel import Target
from tests.support.ports import free_port
from tests.support.waiting import eventually


async def test_a_join_that_fails_is_tried_again(caplog):
    caplog.set_level("DEBUG", "headend.client")
    joining = asyncio.create_task(join("a", Target(f"127.0.0.1:{free_port()}", token=new_streamer_token()), "join"))
    await eventually(lambda: joining.done() or caplog.text.count("cannot join") > 1)
    assert joining.cancel()
    await asyncio.wait([joining])
