"""The viewers' addresses, against a renderer that is fed records: in the web port's process, and apart from it."""

import asyncio
import contextlib
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from headend.access.keyring import Keyring
from headend.cli.flags.serving import Hosting
from headend.cli.hosting.web_port import web_app, web_routes
from headend.clusterfile.sheets.playlist import parse_playlist
from headend.console.service import Console
from headend.links import Link, Range, Scope, sign, signing_key, verify
from headend.renderer import channel_list
from headend.renderer.service import Renderer
from headend.rpc.channel import Target
from headend.rpc.tokens import digest, new_token, token_id
from headend.rpc.upstream import Upstream
from headend.serving.server import Server
from headend.tasks.supervision import background
from headend.v1.events_pb2 import TokenRecord
from headend.v1.renderer_pb2 import GetConfigRequest
from headend.web.auth_middleware import by_keyring
from tests.renderer.records import WEEK_OF_DVR, cluster, endpoints, layout, merged, stream, streamer
from tests.renderer.rig import open_topics
from tests.support.waiting import eventually

ADMIN, READER, REVOKED = "an-admin-token-of-any-shape", new_token("read-only"), new_token("admin")
KEY = signing_key(b"the secret")
T0 = 1_700_000_000
MINUTE = f"from={T0}&to={T0 + 60}"
TITLE = 'News, "live" tvg-id="x"\n#EXTINF:-1,Other\r\nhttp://other.test/'
CHANNEL = {"id": 'n"1', "number": "7.1", "logo_url": 'http://logos.test/a b".png', "group": "Zürich"}


def link(name, scope=Scope.LIVE, seconds=600, key=KEY):
    return sign(Link(name, datetime.now(UTC) + timedelta(seconds=seconds), scope), key)


def opened_by(url):
    name = url.query.get("stream") or url.path[1:].rpartition("/")[0]
    return verify(url.query["token"], name, [KEY.public], datetime.now(UTC)).scope


def machine(name, connection="ONLINE", entries=None, released=False, **status):
    new = {} if released else {"view_url": f"http://{name}:5", "whep_url": f"http://{name}:8"}
    told = {"endpoints": endpoints(name) | new, "connection": f"CONNECTION_{connection}", **status}
    told |= {} if entries is None else {"streams": {"entries": entries}}
    return streamer(name, told=told, private_url="", kind="KIND_EDGE" if name in "ef" else "KIND_STREAMER")


def entry(name, state, role="INGEST", **more):
    return {"name": name, "role": f"ROLE_{role}", "state": f"STREAM_STATE_{state}", **more}


class Port:
    def __init__(self, client, topics, upstream):
        self.client, self._topics, self._upstream = client, topics, upstream

    async def write(self, settings, layouts=None):
        await self._topics.write(settings, layouts or {})
        asked = GetConfigRequest(streamer="a", min_revision=self._topics.revision)
        await self._upstream.call(asked, f"Bearer {ADMIN}")

    async def ask(self, path, **headers):
        method = "POST" if path.startswith("/whep/") else "GET"
        async with self.client.request(method, path, headers=headers, allow_redirects=False) as response:
            sent = {name: value for name, value in response.headers.items() if name != "Date"}
            assert (sent["Access-Control-Allow-Origin"], sent["Cache-Control"]) == ("*", "no-store")
            return response.status, await response.text(), sent

    async def leads_to(self, path, **headers):
        status, text, sent = await self.ask(path, **headers)
        assert status == 307, text
        return URL(sent["Location"])

    async def hosts(self, path, times=1):
        return Counter([(await self.leads_to(path)).host for _ in range(times)])

    async def json(self, path):
        return await (await self.client.get(path)).json()

    async def channels(self, query=""):
        status, text, _ = await self.ask(f"/playlist.m3u?{query}")
        assert status == 200, text
        return {(url := URL(line)).path.removeprefix("/play/"): url for line in text.splitlines() if line[0] != "#"}


