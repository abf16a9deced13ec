"""A receiver that slows or stops its calls, as CloudEvents' rules for webhooks let it, and a proxy before one."""

import base64
import os
import time
from email.utils import formatdate
from types import SimpleNamespace

import grpc
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from headend.operations.delivery.outcomes import outcome_of
from headend.operations.delivery.proxies import proxy_for
from headend.v1 import operations_pb2 as api
from tests.operations.api.test_alerts import ALL, topic  # noqa: F401
from tests.operations.api.test_http import hook, webhooks
from tests.support.operations import run
from tests.support.waiting import eventually


@pytest.fixture
async def receiver():
    """It answers pushes with `answers`, and then with 200. It is also a proxy that answers for every host itself."""
    state = SimpleNamespace(rate="*", answers=[], times=[], requests=[])

    async def take(request):
        state.requests.append(request)
        if request.method == "CONNECT":
            return web.Response(status=407)
        if request.method == "OPTIONS":
            return web.Response(headers={"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": state.rate})
        state.times.append(time.time())
        return state.answers.pop(0) if state.answers else web.Response()

    async with RawTestServer(take) as server:
        state.port, state.url = server.port, f"http://127.0.0.1:{server.port}/hook"
        yield state


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.long)])
def database_url(request, tmp_path):
    return tmp_path / "operations.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


async def last_error(node):
    return (await webhooks(node))[0].last_error


async def hook_for_both(node, receiver):
    webhook = {"name": "mam", "url": receiver.url, "alerts": ALL, "responses": True}
    return (await node.operations.CreateWebhook(api.CreateWebhookRequest(webhook=webhook, replace=True))).webhook


def test_retry_after_is_seconds_or_a_date_and_is_bounded():
    texts = ("120", "", "soon", "-5", "9" * 400, "Sun Nov  6 08:49:37 1994")
    assert [outcome_of(429, text).pause_seconds for text in texts] == [120, 1, 1, 1, 86_400, 1]
    assert outcome_of(503, formatdate(time.time() + 3_600, usegmt=True)).pause_seconds == pytest.approx(3_600, abs=60)
    assert [outcome_of(status, text).pause_seconds for status, text in ((503, ""), (500, "9"), (200, "9"))] == [0] * 3


@pytest.mark.long
async def test_after_a_429_nothing_is_sent_until_its_time(site, topic, receiver):  # noqa: F811
    node = await site.start(alerts_from=topic.log)
    receiver.answers = [web.Response(status=429, headers={"Retry-After": "3"})]
    await hook_for_both(node, receiver)
    await run(node, "test.short")
    await eventually(lambda: last_error(node))
    await run(node, "test.short")
    await topic.publish("1")
    await eventually(lambda: len(receiver.times) == 6)
    assert receiver.times[1] - receiver.times[0] >= 3


@pytest.mark.long
async def test_two_workers_keep_to_the_allowed_rate_together(site, topic, receiver):  # noqa: F811
    nodes, receiver.rate = [await site.start(alerts_from=topic.log) for _ in range(2)], "120"
    assert (await hook_for_both(nodes[0], receiver)).allowed_rate == 120
    start = time.time()
    for number, node in enumerate(nodes):
        await run(node, "test.short")
        await topic.publish(str(number))
    await eventually(lambda: len(receiver.times) == 6)
    assert all(arrival - start >= number * 0.5 for number, arrival in enumerate(receiver.times))


@pytest.mark.long
async def test_after_a_410_the_backlog_waits_for_a_new_handshake(site, topic, receiver):  # noqa: F811
    node, receiver.answers = await site.start(alerts_from=topic.log), [web.Response(status=410)]
    await hook_for_both(node, receiver)
    await run(node, "test.short")
    assert "410" in await eventually(lambda: last_error(node))
    await run(node, "test.short")
    await topic.publish("1")
    await eventually(lambda: time.time() > receiver.times[0] + 2)  # past the first retry
    (webhook,) = await webhooks(node)
    assert (len(receiver.times), webhook.gone, webhook.backlog, webhook.dead_letters) == (1, True, 2, 0)
    assert not (await hook_for_both(node, receiver)).gone
    await eventually(lambda: len(receiver.times) == 6)


@pytest.fixture
def proxied(monkeypatch, receiver):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", f"http://me:sesame@127.0.0.1:{receiver.port}")
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{receiver.port}")
    monkeypatch.setenv("no_proxy", ".inside.invalid")


async def test_handshakes_and_pushes_go_through_the_proxy(site, receiver, proxied):
    assert [proxy_for(url) for url in (receiver.url, "https://mam.inside.invalid/", "http://[::1]/")] == [None] * 3
    node = await site.start()
    with pytest.raises(grpc.aio.AioRpcError, match="the proxy answered status 407"):
        await hook(node, "https://mam.invalid/hook")
    await hook(node, "http://mam.invalid/hook")
    await run(node, "test.short")
    await eventually(lambda: len(receiver.times) == 2)
    login = f"Basic {base64.b64encode(b'me:sesame').decode()}"
    assert [(r.method, r.host, r.headers["Proxy-Authorization"]) for r in receiver.requests[1:]] == [
        (method, "mam.invalid", login) for method in ("OPTIONS", "POST", "POST")
    ]
