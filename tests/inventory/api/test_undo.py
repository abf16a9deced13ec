"""Earlier values, undo and rename, on both databases."""

import pytest
from sqlalchemy import create_engine, select

from headend.inventory.storage import edit_log
from headend.inventory.storage.store import SCHEMA
from headend.inventory.storage.tables import EDIT
from headend.v1 import edits_pb2 as edits
from headend.v1 import inventory_pb2 as api
from headend.v1.events_pb2 import StreamRecord
from tests.support.inventory import published, refusal, running_inventory


async def apply(inventory, *streams, **more):
    return (await inventory.Apply(iter([api.ApplyRequest(streams=streams, **more)]))).revision


async def undo(inventory, revision):
    return await inventory.Undo(edits.UndoRequest(revision=revision))


async def rename(inventory, name, new_name):
    return (await inventory.RenameStream(edits.RenameStreamRequest(name=name, new_name=new_name))).revision


async def streams(inventory):
    return {stream.name: stream for stream in (await inventory.ListStreams(api.ListStreamsRequest())).streams}


async def test_an_undo_takes_back_its_own_settings_and_refuses_those_that_were_changed_since(inventory):
    await apply(inventory, {"name": "a", "dvr": {}}, {"name": "b", "play_token": "t"}, streamers=[{"name": "m"}])
    pruned = await apply(inventory, {"name": "a", "title": "1", "dvr": {"backups": 1}}, {"name": "c"}, prune=True)
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="m"))  # it announces itself again
    await apply(inventory, {"name": "a", "title": "1", "priority": 5, "dvr": {"backups": 1}})
    later = await apply(inventory, {"name": "a", "title": "1", "priority": 5, "dvr": {"backups": 2}})
    why = await refusal(undo(inventory, pruned), "FAILED_PRECONDITION")
    assert f"revision {later} changed dvr.backups of the stream a" in why
    assert (await streams(inventory)).keys() == {"a", "c"}

    await undo(inventory, later)
    undone = await undo(inventory, pruned)
    found = await streams(inventory)
    assert (found.keys(), found["b"].play_token) == ({"a", "b"}, "t")
    assert (found["a"].title, found["a"].priority, found["a"].dvr.backups) == ("", 5, 0)
    assert (await inventory.GetStreamer(api.GetStreamerRequest(name="m"))).streamer.approved
    assert (await undo(inventory, pruned)).edits == 0
    await undo(inventory, undone.revision)
    assert (await streams(inventory)).keys() == {"a", "c"}
    await refusal(undo(inventory, 999), "NOT_FOUND")

    request, names = edits.ListEditsRequest(revision=pruned, page_size=3), []
    for _ in range(2):
        page = await inventory.ListEdits(request)
        names += [e.stream_before.name or e.stream_after.name or e.streamer_before.name for e in page.edits]
        request.page_token = page.next_page_token
    assert (names, request.page_token) == (["a", "b", "c", "m"], "")


async def test_former_names_holds_and_edits_follow_a_stream_and_no_other_takes_its_folder(inventory, events):
    await apply(inventory, {"name": "a", "dvr": {}}, {"name": "other"}, streamers=[{"name": "m"}])
    titled = await apply(inventory, {"name": "a", "title": "t", "dvr": {}})
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="m", archives={"names": ["a", "stray"]}))
    first, second = await rename(inventory, "a", "a/b"), await rename(inventory, "a/b", "c")
    hold = {"stream": "c", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}}
    hold = (await inventory.CreateHold(api.CreateHoldRequest(hold=hold))).hold
    topic = (await published(events, hold.revision)).values
    assert [StreamRecord.FromString(topic[f"stream/{name}"]).renamed_to for name in ("a", "a/b")] == ["c", "c"]
    assert f"hold/a/{hold.id}" in topic

    assert "renamed to 'c'" in await refusal(apply(inventory, {"name": "a"}), "FAILED_PRECONDITION")
    for taken, code in (("a", "FAILED_PRECONDITION"), ("stray", "FAILED_PRECONDITION"), ("c", "ALREADY_EXISTS")):
        await refusal(rename(inventory, "other", taken), code)
    assert f"revision {second} changed name" in await refusal(undo(inventory, first), "FAILED_PRECONDITION")
    await undo(inventory, titled)
    assert (await streams(inventory))["c"].title == ""
    await undo(inventory, second)
    back = await undo(inventory, first)
    topic = (await published(events, back.revision)).values
    assert [StreamRecord.FromString(topic[f"stream/{n}"]).renamed_to for n in ("a", "a/b", "c")] == ["", "a", "a"]
    assert len((await inventory.ListEdits(edits.ListEditsRequest(stream="a"))).edits) == 7

    reused = await apply(inventory, {"name": "c"})  # nothing was recorded under it
    assert not StreamRecord.FromString((await published(events, reused)).values["stream/c"]).renamed_to


async def test_a_missing_disk_keeps_a_former_name_taken_and_counts_for_a_hold(inventory):
    await apply(inventory, {"name": "a", "dvr": {}}, streamers=[{"name": "m"}])
    disk = {"path": "/d", "fault": "DISK_FAULT_MISSING", "detail": "is missing", "stream_count": 1, "streams": ["a"]}
    hardware = {"archive_disks": 1, "disk_problems": [disk]}
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="m", hardware=hardware))
    await rename(inventory, "a", "b")
    await refusal(apply(inventory, {"name": "a"}), "FAILED_PRECONDITION")
    hold = {"stream": "b", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}}
    await inventory.CreateHold(api.CreateHoldRequest(hold=hold))
    assert (await inventory.ListHolds(api.ListHoldsRequest())).holds[0].unconfirmed_streamers == ["m"]


async def test_a_deleted_stream_with_a_hold_keeps_its_former_names_for_good(database_url, events, monkeypatch):
    monkeypatch.setattr("headend.inventory.storage.streams.REMEMBER_DELETES_SECONDS", -1)
    async with running_inventory(database_url, events) as inventory:
        await apply(inventory, {"name": "a", "dvr": {}}, {"name": "unheld"})
        await rename(inventory, "a", "b")
        hold = {"stream": "b", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}}
        await inventory.CreateHold(api.CreateHoldRequest(hold=hold))
        await published(events, pruned := await apply(inventory, {"name": "other"}, prune=True))
    async with running_inventory(database_url, events):  # it forgets as it starts
        topic = (await published(events, pruned + 1)).values
    assert not topic.get("stream/unheld")
    assert StreamRecord.FromString(topic["stream/a"]).renamed_to == "b"
    assert StreamRecord.FromString(topic["stream/b"]).HasField("delete_time")


@pytest.mark.parametrize(("days", "most", "left"), [(89, 6, [1, 2, 3]), (91.5, 6, [2, 3]), (4, 3, [3])])
def test_whole_writes_are_forgotten_by_age_and_by_number(days, most, left, monkeypatch):
    monkeypatch.setattr(edit_log, "MAX_REMEMBERED_EDITS", most)
    engine = create_engine("sqlite://")
    with engine.begin() as sql:
        SCHEMA.migrate(sql)
        for day in (1, 2, 3):
            edit_log.remember(sql, day, day * 86_400, [("stream", name, None, b"") for name in "ab"], None)
        edit_log.forget_old_edits(sql, days * 86_400)
        assert sorted(sql.scalars(select(EDIT.c.revision))) == sorted(left * 2)
    engine.dispose()