@contextlib.asynccontextmanager
async def web_port(folder, *, apart=False, admin=ADMIN, **flags):
    keyring, hashed = Keyring(admin), digest(READER)
    keyring.is_current = lambda: True
    keyring.learn([(token_id(hashed), TokenRecord(sha256=hashed, token={"role": "TOKEN_ROLE_READ_ONLY"}))], whole=True)
    async with open_topics(folder / "log") as topics, contextlib.AsyncExitStack() as stack:
        renderer, upstream = Renderer(topics.log, keyring=keyring), Upstream()
        server = Server([renderer], "127.0.0.1:0", keyring=keyring)
        for work in (renderer.run(), server.serve(asyncio.Event())):
            await stack.enter_async_context(background(work))
        stack.push_async_callback(upstream.close)
        streams = merged(
            stream("open", title=TITLE, channel=CHANNEL, dvr=WEEK_OF_DVR, labels=["news"]),
            stream("paid", play_token="t0ken", namespace="east"),
            stream("site/hidden", private=True, dvr=WEEK_OF_DVR, sources=["publish://"], publish_key="k3y"),
            stream("off", disabled=True),
        )
        roles = {"a": "ingest", "b": "dvr_backup", "e": "edge", "f": "edge"}
        layouts = merged(*(layout(name, **roles) for name in ("open", "paid", "site/hidden")))
        await topics.write(merged(cluster(), streams, *map(machine, "abef")), layouts)
        await eventually(lambda: renderer.health().ready)
        upstream.connect("renderer", Target(f"127.0.0.1:{server.port}"))
        hosting = Hosting(**flags)
        parts = ([], Console(upstream, redirect_token=READER)) if apart else ([renderer], None)
        app = web_app(hosting, by_keyring(keyring), web_routes(*parts, hosting))
        yield Port(await stack.enter_async_context(TestClient(TestServer(app))), topics, upstream)


@pytest.fixture(params=["together", "apart"])
async def port(request, tmp_path):
    async with web_port(tmp_path, apart=request.param == "apart") as port:
        yield port


async def test_each_address_leads_to_its_route_on_a_streamer_with_the_link(port):
    token, times = link("site/hidden", Scope.ARCHIVE), {"from": "2023-11-14T22:13:20Z", "to": "2023-11-14T22:14:20Z"}
    lately = int(time.time()) - 60
    since = {"from": f"{datetime.fromtimestamp(lately, UTC):%Y-%m-%dT%H:%M:%SZ}"}
    for asked, query, port_number, path, parameters in [
        ("play", "", 2, "/site/hidden/index.m3u8", None),
        ("whep", "", 8, "/site/hidden/whep", None),
        ("play", MINUTE, 5, "/v1/view/archive.m3u8", times),
        ("play", f"from={lately}", 5, "/v1/view/archive.m3u8", since),
        ("clip", f"from=2023-11-14T23:13:20+01:00&to={T0 + 60}", 5, "/v1/view/clip.mp4", times),
        ("snapshot", "width=320", 5, "/v1/view/snapshot.jpg", {"width": "320"}),
        ("snapshot", f"at={T0}", 5, "/v1/view/snapshot.jpg", {"at": times["from"]}),
    ]:
        expected = {"token": token} | ({} if parameters is None else {"stream": "site/hidden", **parameters})
        in_query = await port.leads_to(f"/{asked}/site/hidden?{query}&token={token}")
        in_header = await port.leads_to(f"/{asked}/site/hidden?{query}", Authorization=f"Bearer {token}")
        for url in (in_query, in_header):
            assert (url.port, url.path, dict(url.query)) == (port_number, path, expected)
    assert (await port.hosts("/snapshot/open")).keys() <= {"e", "f"}
    preflight = await port.client.options("/whep/anything")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Methods"]) == (204, "POST")
    assert {"Authorization", "Content-Type"} <= set(preflight.headers["Access-Control-Allow-Headers"].split(", "))


async def test_an_api_token_is_swapped_for_a_link_or_dropped_and_never_passed_on(port):
    minute = Range(datetime.fromtimestamp(T0, UTC), datetime.fromtimestamp(T0 + 60, UTC))
    assert opened_by(await port.leads_to(f"/play/site/hidden?token={ADMIN}")) is Scope.LIVE
    assert opened_by(await port.leads_to("/whep/paid", Authorization=f"Bearer {ADMIN}")) is Scope.LIVE
    assert opened_by(await port.leads_to(f"/clip/open?{MINUTE}&token={ADMIN}")) == minute
    assert not (await port.leads_to("/play/open", Authorization="Bearer meant-for-a-proxy")).query
    assert (await port.leads_to("/play/paid?token=wrong")).query["token"] == "wrong"
    paths = ("play/open?", "play/paid?protocol=srt", "snapshot/open?", "watch/open?", "publish/site/hidden?")
    for token in (ADMIN, READER, REVOKED):
        for path in (*paths, "playlist.m3u?"):
            assert token not in str(await port.ask(f"/{path}&token={token}"))
    refused = [
        (await port.ask(f"/clip/open?{MINUTE}&token={token}"))[0] for token in ("", READER, REVOKED, link("open"))
    ]
    assert refused == [401, 403, 401, 403]


