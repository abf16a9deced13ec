import pytest

from headend.eventlog.sqlite import SqliteLog
from tests.support.inventory import running_inventory


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    return tmp_path / "inventory.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
async def events(tmp_path):
    log = SqliteLog(tmp_path / "events.db")
    yield log
    await log.close()


@pytest.fixture
async def inventory(database_url, events):
    async with running_inventory(database_url, events) as stub:
        yield stub
