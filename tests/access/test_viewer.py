"""A viewer sees its own streams and nothing else: in the API, the channel list, the player and the console."""

import time
from datetime import timedelta
from types import SimpleNamespace

import jwt
import pytest
from aiohttp.test_utils import TestClient, TestServer
from google.protobuf import descriptor_pool

from headend.access.callers import Caller
from headend.access.viewer_answers import VIEWER_FIELDS, trim_for_viewer
from headend.cli.flags.serving import Hosting
from headend.cli.hosting.web_port import web_app, web_routes
from headend.console.service import Console
from headend.rpc.tokens import TokenRole
from headend.rpc.upstream import Upstream
from headend.v1 import inventory_pb2 as api
from headend.v1.edits_pb2 import RenameStreamRequest
from headend.v1.placement_pb2 import ListStreamHealthRequest
from headend.v1.renderer_pb2 import CreateLinkRequest
from headend.v1.stream_pb2 import Stream
from headend.web.auth_middleware import by_keyring
from tests.access.rig import ADMIN, outcome, serving

OWN = ["shops/12/back/till", "shops/12/door"]
OTHERS = ["SHOPS/12/door", "shops/12", "shops/120/door", "shops/13/door", "x/shops/12/door"]
OPEN = "shops/13/window"
DAY = 86_400


@pytest.fixture
async def shop(tmp_path):
    hidden = {"sources": ["rtsp://u:hunter2@10.0.0.9/main"], "labels": ["rack7"], "namespace": "east"}
    streams = [Stream(name=name, private=True, dvr={"backups": 1}, **hidden) for name in OWN + OTHERS]
    async with serving(tmp_path, "inventory", "placement", "renderer") as port:
        admin, expiry = (await port.ready()).using(ADMIN), int(time.time()) + 600
        applied = await admin.Apply(iter([api.ApplyRequest(streams=[*streams, Stream(name=OPEN, **hidden)])]))
        await admin.CreateLink(CreateLinkRequest(name=OPEN, min_revision=applied.revision))
        token = (await port.token("VIEWER", streams=["shops/12/*"], expire_time={"seconds": expiry})).secret
        upstream = Upstream()
        port.stack.push_async_callback(upstream.close)
        for service in ("inventory", "placement", "renderer"):
            upstream.connect(service, port.target)
        app = web_app(Hosting(), by_keyring(port.keyring), web_routes(port.services, Console(upstream)))
        async with TestClient(TestServer(app), headers={"Authorization": f"Bearer {token}"}) as web:
            yield SimpleNamespace(port=port, admin=admin, viewer=port.using(token), web=web, expiry=expiry)


def expiry_of(link):
    return jwt.decode(link, options={"verify_signature": False})["exp"]


async def test_the_api_gives_its_streams_without_sources_or_machines(shop):
    viewer = shop.viewer
    first = await viewer.ListStreams(api.ListStreamsRequest(page_size=1))
    second = await viewer.ListStreams(api.ListStreamsRequest(page_size=1, page_token=first.next_page_token))
    assert (first.total_size, second.next_page_token) == (2, "")
    shown = [Stream(name=name, private=True, dvr={"retention": timedelta(days=7)}) for name in OWN]
    assert [*first.streams, *second.streams] == shown
    assert (await viewer.GetStream(api.GetStreamRequest(name=OWN[0]))).stream == shown[0]
    assert (await viewer.ListStreams(api.ListStreamsRequest(filter="name=shops/13/*"))).total_size == 0
    for term in ("source_host=10.0.0.9", "labels:rack7", "namespace=east"):
        assert await outcome(viewer.ListStreams(api.ListStreamsRequest(filter=term))) == "INVALID_ARGUMENT"
    for asked in ({}, {"streams": OWN + OTHERS}):
        health = await viewer.ListStreamHealth(ListStreamHealthRequest(page_size=2, **asked))
        assert ([each.stream for each in health.streams], health.next_page_token) == (OWN, "")
        assert {field.name for each in health.streams for field, _ in each.ListFields()} == {"stream", "state"}
    for name in [*OTHERS, OPEN, "shops/13/missing"]:
        assert await outcome(viewer.GetStream(api.GetStreamRequest(name=name))) == "PERMISSION_DENIED"
        assert await outcome(viewer.CreateLink(CreateLinkRequest(name=name))) == "PERMISSION_DENIED"
    await shop.admin.RenameStream(RenameStreamRequest(name=OWN[0], new_name="shops/13/till"))
    assert [each.name for each in (await viewer.ListStreams(api.ListStreamsRequest())).streams] == OWN[1:]


