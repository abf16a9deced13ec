"""The proxy does to a link what a fault says, and nothing to the other direction or to other links."""

import asyncio
import time

import pytest

from tests.chaos.network import BLACKHOLE, CUT, Network


@pytest.fixture
async def network():
    yield (network := Network())
    await network.close()


@pytest.fixture
async def connect(network):
    """Connects a caller to the server, and gives the reader and the writer of each end."""
    accepted, writers = asyncio.Queue(), []
    server = await asyncio.start_server(lambda *end: accepted.put_nowait(end), "127.0.0.1", 0)

    async def connect(caller):
        port = await network.link(caller, "server", server.sockets[0].getsockname()[1])
        near, far = await asyncio.open_connection("127.0.0.1", port), await accepted.get()
        writers.extend([near[1], far[1]])
        return near, far

    yield connect
    for each in (server, *writers):
        each.close()


async def passes(sender, receiver):
    sender[1].write(b"x")
    return await receiver[0].read(1) == b"x"


async def test_a_blackhole_holds_one_direction_until_it_ends(network, connect):
    (near, far), other = await connect("a"), await connect("b")
    with network.disturbed(BLACKHOLE, [("a", "server")]):
        held = asyncio.create_task(passes(near, far))
        for _ in range(10):
            assert await passes(far, near)
            assert await passes(*other)
        assert (held.done(), network.broken("a", "server"), network.broken("b", "server")) == (False, True, False)
    assert await held


async def test_a_cut_closes_both_ends(network, connect):
    (near, far), other = await connect("a"), await connect("b")
    with network.disturbed(CUT, [("server", "a")]):
        assert (await near[0].read(), await far[0].read()) == (b"", b"")
        assert await passes(*other)


async def test_a_delay_holds_bytes_back(network, connect):
    near, far = await connect("a")
    with network.disturbed(0.1, [("a", "server")]):
        start = time.monotonic()
        assert await passes(near, far)
        assert time.monotonic() - start >= 0.099
