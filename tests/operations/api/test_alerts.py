"""Alerts, from placement's topic to webhooks and listings."""

import json
import time
from types import SimpleNamespace

import grpc
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from headend.eventlog.log import Record
from headend.eventlog.sqlite import SqliteLog
from headend.events.alerts import ALERT_PREFIX, KEEP_SECONDS, Alert, encoded
from headend.events.topics import ALERT_STATE
from headend.operations.alert_filter import AlertFilter
from headend.operations.delivery import alert_push
from headend.operations.storage import alerts as stored_alerts
from headend.v1 import operations_pb2 as api
from tests.support.operations import submit
from tests.support.waiting import eventually

ALL = {"types": ["*"]}


def item(name, namespace="", *labels):
    return {"name": name, "namespace": namespace, "labels": labels, "cause": "interrupted", "detail": "stopped"}


@pytest.fixture
async def topic(tmp_path, monkeypatch):
    monkeypatch.setattr(alert_push, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(alert_push, "LONGEST_PAUSE_SECONDS", 0.02)
    log = SqliteLog(tmp_path / "log.db")
    async with log.lead(ALERT_STATE) as writer:

        async def publish(alert_id, *items, kind="stream.down", age=0):
            alert = Alert(alert_id, f"alert.{kind}", time.time() - age, items or [item("cam")])
            await writer.append([Record(ALERT_PREFIX + alert_id, encoded(alert.cloud_event()))])

        yield SimpleNamespace(log=log, writer=writer, publish=publish)
    await log.close()


@pytest.fixture
async def receiver():
    """`calls` has the path, the header, the event and the status of each call. `answer` gives a push's status."""
    state = SimpleNamespace(calls=[], answer=lambda path, event: 200)

    async def handle(request):
        event, status = None, 200
        if request.method == "POST":
            status = state.answer(request.path, event := await request.json())
        state.calls.append((request.path, request.headers.get("Authorization"), event, status))
        return web.Response(status=status, headers={"WebHook-Allowed-Origin": "*"})

    app = web.Application()
    app.router.add_route("*", "/{name}", handle)
    async with TestServer(app) as server:
        state.url = lambda name: str(server.make_url(f"/{name}"))
        state.got = lambda name: [e for path, _, e, status in state.calls if e and (path, status) == (f"/{name}", 200)]
        yield state


async def hook(node, receiver, name, *, url=None, replace=False, authorization=None, **fields):
    webhook = {"name": name, "url": url or receiver.url(name), **fields}
    request = api.CreateWebhookRequest(webhook=webhook, replace=replace, authorization=authorization)
    return (await node.operations.CreateWebhook(request)).webhook


async def webhooks(node):
    return {each.name: each for each in (await node.operations.ListWebhooks(api.ListWebhooksRequest())).webhooks}


async def settled(node):
    return not any(each.backlog or each.alert_backlog for each in (await webhooks(node)).values())


def ids(events):
    return [event["id"] for event in events]


@pytest.mark.parametrize(
    ("lists", "names"),
    [
        ({}, []),
        ({"types": ("alert.disk.*",)}, []),
        ({"types": ("*",), "names": ("shops/12/*",)}, ["shops/12/till"]),
        ({"types": ("*",), "namespaces": ("", "south")}, ["shops/120/till", "lobby"]),
        ({"types": ("*.down",), "labels": ("gpu",)}, ["shops/12/till", "lobby"]),
        ({"types": ("*",), "labels": ("gpu",), "namespaces": ("north",)}, ["shops/12/till"]),
    ],
)
def test_an_item_must_match_one_entry_of_every_list(lists, names):
    items = [item("shops/12/till", "north", "gpu"), item("shops/120/till", "south"), item("lobby", "", "required_gpu")]
    passed = AlertFilter(**lists).narrowed(Alert("1", "alert.stream.down", 0, items))
    assert ([each["name"] for each in passed.items] if passed else []) == names


async def test_each_webhook_gets_only_what_it_asked_for_with_its_own_header(site, topic, receiver):
    node = await site.start(alerts_from=topic.log)
    await hook(node, receiver, "old")
    await hook(node, receiver, "shop", alerts={"types": ["stream.*"], "names": ["12/*"]}, authorization="Bearer sesame")
    await hook(node, receiver, "both", alerts=ALL, responses=True)
    await topic.writer.append([Record(f"{ALERT_PREFIX}junk", b"\xff")])
    await topic.publish("1", item("12/till"), item("13/safe"))
    await topic.publish("2", item("13/safe"))
    await topic.publish("3", item("12/till"), kind="recording.stopped")
    await submit(node, "test.short")
    await eventually(lambda: len(receiver.got("both")) == 5)
    await eventually(lambda: settled(node))

    assert [event["type"].split(".")[0] for event in receiver.got("old")] == ["response"] * 2
    (event,) = receiver.got("shop")
    assert (event["id"], event["subject"], event["data"]["count"]) == ("1", "12/till", 1)
    assert "safe" not in json.dumps(event)
    headers = {(path, header) for path, header, *_ in receiver.calls}
    assert headers == {("/old", None), ("/both", None), ("/shop", "Bearer sesame")}
    assert "sesame" not in str(await webhooks(node))


async def test_a_subscriber_that_was_down_gets_each_alert_once_and_in_order_from_two_replicas(site, topic, receiver):
    node, _ = await site.start(alerts_from=topic.log), await site.start(alerts_from=topic.log)
    for name in ("down", "up"):
        await hook(node, receiver, name, alerts=ALL)
    receiver.answer = lambda path, _: 503 if path == "/down" else 200
    await topic.publish("too old", age=KEEP_SECONDS + 1)
    for number in (sent := [str(number) for number in range(12)]):
        await topic.publish(number)
    await eventually(lambda: len(receiver.got("up")) == 12 and any(call[3] == 503 for call in receiver.calls))
    assert (await webhooks(node))["down"].alert_backlog == 12

    await site.start(alerts_from=topic.log)  # which reads the topic from its start
    receiver.answer = lambda *_: 200
    await topic.publish("last")
    await eventually(lambda: "last" in ids(receiver.got("down")))
    await eventually(lambda: settled(node))
    assert ids(receiver.got("down")) == ids(receiver.got("up")) == [*sent, "last"]
    assert not (await webhooks(node))["down"].last_error


async def test_an_alert_that_is_too_large_is_cut_and_one_that_is_refused_or_expires_is_counted(
    site, topic, receiver, monkeypatch
):
    node, statuses = await site.start(alerts_from=topic.log), {"bad": 400, "stuck": 503}
    await hook(node, receiver, "picky", alerts=ALL)
    receiver.answer = lambda _, event: 413 if len(event["data"]["items"]) > 50 else statuses.get(event["id"], 200)
    await topic.publish("bad")
    await topic.publish("rack", *(item(str(number)) for number in range(300)))
    await topic.publish("stuck")
    await eventually(lambda: receiver.calls[-1][3] == 503)
    assert [(e["data"]["count"], len(e["data"]["items"])) for e in receiver.got("picky")] == [(300, 50)]

    monkeypatch.setattr(stored_alerts, "_EXPIRE_SECONDS", 0)
    await node.service._store.database.write(stored_alerts.delete_expired_alerts)
    webhook = (await webhooks(node))["picky"]
    assert (webhook.dead_letters, webhook.alert_backlog) == (2, 0)


async def test_a_replace_keeps_what_it_leaves_out_and_bad_settings_change_nothing(site, receiver):
    node = await site.start()
    made = await hook(node, receiver, "a", alerts={"types": ["disk.*"], "labels": ["x"]}, authorization="Bearer k")
    assert (list(made.alerts.types), made.responses, made.has_authorization) == (["alert.disk.*"], False, True)
    for bad, words in (
        ({"alerts": {"types": ["stream.dwon"]}}, "matches none of"),
        ({"alerts": {"names": ["cam"]}}, "must name the alerts"),
        ({"alerts": ALL | {"names": ["cam?"]}}, r"only \* stands"),
        ({"alerts": ALL | {"labels": ["a*"]}}, "no pattern"),
        ({"alerts": ALL | {"names": ["cam"] * 101}}, "more than 100"),
        ({"alerts": {}}, "would get nothing"),
        ({"authorization": "Bearer a\r\nX-Other: b"}, "one line"),
        ({"authorization": "x" * 4097}, "one line"),
        ({"url": receiver.url("a").replace("//", "//me:word@")}, "login in the URL"),
    ):
        with pytest.raises(grpc.aio.AioRpcError, match=f"(?s)INVALID_ARGUMENT.*{words}"):
            await hook(node, receiver, "a", replace=True, **bad)
    assert await hook(node, receiver, "a", replace=True) == made

    moved = await hook(node, receiver, "a", replace=True, url=receiver.url("a").replace("127.0.0.1", "localhost"))
    assert (moved.has_authorization, receiver.calls[-1][1]) == (False, None)


async def test_alerts_are_listed_newest_first_by_page_and_filter(site, topic):
    node = await site.start(alerts_from=topic.log)
    for number in range(5):
        await topic.publish(str(number), item("odd" if number % 2 else "even"), item("other"))

    async def page(**request):
        return await node.operations.ListAlerts(api.ListAlertsRequest(**request))

    async def all_stored():
        return len((await page()).alerts) == 5

    await eventually(all_stored)
    first = await page(filter={"names": ["ev*"]}, page_size=2)
    second = await page(filter={"names": ["ev*"]}, page_token=first.next_page_token)
    assert ([alert.id for alert in (*first.alerts, *second.alerts)], second.next_page_token) == (["4", "2", "0"], "")
    assert first.alerts[0].summary == "1 stream down: even: stopped"
    with pytest.raises(grpc.aio.AioRpcError, match="same query"):
        await page(page_token=first.next_page_token)
