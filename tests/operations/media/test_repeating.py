"""Handlers that are run again, as after a crash just before their success was stored, on PostgreSQL."""

import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from headend.operations.blobstores.registry import open_stores
from headend.operations.storage import locators
from headend.operations.storage.tables import SCHEMA
from headend.sql.database import Database
from tests.operations.media.footage import clock_in, encoding, film, seconds_shown
from tests.support.stores import BareJob


class MediaJob(BareJob):
    def __init__(self, folder, database, kind, /, **data):
        super().__init__(open_stores(None, folder / "store", ""), kind, **data)
        self.dependencies.database, self.dependencies.public_url = database, ""
        self._folder = folder

    async def scratch(self):
        return Path(tempfile.mkdtemp(dir=self._folder))

    async def announce(self):
        await self.save()

    async def progress(self, percent):
        pass


@pytest.fixture
async def database(tmp_path, postgres_url):
    film(tmp_path / "store/clips/clip.mp4", 1)
    with closing(Database(postgres_url)) as database:
        await database.write(SCHEMA.migrate)
        yield database


async def test_an_encode_takes_the_files_of_its_earlier_run_for_its_own(tmp_path, database):
    request = encoding("H264SingleBitrateSD", "out", "store://local/clips/clip.mp4")
    job = MediaJob(tmp_path, database, "encode.create", **request)
    assert await job.run() == await job.run()
    (file,) = (tmp_path / "store/out").iterdir()
    assert clock_in(file) == seconds_shown(0)


async def test_publishing_and_deleting_again_leave_one_locator_and_then_none(tmp_path, database):
    request = {"containerUri": "store://local/clips", "streamingPolicyName": "aes128"}
    create = MediaJob(tmp_path, database, "mediaservices.locator.create", **request)
    name = (await create.run())["locatorName"]
    await database.write(partial(locators.revoke, name=name))  # that run did not get as far as its row
    assert await create.run() == await create.run()
    assert len(list(tmp_path.glob("store/clips/.locators/*"))) == 1

    delete = MediaJob(tmp_path, database, "mediaservices.locator.delete", locatorName=name)
    assert await delete.run() == await delete.run() == {"locatorName": name}
    assert await database.read(partial(locators.named, name=name)) is None
    assert [file.name for file in (tmp_path / "store/clips").iterdir()] == ["clip.mp4"]
