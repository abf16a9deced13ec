import asyncio

from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.heartbeats.reports import Reports
from headend.inventory.storage.store import SCHEMA, Store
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
