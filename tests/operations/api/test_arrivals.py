"""A file that someone else creates or deletes is reported once, and one that a request does is not reported again."""

import asyncio
import json
import os
import shutil
import uuid
from urllib.parse import quote_plus

import pytest

from headend.operations.api import folder_intake
from headend.operations.api.folder_intake import FolderWatch
from headend.operations.blobstores.registry import open_stores
from headend.operations.errors import OperationError
from headend.v1.operations_pb2 import ListOperationsRequest, WatchOperationRequest
from tests.support.operations import succeed
from tests.support.stores import put, running_azure, running_s3, stores_file
from tests.support.waiting import eventually

CREATED, DELETED = "response.blob.created.success", "response.blob.delete.success"
GUID = "0b5e1c52-7d34-4c0e-9a41-52f3a6d1e877"
URL = "https://newsroom.blob.core.windows.net/inbox/a.mxf"


def azure(kind, url=URL, **data):
    event = {"id": str(uuid.uuid4()), "topic": "/accounts/newsroom", "eventType": f"Microsoft.Storage.Blob{kind}"}
    return [event | {"dataVersion": "", "data": {"url": url, **data}}]


def s3(name, key, bucket="inbox", **more):
    its = {"key": quote_plus(key, safe="/"), "sequencer": uuid.uuid4().hex, **more}
    return {
        "Records": [{"eventSource": "aws:s3", "eventName": name, "s3": {"bucket": {"name": bucket}, "object": its}}]
    }


class Listener:
    """Gives the responses of the notifications that have come since it last did."""

    def __init__(self, node):
        self._node, self._seen = node, set()

    async def news(self, *posts):
        for body in posts:
            assert (answer := await self._node.http.post("/events", json=body)).status == 200, await answer.text()
        listed = await self._node.operations.ListOperations(ListOperationsRequest(filter="notification"))
        found = []
        for operation in reversed(listed.operations):
            if operation.id not in self._seen:
                self._seen.add(operation.id)
                watch = self._node.operations.WatchOperation(WatchOperationRequest(id=operation.id), timeout=60)
                events = [each.event async for each in watch if each.HasField("event")]
                found += [(event.event_type, json.loads(event.data_json)) for event in events]
        return found

    async def uris(self, *posts):
        return [(kind, data["blobUri"]) for kind, data in await self.news(*posts)]


async def test_an_azure_event_is_reported_once_with_its_writers_context(site):
    listener = Listener(await site.start())
    for sent, context in [(GUID, {"~GUID": GUID}), ('{"job": 7}', {"job": 7}), ("x", {"~special": "x"}), (None, {})]:
        event = azure("Created", clientRequestId=sent)
        ((kind, data),) = await listener.news(event, event)
        assert (kind, data["blobUri"], data["operationContext"], data["sequence"]) == (CREATED, URL, context, 1)
        assert data["warnings"][0]["code"] == "metadata_not_read"
    cloud = {"specversion": "1.0", "id": "c", "source": "s", "type": "Microsoft.Storage.BlobDeleted"}
    assert await listener.uris(cloud | {"data": {"url": URL}}) == [(DELETED, URL)]
    muted = [azure(kind, clientRequestId='{"~muted": 1}') for kind in ("Created", "Deleted")]
    assert await listener.news(*muted, azure("Created", api="CreateFile"), azure("TierChanged")) == []


async def test_an_s3_notification_is_reported_once_by_either_way(site):
    listener, uri = Listener(await site.start()), "s3://inbox/day%201/a%2Bb.mxf"
    message = s3("ObjectCreated:Put", "day 1/a+b.mxf")
    bridged = {"source": "aws.s3", "id": "e", "detail-type": "Object Created"}
    bridged["detail"] = message["Records"][0]["s3"] | {"reason": "PutObject"}
    assert await listener.uris(bridged) == [(CREATED, uri)]
    assert await listener.uris(message, bridged) == []
    both = s3("s3:ObjectCreated:Post", "day 1/a+b.mxf")["Records"] + s3("ObjectRemoved:Delete", "b")["Records"]
    assert sorted(await listener.uris({"Records": both})) == [(CREATED, uri), (DELETED, "s3://inbox/b")]
    noise = [s3("s3:ObjectCreated:PutTagging", "a"), s3("ObjectCreated:Put", "folder/"), {"Event": "s3:TestEvent"}]
    assert await listener.news(*noise, {"Records": [None]}) == []


