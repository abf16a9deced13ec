"""The time limit of a Kafka writer's work."""

import asyncio

import pytest

from headend.eventlog.kafka.interruptions import Interruptions


async def test_a_block_that_is_extended_outlasts_its_first_limit():
    work, ended = Interruptions(), False
    async with work.block(0.001):
        work.extend(60)
        await asyncio.sleep(0.01)
        ended = True
    assert ended


async def test_an_extension_does_not_take_back_an_interruption():
    work = Interruptions()

    async def interrupted():
        async with work.block(60):
            work.interrupt()
            work.extend(60)
            await asyncio.sleep(1)

    with pytest.raises(TimeoutError):
        await interrupted()
