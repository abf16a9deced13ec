"""Events in over HTTP, and out through webhooks."""

import base64
import hmac
import json
from decimal import Decimal

import grpc
import pytest
import simplejson
from aiohttp import web
from aiohttp.test_utils import TestServer

from headend.operations.delivery import webhook_push
from headend.v1 import operations_pb2 as api
from tests.support.operations import CONTEXT, fail, outcome, run, submit, succeed
from tests.support.waiting import eventually

DATA = {"OPERATIONCONTEXT": CONTEXT, "ChoreName": "sweep"}
GRID = {"id": "a/1", "eventType": "request.test.short", "subject": "Zoë", "topic": "mam", "data": DATA}
CLOUD = {"specversion": "1.0", "id": "a/1", "type": "request.test.short", "subject": "Zoë", "source": "mam"}
BINARY = {f"ce-{name}": value for name, value in CLOUD.items()} | {"ce-subject": "Zo%C3%AB"}


async def post(node, body, headers=None):
    body = body if isinstance(body, bytes) else simplejson.dumps(body, ensure_ascii=False).encode()
    answer = await node.http.post("/events", data=body, headers=headers)
    return answer.status, await answer.text()


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ([GRID], None),
        (b"\xef\xbb\xbf" + simplejson.dumps([GRID | {"dataVersion": "1.0"}], indent=2).encode() + b"\r\n", None),
        (CLOUD | {"data": DATA}, None),
        ([CLOUD | {"data_base64": base64.b64encode(simplejson.dumps(DATA).encode()).decode()}], None),
        (DATA, BINARY),
        ([GRID | {"data": {"operation_context": CONTEXT, "chore_name": "sweep"}}], None),
    ],
)
async def test_every_form_of_an_event_is_the_same_request(site, body, headers):
    node = await site.start()
    assert await post(node, body, headers) == (200, '{"accepted":1,"duplicates":0,"ignored":0}')
    assert await post(node, [GRID, {"id": "b", "eventType": "response.x"}]) == (
        200,
        '{"accepted":0,"duplicates":1,"ignored":1}',
    )
    await outcome(node, "a/1")
    events = simplejson.loads(await (await node.http.get("/operations/a/1/events")).text(), use_decimal=True)
    assert [(e["eventType"], e["subject"], e["data"]["operationContext"]) for e in events] == [
        ("response.acknowledge", "Zoë", CONTEXT),
        ("response.test.short.success", "Zoë", CONTEXT),
    ]
    assert (events[0]["data"]["eventType"], events[1]["data"]["choreName"]) == ("request.test.short", "sweep")


