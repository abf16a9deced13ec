"""An operator edits streams and drains machines, and deletes no footage by any route."""

from datetime import timedelta

import grpc
import pytest

from headend.v1 import inventory_pb2 as api
from headend.v1.edits_pb2 import RenameStreamRequest, UndoRequest
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer
from tests.access.rig import ADMIN, outcome, serving
from tests.support.waiting import eventually

SOURCE = "rtsp://user:hunter2@10.0.0.9/main"
OVERWRITE = "WHEN_FULL_OVERWRITE"


def dvr(days, **more):
    return {"retention": timedelta(days=days), **more}


def update(stubs, path, name="cam", **settings):
    request = api.UpdateStreamRequest(stream=Stream(name=name, **settings), update_mask={"paths": [path]})
    return stubs.UpdateStream(request)


def create(stubs, name, **settings):
    return stubs.CreateStream(api.CreateStreamRequest(stream=Stream(name=name, **settings)))


def apply(stubs, **request):
    return stubs.Apply(iter([api.ApplyRequest(**request)]))


def update_streamer(stubs, **settings):
    return stubs.UpdateStreamer(api.UpdateStreamerRequest(streamer=Streamer(name="a", **settings)))


@pytest.fixture
async def both(tmp_path):
    async with serving(tmp_path, "inventory") as port:
        admin, operator = port.using(ADMIN), port.using((await (await port.ready()).token("OPERATOR")).secret)
        await apply(admin, streamers=[Streamer(name="a")], streams=[Stream(name="cam", sources=[SOURCE], dvr=dvr(30))])
        yield admin, operator


async def refused(admin, attempt, why):
    async def settings():
        streams = (await admin.ListStreams(api.ListStreamsRequest())).streams
        return list(streams), [each.etag for each in (await admin.ListStreamers(api.ListStreamersRequest())).streamers]

    before = await settings()
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await attempt()
    assert raised.value.code() is grpc.StatusCode.PERMISSION_DENIED
    assert why in raised.value.details()
    assert await settings() == before


async def test_no_edit_ends_recordings_early(both):
    admin, operator = both
    longer = (await update(admin, "dvr", dvr=dvr(60))).revision
    made = (await create(admin, "ring", dvr=dvr(1, when_full=OVERWRITE))).revision
    ring, a = Stream(name="ring", dvr=dvr(1)), [Streamer(name="a")]
    for attempt, why in [
        (lambda: update(operator, "dvr", dvr=dvr(59)), "shorten the retention of 'cam'"),
        (lambda: update(operator, "dvr.retention"), "shorten the retention"),  # to the default
        (lambda: update(operator, "dvr"), "switch off the recording"),
        (lambda: update(operator, "*", sources=[SOURCE]), "switch off the recording"),
        (lambda: update(operator, "dvr", dvr=dvr(90, when_full=OVERWRITE)), "allow overwriting"),
        (lambda: update(operator, "priority", "ring", priority=-1), "change the priority"),
        (lambda: operator.DeleteStream(api.DeleteStreamRequest(name="cam")), "delete 'cam'"),
        (lambda: apply(operator, streams=[Stream(name="new"), Stream(name="cam", dvr=dvr(1))]), "shorten"),
        (lambda: apply(operator, delete_streams=[{"name": "cam"}]), "delete 'cam'"),
        (lambda: apply(operator, streamers=a, streams=[ring], prune=True), "delete 'cam'"),
        (lambda: operator.Undo(UndoRequest(revision=longer)), "shorten"),
        (lambda: operator.Undo(UndoRequest(revision=made)), "delete 'ring'"),
    ]:
        await refused(admin, attempt, why)


async def test_footage_that_no_stream_records_is_not_given_new_settings(both):
    admin, operator = both
    archives = {"names": ["former", "idle", "orphan"]}
    for name in ("former", "idle"):
        await create(admin, name)
    await admin.RenameStream(RenameStreamRequest(name="former", new_name="gone"))
    await admin.DeleteStream(api.DeleteStreamRequest(name="gone"))
    await update(admin, "dvr")

    async def reported():
        await admin.ReportStatus(api.ReportStatusRequest(streamer="a", instance_id="1", archives=archives))
        return (await admin.GetStreamer(api.GetStreamerRequest(name="a"))).streamer.status.archives.names

    await eventually(reported)
    for attempt, why in [
        (lambda: create(operator, "orphan", dvr=dvr(1)), "create 'orphan'"),
        (lambda: create(operator, "orphan"), "create 'orphan'"),
        (lambda: create(operator, "gone", dvr=dvr(1)), "create 'gone'"),
        (lambda: operator.DeleteStream(api.DeleteStreamRequest(name="idle")), "delete 'idle'"),
        (lambda: update(operator, "dvr", dvr=dvr(29)), "with a shorter retention than it had"),
        (lambda: update(operator, "dvr", dvr=dvr(30, when_full=OVERWRITE)), "allow overwriting"),
    ]:
        await refused(admin, attempt, why)
    await update(operator, "dvr", dvr=dvr(30))


async def test_of_a_streamer_only_the_cordon_and_the_drain_may_change(both):
    admin, operator = both
    for attempt in (
        lambda: update_streamer(operator, draining=True, private_url="rtsp://elsewhere:8554"),
        lambda: update_streamer(operator, approved=False),
        lambda: apply(operator, streamers=[Streamer(name="b")]),
        lambda: apply(operator, streams=[Stream(name="cam", sources=[SOURCE], dvr=dvr(30))], prune=True),
    ):
        await refused(admin, attempt, "other than to cordon or drain it")
    assert (await update_streamer(operator, cordoned=True, draining=True)).streamer.draining


async def test_other_edits_work_and_show_the_passwords(both):
    _, operator = both
    assert (await operator.GetStream(api.GetStreamRequest(name="cam"))).stream.sources == [SOURCE]
    disabled = (await update(operator, "disabled", disabled=True)).revision
    for attempt in (
        lambda: operator.Undo(UndoRequest(revision=disabled)),
        lambda: update(operator, "dvr", dvr=dvr(60, backups=1)),
        lambda: update(operator, "priority", priority=5),
        lambda: operator.RenameStream(RenameStreamRequest(name="cam", new_name="door")),
        lambda: apply(operator, streamers=[Streamer(name="a")], streams=[Stream(name="new", dvr=dvr(1))]),
        lambda: create(operator, "live-only"),
        lambda: operator.DeleteStream(api.DeleteStreamRequest(name="live-only")),
    ):
        assert await outcome(attempt()) == "OK"
