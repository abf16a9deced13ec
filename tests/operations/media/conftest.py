import pytest_asyncio

from tests.support.processes import Server
from tests.support.programs import require


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def server(tmp_path_factory):
    require("ffmpeg")
    async with Server(tmp_path_factory.mktemp("media"), "serve", "operations") as server:
        yield await server.ready()