async def test_what_cannot_be_parsed_is_refused_whole_with_its_cause(site):
    node, deep = await site.start(), json.loads("[" * 70 + "]" * 70)
    for body, cause in [
        (b"[{", "not JSON"),
        (b"\xff\xfe[\0]\0", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        ([1], "must be a JSON object"),
        ([{"id": "b"}, 2], "event 1: an event needs `eventType`"),
        ([GRID | {"id": None}], "id is missing"),
        ([GRID | {"id": "a\0"}], "id must be one line"),
        ([GRID | {"data": deep}], "nests deeper"),
        ([GRID | {"data": {"operationContext": {"x": "y" * 300_000}}}], "larger than the limit of 256 KiB"),
    ]:
        status, text = await post(node, body)
        assert (status, cause in text) == (400, True), text
    assert not (await node.operations.ListOperations(api.ListOperationsRequest())).operations


async def test_a_request_that_can_be_answered_gets_a_failure_that_names_the_cause(site):
    node = await site.start()
    assert "did you mean request.test.short?" in await fail(node, "test.shrt", "unknown_request")
    assert "data.choreName: Input should be a valid string" in await fail(
        node, "test.short", "invalid_data", choreName=1
    )
    assert "did you mean choreName?" in await fail(node, "test.short", "invalid_data", choreNam="x")
    assert "given twice" in await fail(node, "test.short", "invalid_data", choreName="x", CHORENAME="y")
    assert "choreName holds half of" in await fail(node, "test.short", "invalid_data", choreName="\ud800")
    for number in ("1e999999999", "1e-999999999"):
        asked = {"blobUri": "store://local/box/a", "secToLive": Decimal(number)}
        assert "data.secToLive" in await fail(node, "blob.sas-url.create", "invalid_data", **asked)
    await succeed(node, "test.short", choreName=None, somethingOfTheirs=1)
    await post(node, [GRID | {"id": "v2", "dataVersion": "2.0"}, GRID | {"id": "bare", "data": {}}])
    assert (await outcome(node, "v2")).data["code"] == "unknown_request"
    assert (await outcome(node, "bare", {})).data["logEventMessage"] == "data.operationContext: Field required"
    assert site.runs == {"": 1}


async def test_one_id_from_two_sources_is_two_operations(site):
    node = await site.start()
    await post(node, [GRID, GRID | {"topic": "other"}])
    paths = ("a/1/events", "a/1/events?source=other", "b/events", "%00/events")
    assert [(await node.http.get(f"/operations/{path}")).status for path in paths] == [409, 200, 404, 404]


async def test_both_subscription_handshakes_are_answered(site):
    node = await site.start()
    validation = {"eventType": "Microsoft.EventGrid.SubscriptionValidationEvent", "data": {"validationCode": "512d"}}
    assert await post(node, [validation]) == (200, '{"validationResponse":"512d"}')
    answer = await node.http.options("/events", headers={"WebHook-Request-Origin": "grid.example"})
    assert answer.headers["WebHook-Allowed-Origin"] == "grid.example"


@pytest.fixture
async def receiver():
    """It answers pushes with `statuses`, and then with 200."""

    async def take(request):
        if request.method == "OPTIONS":
            return web.Response(headers={"WebHook-Allowed-Origin": request.headers["WebHook-Request-Origin"]})
        body = await request.read()
        if request.headers.get("aeg-event-type") == "SubscriptionValidation":
            return web.json_response({"validationResponse": json.loads(body)[0]["data"]["validationCode"]})
        server.pushes.append((request.headers, body))
        return web.Response(status=server.statuses.pop(0) if server.statuses else 200)

    async def deaf(request):
        return web.Response(text="hello")

    app = web.Application()
    app.add_routes([web.route("*", "/hook", take), web.route("*", "/deaf", deaf)])
    async with TestServer(app) as server:
        server.pushes, server.statuses = [], []
        yield server


async def hook(node, url, schema="CLOUD_EVENTS", **more):
    webhook = {"name": "mam", "url": str(url), "schema": f"WEBHOOK_SCHEMA_{schema}"}
    return await node.operations.CreateWebhook(api.CreateWebhookRequest(webhook=webhook, **more))


async def webhooks(node):
    return (await node.operations.ListWebhooks(api.ListWebhooksRequest())).webhooks


@pytest.mark.parametrize("schema", ["CLOUD_EVENTS", "EVENT_GRID"])
async def test_a_webhook_gets_signed_responses_in_order_though_it_fails_at_first(site, receiver, schema):
    node, receiver.statuses = await site.start(), [503]
    with pytest.raises(grpc.aio.AioRpcError, match="did not answer the handshake"):
        await hook(node, receiver.make_url("/deaf"), schema)
    secret = (await hook(node, receiver.make_url("/hook?code=hunter2"), schema)).secret
    await run(node, "test.short")
    await eventually(lambda: len(receiver.pushes) == 3)
    events = [simplejson.loads(body, use_decimal=True) for _, body in receiver.pushes]
    events = [event[0] if schema == "EVENT_GRID" else event for event in events]
    assert [(e["data"]["sequence"], e["data"]["operationContext"]) for e in events] == [(n, CONTEXT) for n in (1, 1, 2)]
    for headers, body in receiver.pushes:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert "hunter2" not in str(await webhooks(node))
    with pytest.raises(grpc.aio.AioRpcError, match="ALREADY_EXISTS"):
        await hook(node, receiver.make_url("/hook"), schema)
    assert (await hook(node, receiver.make_url("/hook"), schema, replace=True)).secret == secret


async def test_a_push_that_keeps_failing_is_given_up_and_blocks_nothing(site, receiver, monkeypatch):
    monkeypatch.setattr(webhook_push, "GIVE_UP_SECONDS", 0)
    node, receiver.statuses = await site.start(), [500]
    await hook(node, receiver.make_url("/hook"))
    await submit(node, "test.short")

    async def settled():
        (webhook,) = await webhooks(node)
        return len(receiver.pushes) == 2 and not webhook.backlog and webhook

    assert (await eventually(settled)).dead_letters == 1
    await node.operations.DeleteWebhook(api.DeleteWebhookRequest(name="mam"))
    assert not await webhooks(node)