@pytest.mark.long
@pytest.mark.parametrize("kind", ["azure", "s3"])
async def test_only_the_changes_of_others_in_a_cloud_store_are_reported(site, tmp_path, kind):
    with (running_azure if kind == "azure" else running_s3)() as entry:
        file = stores_file(tmp_path, cloud=entry)
        node, others = await site.start(stores=file), open_stores(file, tmp_path, "")
        listener = Listener(node)
        box = f"{entry['endpoint']}/inbox" if kind == "azure" else "s3://inbox"

        def told(what, path):
            name = {"Created": "ObjectCreated:Put", "Deleted": "ObjectRemoved:Delete"}[what]
            return azure(what, f"{box}/{path}") if kind == "azure" else s3(name, path)

        await put(others.blob(f"{box}/a"), metadata={"title": "Final"})
        ((_, data),) = await listener.news(told("Created", "a"))
        assert (data["blobMetadata"], data["warnings"]) == ({"title": "Final"}, [])

        await succeed(node, "blob.copy", sourceUri=f"{box}/a", destinationUri=f"{box}/b")
        assert await listener.news(told("Created", "b"), told("Created", ".locators/x/1.m4s")) == []
        await put(others.blob(f"{box}/c"), writer=(await others.blob(f"{box}/b").stat()).properties.writer)
        assert await listener.uris(told("Created", "c")) == [(CREATED, f"{box}/c")]
        if kind == "s3":
            for _ in range(2):  # the second changes nothing
                await succeed(node, "blob.metadata.create", blobUri=f"{box}/a", blobMetadata={"seen": "yes"})
            assert (
                await listener.news(s3("ObjectCreated:Copy", "a"), s3("ObjectRemoved:Delete", "a", versionId="1")) == []
            )
            assert await listener.uris(s3("ObjectCreated:Copy", "a")) == [(CREATED, f"{box}/a")]
        await succeed(node, "blob.delete", blobUri=f"{box}/b")
        assert await listener.news(told("Deleted", "b")) == []
        assert await listener.uris(told("Deleted", "b")) == [(DELETED, f"{box}/b")]


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "drop/inbox").mkdir(parents=True)
    return tmp_path / "drop/inbox"


def watched(tmp_path, seconds):
    return stores_file(
        tmp_path, drop={"kind": "local", "folder": "drop", "watch": ["inbox"], "settle_seconds": seconds}
    )


async def test_two_workers_report_a_dropped_file_once(site, tmp_path, inbox):
    node, _ = [await site.start(stores=watched(tmp_path, 0.1)) for _ in range(2)]
    listener = Listener(node)
    for name in ("a b.mxf", "z.mxf"):
        (inbox / ".draft").write_bytes(b"whole")
        (inbox / ".draft").rename(inbox / name)
        assert await eventually(listener.uris) == [(CREATED, f"store://drop/inbox/{name.replace(' ', '%20')}")]


async def test_a_local_file_is_reported_when_it_has_stopped_changing(site, tmp_path, inbox, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(folder_intake, "time", clock := Clock())
    monkeypatch.setattr(FolderWatch, "run", lambda self: asyncio.sleep(0))
    node = await site.start(stores=watched(tmp_path, 30))
    listener, file, uri = Listener(node), inbox / "a.mxf", "store://drop/inbox/a.mxf"

    def new_watch():
        return FolderWatch(node.service._store, *node.service._dependencies.stores.watched()[0])

    async def after(*steps):
        for seconds in steps:
            clock.now += seconds
            await watch.scan()
        return await listener.uris()

    watch = new_watch()
    for name in ("b.mxf.part", ".hidden", "a.mxf"):
        (inbox / name).write_bytes(b"half")
    assert await after(0, 29) == []
    file.write_bytes(b"the whole")
    assert await after(2, 29) == []
    assert await after(1) == [(CREATED, uri)]
    watch = new_watch()  # as after a restart
    await succeed(node, "blob.copy", sourceUri=uri, destinationUri=f"{uri}.copy")
    assert await after(0, 30) == []
    await succeed(node, "blob.delete", blobUri=f"{uri}.copy")
    assert await after(0, 30) == []

    file.rename(tmp_path / "away")
    assert await after(0, 30) == [(DELETED, uri)]
    os.rename(tmp_path / "away", file)  # with the time and the size that it had
    assert await after(0, 30) == [(CREATED, uri)]
    shutil.rmtree(inbox)  # as if its disk were not mounted
    for _ in range(2):
        with pytest.raises(OperationError):
            await after(30)
    assert await listener.news() == []
