"""Each of three brokers in turn loses the other two. Clients still reach it, and it tells them what it last knew."""

import asyncio
import contextlib
import itertools
import time

import pytest

from tests.chaos.brokers import NAMES, Brokers
from tests.chaos.network import CUT, Network
from tests.faults.test_brokers import write_through
from tests.support.kafka import settle

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

_LONGER_THAN_A_SESSION = 10


async def test_writers_keep_the_lead_and_readers_follow_while_the_broker_is_cut_off(tmp_path, caplog):
    network, brokers = Network(), Brokers(tmp_path)

    async def settled(without=None):
        addresses = enumerate(zip(NAMES, brokers.address_for().split(","), strict=True), 1)
        await asyncio.to_thread(settle, {node: address for node, (name, address) in addresses if name != without})

    async def cut_off_each(probe):
        for name in NAMES:
            with network.disturbed(CUT, itertools.product([name], set(NAMES) - {name})):
                await settled(without=name)
                began = time.monotonic()
                await probe(f"without {name}")
                print(f"without {name}: delivered in {time.monotonic() - began:.2f} s")
                await asyncio.sleep(_LONGER_THAN_A_SESSION)  # the length of the fault
                await probe(f"still without {name}")
            await settled()
            await probe(f"with {name}")

    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(network.close)
        for node in brokers.nodes:
            stack.push_async_callback(node.kill)
        await brokers.connect(network, [])
        await brokers.start()
        await settled()
        await write_through(cut_off_each, brokers.address_for(), "", caplog)