async def test_the_web_port_answers_for_anothers_stream_as_for_a_missing_one(shop):
    async def answer(address, name):
        method, path = address.format(name).split()
        response = await shop.web.request(method, path, allow_redirects=False)
        return response.status, (await response.text()).replace(name, "NAME")

    at = int(time.time()) - 60
    addresses = [f"GET /{word}/{{}}" for word in ("play", "watch", "snapshot", "publish")] + ["POST /whep/{}"]
    addresses += [f"GET /{word}/{{}}?from={at}&to={at + 9}" for word in ("play", "clip")]
    for address in [*addresses, f"GET /snapshot/{{}}?at={at}", "GET /console/api/stream?name={}"]:
        missing = await answer(address, "shops/13/missing")
        assert missing[0] in (403, 404)
        assert {await answer(address, name) for name in [*OTHERS, OPEN]} == {missing}, address
    for path in ("/playlist.m3u", "/console/api/wall", "/console/api/wall?search=state:off_air"):
        text = await (await shop.web.get(path)).text()
        assert all(name in text for name in OWN), path
        assert not any(name in text for name in [*OTHERS, OPEN] if name not in OWN[0]), path
    page = await (await shop.web.get(f"/console/api/stream?name={OWN[0]}")).json()
    assert (set(page), page["gaps"], page["health"]["state"]) == ({"stream", "health", "gaps"}, [], "off_air")
    assert not any(word in str(page) for word in ("10.0.0.9", "rack7", "east"))


async def test_the_channel_list_tells_no_label_or_namespace(shop):
    for query in ("label=rack7", "label=rack8", "namespace=east", "namespace="):
        response = await shop.web.get(f"/playlist.m3u?{query}")
        assert (response.status, "leave out namespace and label" in await response.text()) == (400, True), query


async def test_no_link_outlives_its_makers_token(shop):
    year = CreateLinkRequest(name=OWN[0], archive=True, lifetime=timedelta(days=365))
    made = await shop.viewer.CreateLink(year)
    watch = await (await shop.web.get(f"/watch/{OWN[0]}")).json()
    listed = (await (await shop.web.get("/playlist.m3u")).text()).split("token=")[-1].strip()
    copied = await (await shop.web.post("/console/api/link", json={"name": OWN[0], "expires": "1d"})).json()
    links = [made.token, watch["token"], listed, copied["token"]]
    for role in ("ADMIN", "OPERATOR"):
        token = await shop.port.token(role, expire_time={"seconds": shop.expiry})
        links.append((await shop.port.using(token.secret).CreateLink(year)).token)
    assert {*map(expiry_of, links), made.expire_time.seconds} == {shop.expiry}
    lasting = shop.port.using((await shop.port.token("VIEWER", streams=OWN)).secret)
    assert 6 * DAY < expiry_of((await lasting.CreateLink(year)).token) - time.time() <= 7 * DAY + 1


def test_a_list_that_a_handler_did_not_filter_still_loses_the_others_streams():
    answer = api.ListStreamsResponse(streams=[Stream(name=name, play_token="x") for name in OTHERS + OWN])
    trim_for_viewer(answer, Caller(TokenRole.VIEWER, streams=("shops/12/*",)))
    assert list(answer.streams) == [Stream(name=name) for name in OWN]


def test_the_fields_for_viewers_exist():
    for name, fields in VIEWER_FIELDS.items():
        assert fields <= set(descriptor_pool.Default().FindMessageTypeByName(f"headend.v1.{name}").fields_by_name)
