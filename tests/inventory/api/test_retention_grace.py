"""A shortened retention waits out the grace period, as a machine's config shows it."""

from datetime import timedelta

import pytest

from headend.events.topics import STREAM_PREFIX
from headend.inventory.storage.earlier_retentions import MOST_REMEMBERED
from headend.inventory.storage.store import SCHEMA, Store
from headend.inventory.storage.streams import STREAMS
from headend.model.stream import Dvr, Stream, WhenFull
from headend.renderer.entries import RenderContext, render
from headend.renderer.inputs import Holder, Layout
from headend.sql.database import Database
from headend.v1.events_pb2 import StreamRecord
from headend.v1.layout_pb2 import ROLE_DVR_PARTS
from headend.v1.renderer_pb2 import WatchConfigResponse
from headend.wire.streams import stream_to_apply, stream_to_proto

DAY = timedelta(days=1)
OFF, DELETED = "off", "deleted"


class Cluster:
    """One stream in a real database, on a clock that counts hours. Each step is taken by a new replica."""

    def __init__(self, database):
        self._database, self.hour = database, 0

    async def write(self, work):
        return await Store(self._database, clock=lambda: 1e9 + 3600 * self.hour).write(work)

    async def put(self, message):
        await self.write(lambda write: STREAMS.put(write, [STREAMS.draft(message)]))

    async def edit(self, days):
        if days == DELETED:
            await self.write(lambda write: STREAMS.delete(write, ["cam"]))
        else:
            await self.put(stream_to_proto(Stream("cam", dvr=None if days == OFF else Dvr(days * DAY))))

    async def retention(self):
        await self.write(lambda write: STREAMS.end_retention_grace(write, write.now - DAY.total_seconds()))
        records = await self._database.read(lambda sql: dict(STREAMS.records(sql)))
        record = StreamRecord.FromString(records[STREAM_PREFIX + "cam"])
        assert len(record.earlier_retentions) <= MOST_REMEMBERED
        entries = render("cam", record, Layout((Holder("m", ROLE_DVR_PARTS, 0),)), RenderContext(DAY))
        return WatchConfigResponse.FromString(entries["m"]).streams[0].retention


@pytest.fixture
async def cluster(tmp_path):
    database = Database(tmp_path / "inventory.db")
    await database.write(SCHEMA.migrate)
    yield Cluster(database)
    database.close()


@pytest.mark.parametrize(
    ("edits", "days_kept"),
    [
        ({0: 30, 1: 3}, {1: 30, 24.9: 30, 25: 3}),
        ({0: 3, 1: 30}, {1: 30}),
        ({0: 30, 1: 3, 2: 30}, {2: 30, 26: 30}),
        ({0: 30, 1: 10, 20: 3}, {24: 30, 25: 10, 43: 10, 44: 3}),
        ({0: 30, 1: 3, 2: 10, 20: 5}, {24: 30, 25: 10, 44: 5}),
        ({0: 30, 1: 3, 2: 30, 20: 3}, {43: 30, 44: 3}),
        ({0: 30, 1: OFF, 20: 3}, {20: 30, 43: 30, 44: 3}),
        ({0: 30, 1: DELETED, 20: 3}, {20: 30, 43: 30, 44: 3}),
        ({0: 30, 1: 10, 2: OFF, 3: DELETED, 4: OFF, 5: 3}, {24: 30, 25: 10, 29: 3}),
        ({n / 2: 40 - n for n in range(30)}, {24.4: 40, 38.4: 12, 38.5: 11}),
    ],
)
async def test_each_retention_holds_for_a_day_after_it_was_shortened(cluster, edits, days_kept):
    found = {}
    for cluster.hour in sorted({*edits, *days_kept}):
        if cluster.hour in edits:
            await cluster.edit(edits[cluster.hour])
        if cluster.hour in days_kept:
            found[cluster.hour] = (await cluster.retention()).max_age.ToTimedelta() / DAY
    assert found == days_kept


async def test_overwriting_reaches_the_config_and_outlasts_an_apply_that_does_not_know_of_it(cluster):
    plain = Stream("cam", priority=4, dvr=Dvr())
    await cluster.put(stream_to_apply(Stream("cam", dvr=Dvr(when_full=WhenFull.OVERWRITE))))
    await cluster.put(stream_to_proto(plain))
    retention = await cluster.retention()
    assert (retention.overwrite, retention.priority) == (True, 4)
    await cluster.put(stream_to_apply(plain))
    assert not (await cluster.retention()).overwrite
