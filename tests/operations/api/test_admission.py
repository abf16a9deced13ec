"""What is refused at the door: an id that is used again for something else, and work for a full queue."""

import asyncio
from decimal import Decimal

import grpc
import pytest
import simplejson

from headend.eventlog.log import Delivery, Record
from headend.operations.errors import OperationError
from headend.operations.handler import all_handlers, handler_for
from headend.operations.protocol import Request
from headend.operations.storage import operation_store
from headend.v1.operations_pb2 import ListOperationsRequest
from tests.support.operations import CONTEXT, outcome, submit, succeed
from tests.support.waiting import eventually


def event(request_id, kind="test.short", **data):
    return {"id": request_id, "eventType": f"request.{kind}", "data": {"operationContext": CONTEXT} | data}


def post(node, *events):
    return node.http.post("/events", data=simplejson.dumps(events))


async def ids(node):
    return [each.id for each in (await node.operations.ListOperations(ListOperationsRequest())).operations]


async def test_the_version_1_is_1_0(site):
    node = await site.start()
    await post(node, *(event(f"v{version!r}") | {"dataVersion": version} for version in ("1", 1, "1.1")))
    states = [(await outcome(node, name)).state for name in ("v'1'", "v1", "v'1.1'")]
    assert states == ["succeeded", "succeeded", "failed"]


def test_no_request_that_destroys_is_ever_suggested():
    nouns = {kind.rpartition(".")[0] for kind in all_handlers()}
    for kind in [f"{noun}.{verb}" for noun in nouns for verb in ("read", "describe", "select", "exists", "delet")]:
        with pytest.raises(OperationError) as refused:
            handler_for(kind, "1.0")
        hint = str(refused.value).partition("did you mean")[2]
        assert not any(word in hint for word in ("delete", "cancel", "drain", "rollkey", "notification")), kind
    with pytest.raises(OperationError, match=r"did you mean request\.blob\.list"):
        handler_for("request.blob.lst", "1.0")


def test_only_a_difference_in_meaning_changes_the_fingerprint():
    def of(data):
        return Request("a", "", "request.x", "1.0", "", data).fingerprint()

    first = {"blobUri": "a", "more": {"x": 2, "y": [2**70]}}
    assert of(first) == of({"More": {"y": [2**70], "x": Decimal("2.0")}, "blob_uri": "a", "overwrite": None})
    others = [{"blobUri": "A"}, {"more": {"X": 2, "y": [2**70]}}, {"more": {"x": 2, "y": [2**70 + 1]}}]
    others += [{"more": Decimal("1e999999999")}]
    assert len({of(first), *(of(first | other) for other in others)}) == 5


async def test_an_id_that_is_used_for_something_else_is_a_conflict_also_after_the_first_has_ended(site):
    node = await site.start()
    await post(node, event("one", choreName="sweep"))
    await outcome(node, "one")
    with pytest.raises(grpc.aio.AioRpcError, match=r"(?s)ALREADY_EXISTS.*of the type request\.test\.short"):
        await submit(node, "test.long", "one", choreName="sweep")
    other = event("one", choreName="mop", operationContext={"saga": 2})
    answer = await post(node, other)
    assert (answer.status, "with other data" in await answer.text()) == (409, True)
    answer = await (await post(node, other, event("two"), event("one", choreName="sweep"))).json()
    assert (answer["accepted"], answer["duplicates"], len(answer["conflicts"])) == (1, 1, 1)

    _, report, _, _ = await ids(node)
    failure = await outcome(node, report, {"saga": 2})
    assert (report.startswith("one~conflict-"), failure.data["code"]) == (True, "conflict")
    assert (await outcome(node, "one")).types == ["acknowledge", "test.short.success"]
    assert (site.runs["sweep"], site.runs["mop"]) == (1, 0)


async def test_a_full_queue_refuses_new_work_of_its_own_lane_only(site, monkeypatch):
    monkeypatch.setattr(operation_store, "MAX_OPEN_PER_LANE", 2)
    node, site.chores["slow"] = await site.start(), lambda job: asyncio.Event().wait()
    slow = [event(name, "test.long", choreName="slow") for name in "abc"]
    assert (await post(node, *slow[:2])).status == 200
    answer = await post(node, event("short"), slow[2])
    assert (answer.status, answer.headers["Retry-After"]) == (429, "30")
    assert sorted(await ids(node)) == ["a", "b"]
    with pytest.raises(grpc.aio.AioRpcError, match="RESOURCE_EXHAUSTED"):
        await submit(node, "test.long")
    assert (await post(node, slow[0])).status == 200
    for name in "de":
        await submit(node, "test.short", name, choreName="slow")
    await succeed(node, "operation.cancel", id="b")
    assert (await post(node, slow[2])).status == 200


async def test_a_request_on_the_topic_waits_for_room(site, monkeypatch, caplog):
    class OneRecord:
        async def consume(self, topic, group, store):
            await store([Delivery(Record("", simplejson.dumps(event("late", "test.long")).encode()), "0/0", "")])
            await asyncio.Event().wait()

    monkeypatch.setattr(operation_store, "MAX_OPEN_PER_LANE", 1)
    node, finish = await site.start(), asyncio.Event()
    site.chores["slow"] = lambda job: finish.wait()
    await submit(node, "test.long", "first", choreName="slow")
    consuming = asyncio.create_task(node.service._consume(OneRecord()))
    try:
        await eventually(lambda: "holds its limit" in caplog.text)
        assert await ids(node) == ["first"]
        finish.set()

        async def stored():
            return "late" in await ids(node)

        await eventually(stored)
    finally:
        consuming.cancel()
