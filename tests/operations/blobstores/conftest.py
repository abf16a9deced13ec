import uuid

import aiohttp
import pytest
import pytest_asyncio

from headend.operations.blobstores.registry import open_stores
from tests.support.processes import running_up
from tests.support.stores import running_azure, running_s3, stores_file


@pytest.fixture(scope="package")
def entries():
    with running_s3() as s3, running_azure() as azure:
        yield {"s3": s3, "azure": azure}


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def server(tmp_path_factory, entries):
    folder = tmp_path_factory.mktemp("stores")
    async with running_up(folder, "--stores", stores_file(folder, **entries)) as server:
        yield server


@pytest.fixture(scope="package")
def stores(server):
    """The server's stores, as another worker would have them."""
    return open_stores(server.data.parent / "stores.yaml", server.data / "store", f"http://{server.http}")


@pytest.fixture(scope="module", params=["local", "azure", "s3"])
def kind(request):
    """S3 comes last, since SeaweedFS holds up writes for its first 15 s."""
    return request.param


@pytest.fixture
def folder(stores, kind):
    """A prefix of the test's own, since SeaweedFS is slow to begin a bucket."""
    return stores.folder(f"store://{kind}/clips/{uuid.uuid4().hex}")


@pytest.fixture
def container(stores, kind):
    """One that does not exist yet."""
    return stores.container(kind, f"c{uuid.uuid4().hex}")


@pytest_asyncio.fixture(loop_scope="session")
async def web():
    async with aiohttp.ClientSession(auto_decompress=False) as session:
        yield session
