import sqlite3
from contextlib import closing

from headend.eventlog.sqlite import SqliteLog
from headend.inventory.heartbeats.liveness import Timeouts
from headend.model import bounds
from headend.v1 import inventory_pb2 as api
from tests.support.inventory import published, refusal, running_inventory
from tests.support.waiting import eventually

QUICK = Timeouts(signal_lost_after=0.3, offline_after=1)


def place(inventory, request_id="", **fields):
    hold = {"stream": "cam", "start_time": {"seconds": 10}, "end_time": {"seconds": 20}} | fields
    return inventory.CreateHold(api.CreateHoldRequest(hold=hold, request_id=request_id))


async def listed(inventory, **request):
    return (await inventory.ListHolds(api.ListHoldsRequest(**request))).holds


async def test_a_hold_is_checked_placed_once_confirmed_by_each_machine_and_released(inventory, monkeypatch):
    await refusal(place(inventory), "NOT_FOUND")
    for name in "ab":  # an orphan can be held
        await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": name}))
        await inventory.ReportStatus(api.ReportStatusRequest(streamer=name, archives={"names": ["cam"]}))
    for bad in ({"end_time": None}, {"end_time": {"seconds": 10}}, {"end_time": {"seconds": 2**60}}, {"stream": ".."}):
        await refusal(place(inventory, **bad), "INVALID_ARGUMENT")
    await refusal(place(inventory, note="x" * 2001), "INVALID_ARGUMENT")

    placed = await place(inventory, "once")
    assert await place(inventory, "once") == placed
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="a", config_revision=placed.revision))
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="b", config_revision=placed.revision - 1))

    async def confirmed():
        (hold,) = await listed(inventory)
        return hold.confirmed_streamers and hold

    hold = await eventually(confirmed)
    assert (hold.confirmed_streamers, hold.unconfirmed_streamers) == (["a"], ["b"])
    monkeypatch.setattr(bounds, "MAX_HOLDS", 1)
    await refusal(place(inventory), "RESOURCE_EXHAUSTED")

    await refusal(inventory.ReleaseHold(api.ReleaseHoldRequest(id="a\0")), "NOT_FOUND")
    released = await inventory.ReleaseHold(api.ReleaseHoldRequest(id=hold.id))
    assert (await inventory.ReleaseHold(api.ReleaseHoldRequest(id=hold.id))).hold == released.hold
    assert not await listed(inventory)
    other = (await place(inventory)).hold
    first = await inventory.ListHolds(api.ListHoldsRequest(show_released=True, page_size=1))
    rest = await listed(inventory, show_released=True, page_token=first.next_page_token)
    assert [each.id for each in (*first.holds, *rest)] == sorted([hold.id, other.id])


async def test_a_hold_survives_a_restored_database_and_then_a_lost_topic(events, tmp_path):
    async with running_inventory(tmp_path / "live.db", events) as inventory:
        created = await inventory.CreateStream(api.CreateStreamRequest(stream={"name": "cam"}))
        await published(events, created.revision)
        with closing(sqlite3.connect(tmp_path / "live.db")) as live:
            live.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
        placed = await place(inventory, note="case 7")
        key = f"hold/cam/{placed.hold.id}"
        record = (await published(events, placed.revision)).values[key]
    async with running_inventory(tmp_path / "backup.db", events, QUICK) as inventory:
        state = await published(events, placed.revision + 1)
        assert (state.values[key], await listed(inventory)) == (record, [placed.hold])
    empty = SqliteLog(tmp_path / "empty.db")
    async with running_inventory(tmp_path / "backup.db", empty, QUICK):
        assert (await published(empty, state.checkpoint.revision + 1)).values[key] == record
    await empty.close()
