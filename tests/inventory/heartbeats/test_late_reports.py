import asyncio

import pytest

from headend.inventory.heartbeats.heartbeat_store import ReceivedReport, store_connections, store_reports
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.heartbeats.reports import Reports
from headend.inventory.storage.store import SCHEMA, Store
from headend.inventory.storage.tables import STREAMER
from headend.model.streamer import Connection
from headend.sql.database import Database
from headend.v1.inventory_pb2 import ReportStatusRequest


async def test_lists_that_a_late_report_put_back_on_another_replica_are_asked_for_again(database_url):
    database = Database(database_url)
    await database.write(SCHEMA.migrate)
    current, woken = (Reports(Store(database), Timeouts()) for _ in range(2))
    storing = [asyncio.create_task(replica.keep_storing()) for replica in (current, woken)]
    heartbeat = ReportStatusRequest(streamer="a", lists_version="new")
    try:
        await current.take(ReportStatusRequest(streamer="a", lists_version="new", archives={"names": ["new"]}))
        await woken.take(ReportStatusRequest(streamer="a", lists_version="old", archives={"names": ["old"]}))
        await current.take(heartbeat)  # answered from memory
        await current.sweep(can_act=True)

        assert (await current.take(heartbeat)).resend_lists
    finally:
        for task in storing:
            task.cancel()
        await asyncio.gather(*storing, return_exceptions=True)
        database.close()


@pytest.mark.parametrize(
    ("heard", "stored", "after"), [(101, 136, "offline"), (119, 121, "online"), (121, 150, "online")]
)
async def test_a_report_that_waited_in_a_paused_replica_does_not_revive_a_streamer(database_url, heard, stored, after):
    """The streamer is called offline at 120 s. A report that is recent, or that came later, still counts."""
    database = Database(database_url)

    async def at(now, work):
        return await Store(database, clock=lambda: now).write(work)

    def storing(time):
        report = ReceivedReport(time, ReportStatusRequest(streamer="a"))
        return lambda write: store_reports(write, [report], Timeouts())

    try:
        await database.write(SCHEMA.migrate)
        await at(100, storing(100))
        await at(120, lambda write: store_connections(write, {"a": Connection.OFFLINE}))
        await at(stored, storing(heard))

        assert await database.read(lambda sql: sql.execute(STREAMER.select()).one().connection) == after
    finally:
        database.close()