async def test_a_stranger_is_told_the_same_of_a_private_stream_as_of_none(port):
    paths = ["play/NAME?", "play/NAME?protocol=rtsp", f"play/NAME?{MINUTE}", f"clip/NAME?{MINUTE}", "clip/NAME?"]
    paths += ["snapshot/NAME?", f"snapshot/NAME?at={T0}", "whep/NAME?", "watch/NAME?", "publish/NAME?"]
    forged = link("site/hidden", Scope.ARCHIVE, key=signing_key(b"another"))
    tokens = ("", "t0ken", READER, REVOKED, forged, link("open", Scope.ARCHIVE), link("site/hidden", seconds=-1))
    asked = [f"/{path.replace('NAME', 'site/hidden')}&token={token}" for path in paths for token in tokens]
    asked += [f"/playlist.m3u?token={token}" for token in tokens[:5]]

    async def answers():
        return [await port.ask(path) for path in asked]

    while_it_runs = await answers()
    await port.write(stream("site/hidden", private=True, disabled=True), {"stream/site/hidden": None})
    while_disabled = await answers()
    await port.write({"stream/site/hidden": None})
    assert while_it_runs == while_disabled == await answers()
    assert {status for status, _, _ in while_it_runs[:-5]} == {400, 403, 404}
    assert "headend link" in while_it_runs[0][1]
    assert "expired" in while_it_runs[6][1]


@pytest.mark.parametrize("flags", [{"admin": ""}, {"tls_client_ca": "ca.pem"}], ids=["tokens off", "no certificate"])
async def test_a_request_that_any_web_page_can_make_opens_no_archive_and_no_private_stream(tmp_path, flags):
    async with web_port(tmp_path, **flags) as port:
        for query in ("", f"token={ADMIN}"):
            assert (await port.ask(f"/clip/open?{MINUTE}&{query}"))[0] in (401, 403)
            assert (await port.ask(f"/play/site/hidden?{query}"))[0] == 404
            assert list(await port.channels(query)) == ["open"]
        assert "headend link --archive" in (await port.ask(f"/play/open?{MINUTE}"))[1]
        assert (await port.leads_to("/publish/site/hidden?token=k3y")).query["token"] == "k3y"


async def test_a_bad_request_is_told_its_cause(port):
    for path, status, cause in [
        (f"play/open?from={T0 + 1}&to={T0}", 400, "reversed"),
        (f"clip/open?from={T0}&to={T0}", 400, "empty"),
        ("play/open?from=2999-01-01T00:00:00Z", 400, "in the future"),
        ("snapshot/open?at=2999-01-01T00:00:00Z", 400, "in the future"),
        (f"clip/open?from={T0}&to={T0 + 90 * 86_400}", 400, "too long"),
        (f"play/open?from={T0}", 400, "too long"),
        (f"clip/open?from={T0}", 400, "to: the time is missing"),
        (f"play/open?to={T0}", 400, "from: the time is missing"),
        ("play/open?from=2023-11-14T22:13:20", 400, "no time zone"),
        (f"play/open?{MINUTE}&protocol=rtsp", 400, "HLS alone"),
        ("play/%ff?", 400, "name"),
        (f"clip/paid?{MINUTE}", 409, "does not record"),
        ("snapshot/off?", 503, "is disabled"),
        ("whep/missing?", 404, "no stream named 'missing'"),
    ]:
        answer = await port.ask(f"/{path}&token={ADMIN}")
        assert (answer[0], cause in answer[1]) == (status, True), (path, answer)


async def test_viewers_go_to_the_least_loaded_edge_and_a_burst_is_spread(tmp_path):
    async with web_port(tmp_path) as port:
        await port.write(machine("e", viewers=20))
        assert await port.hosts("/play/open", 15) == {"f": 15}
        burst = await port.hosts("/play/open", 45)
        assert 18 <= burst["e"] <= 21
        await port.write(machine("f", load={"network_kbps": 900_000}))
        assert await port.hosts("/play/open", 5) == {"e": 5}
        await port.write(machine("e", released=True))
        assert await port.hosts("/play/paid?token=t0ken") == {"e": 1}
        for needs_new_agent in ("/whep/open", f"/play/paid?token={link('paid')}", f"/clip/open?{MINUTE}&token={ADMIN}"):
            assert await port.hosts(needs_new_agent) == {"f": 1}


async def test_the_archive_plays_while_the_ingest_and_the_edges_are_down(tmp_path):
    async with web_port(tmp_path) as port:
        minute = f"/play/open?{MINUTE}&token={ADMIN}"
        await port.write(machine("a", "OFFLINE") | machine("e", "SIGNAL_LOST"))
        assert await port.hosts(minute, 2) == {"f": 2}
        await port.write(machine("f", entries=[entry("open", "FAILING", "EDGE")]))
        assert await port.hosts(minute) == {"b": 1}
        await port.write(machine("f"), layout("open", b="dvr_parts", f="edge"))
        assert await port.hosts(minute) == {"b": 1}
        assert (await port.json(f"/watch/open?token={ADMIN}"))["view"] == "http://b:5"
        await port.write(machine("b", "OFFLINE"))
        assert (await port.ask(minute))[:2] == (
            503,
            "the archive of 'open' cannot be played: no streamer that holds it is online\n",
        )


async def test_a_player_is_told_the_state_and_its_rights_and_nothing_of_the_source(port):
    error = "the camera refused the password (401) at rtsp://camera.test"
    media = {"video": {"codec": "H.265", "height": 720}, "audio": [{"codec": "AAC"}]}
    entries = [entry("open", "FAILING", error=error), entry("site/hidden", "LIVE", media=media)]
    await port.write(machine("a", entries=entries) | machine("f", "OFFLINE"))
    failing = await port.json("/watch/open")
    assert (failing["state"], failing["cause"]) == ("failing", "The source refuses the login.")
    assert (failing["title"], failing["records"], failing["live"], failing["archive"]) == (TITLE, True, True, False)
    assert "camera.test" not in str(failing)
    assert "password" in failing["cure"]
    assert (await port.ask("/play/open", Accept="text/html"))[1].startswith("The source refuses the login.")

    token = link("site/hidden")
    live = await port.json(f"/watch/site/hidden?token={token}")
    assert (live["state"], live["video"]["codec"], live["archive"]) == ("live", "H.265", False)
    assert (live["hls"], live["view"]) == (f"http://e:2/site/hidden/index.m3u8?token={token}", "http://e:5")
    minute = Range(datetime.fromtimestamp(T0, UTC), datetime.fromtimestamp(T0 + 60, UTC))
    ranged = await port.json(f"/watch/site/hidden?token={link('site/hidden', minute)}")
    assert (ranged["live"], ranged["hls"], ranged["archive"]) == (False, None, True)
    assert ranged["range"] == {"from": "2023-11-14T22:13:20Z", "to": "2023-11-14T22:14:20Z"}
    assert (await port.json("/watch/off"))["state"] == "disabled"
    assert "needs a link" in (await port.json("/watch/paid"))["error"]


async def test_the_channel_list_has_what_the_caller_may_watch_at_addresses_that_work(port, monkeypatch):
    monkeypatch.setattr(channel_list, "_STREAMS_PER_PAGE", 2)
    for query, names in [
        ("", ["open"]),
        (f"token={READER}", ["open"]),
        ("token=t0ken", ["open", "paid"]),
        (f"token={link('site/hidden')}", ["open", "site/hidden"]),
        (f"token={link('site/hidden', seconds=-1)}", ["open"]),
        (f"token={ADMIN}", ["open", "paid", "site/hidden"]),
        (f"token={ADMIN}&namespace=east", ["paid"]),
        (f"token={ADMIN}&namespace=", ["open", "site/hidden"]),
        (f"token={ADMIN}&label=news", ["open"]),
    ]:
        listed = await port.channels(query)
        assert list(listed) == names
        for name, url in listed.items():
            assert url.origin() == port.client.make_url("").origin()
            assert (await port.json(f"/watch/{name}?{url.query_string}"))["live"]
    assert "catchup" not in (await port.ask("/playlist.m3u"))[1]

    _, text, _ = await port.ask(f"/playlist.m3u?label=news&token={ADMIN}")
    (imported,) = parse_playlist(text, "list").entries
    assert imported.settings["title"] == 'News, "live" tvg-id= "x" #EXTINF:-1,Other http://other.test/'
    shown = [imported.settings[f"channel.{field}"] for field in CHANNEL]
    assert shown == ["n'1", "7.1", "http://logos.test/a%20b%22.png", "Zürich"]
    assert 'catchup="default" catchup-days="7"' in text
    catch_up = text.partition('catchup-source="')[2].partition('"')[0].format(utc=T0, utcend=T0 + 60)
    assert (await port.leads_to(URL(catch_up).path_qs)).path == "/v1/view/archive.m3u8"


async def test_a_player_is_told_when_a_machine_with_part_of_the_archive_is_offline(port):
    assert not (await port.json(f"/watch/open?token={ADMIN}"))["archive_incomplete"]
    await port.write(machine("gone", "OFFLINE", archives={"names": ["open"]}))
    assert (await port.json(f"/watch/open?token={ADMIN}"))["archive_incomplete"]
    assert not (await port.json("/watch/open"))["archive_incomplete"]


async def test_an_encoders_two_outputs_lead_to_the_ingest_and_the_standby(port):
    standby = machine("b", hardware={"knows_standby": True})
    pushed = stream("studio", sources=["publish://"], standby=True)
    await port.write(merged(standby, pushed), layout("studio", a="ingest", b="standby"))

    places = [str(await port.leads_to(f"/publish/studio?token=k{query}")) for query in ("", "&output=1", "&output=2")]
    assert places == [f"rtmp://{host}:3/studio?token=k" for host in "aab"]
    assert (await port.ask("/publish/studio?output=3"))[:2] == (400, "output must be 1 or 2\n")
