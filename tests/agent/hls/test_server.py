"""The HLS port, before a stand-in for MediaMTX that counts what it is asked. tests/video has the real one."""

import asyncio
import logging
import re
import socket
from collections import Counter
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from headend.agent.hls import server
from headend.agent.hls.cache import FileCache
from headend.agent.hls.playlists import Playlist
from headend.links import Refusal
from headend.telemetry.logs import start_logging
from tests.support.ports import free_port
from tests.support.waiting import eventually

FILES = {
    "/a/cam/index.m3u8": b'#EXTM3U\n#EXT-X-MEDIA:TYPE=AUDIO,URI="a.m3u8?session=s"\nv.m3u8?session=s\n',
    "/a/cam/v_seg1.mp4": bytes(range(256)) * 5_000,
    "/a/cam/huge_seg1.mp4": bytes(2**25),
}


@pytest.fixture
async def port():
    asked = Counter()

    async def muxer(request):
        assert request.headers["Authorization"] == "Bearer key"
        asked[request.path_qs] += 1
        return web.Response(body=FILES[request.path]) if request.path in FILES else web.Response(status=404)

    def check(request):
        return None if request.path == "a/cam" and request.presents("t") else Refusal(403, "no link")

    number = free_port()
    async with (
        RawTestServer(muxer, port=free_port()) as origin,
        server.serving("127.0.0.1", number, str(origin.make_url("")), "key", check),
        aiohttp.ClientSession(f"http://127.0.0.1:{number}") as client,
    ):

        async def get(path, **options):
            async with client.get(path, allow_redirects=False, **options) as response:
                return response.status, await response.read(), response.headers

        yield SimpleNamespace(get=get, asked=asked, number=number, origin=origin)


async def test_many_viewers_cost_one_fetch_and_a_cached_file_is_still_checked(port):
    answers = await asyncio.gather(*(port.get("/a/cam/v_seg1.mp4?token=t") for _ in range(10)))
    assert {answer[:2] for answer in answers} == {(200, FILES["/a/cam/v_seg1.mp4"])}
    status, body, headers = await port.get("/a/cam/v_seg1.mp4?token=u")
    assert (status, body, headers["Access-Control-Allow-Origin"]) == (401, b"no link\n", "*")
    assert port.asked == {"/a/cam/v_seg1.mp4": 1}


async def test_a_playlist_carries_its_own_viewers_query_and_mediamtx_gets_its_session(port):
    for query in ("token=t&who=1", "token=t&who=2"):
        assert (await port.get(f"/a/cam/index.m3u8?{query}"))[1].count(f".m3u8?{query}".encode()) == 2
    for header in ("Bearer t", "Bearer me:t", "Basic bWU6dA=="):
        status, body, _ = await port.get("/a/cam/index.m3u8", headers={"Authorization": header})
        assert status == 200
        assert set(re.findall(rb"[?&](\w+)=", body)) == {b"viewer"}
    assert (await port.get("/a/cam/gone.mp4?token=t"))[0] == 404
    assert port.asked["/a/cam/gone.mp4?session=s"] == 1


def test_a_query_stays_text_in_a_playlist():
    playlist = Playlist.parse(b'#EXT-X-MAP:URI="i.mp4"\n#EXTINF:1,\ns.mp4\n')
    assert playlist.with_query('a="\n#') == b'#EXT-X-MAP:URI="i.mp4?a=%22%0A%23"\n#EXTINF:1,\ns.mp4?a=%22%0A%23\n'


async def test_a_viewer_is_told_when_mediamtx_is_down(port):
    await port.origin.close()
    status, body, _ = await port.get("/a/cam/index.m3u8?token=t")
    assert (status, b"does not answer" in body) == (503, True)


async def test_a_file_that_finds_no_room_is_served_and_not_kept(port):
    client = aiohttp.ClientSession(port.origin.make_url(""), headers={"Authorization": "Bearer key"})
    async with client, asyncio.TaskGroup() as tasks:
        cache = FileCache(client, tasks, room=1_000)
        assert [(await cache.get("a/cam", "v_seg1.mp4")).status for _ in range(2)] == [200, 200]
    assert port.asked == {"/a/cam/v_seg1.mp4": 2}


async def test_a_viewer_who_stops_reading_is_disconnected(port, monkeypatch):
    monkeypatch.setattr(server, "STALLED_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", port.number)) as viewer:
        viewer.sendall(b"GET /a/cam/huge_seg1.mp4?token=t HTTP/1.1\r\nHost: h\r\n\r\n")

        def is_closed():
            try:
                viewer.send(b"\r\n")
            except ConnectionError:
                return True

        await eventually(is_closed)


async def test_the_token_of_a_malformed_request_is_not_logged(port, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("aiohttp.server"), "filters", [])
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)

    async def is_logged():
        caplog.clear()
        reader, writer = await asyncio.open_connection("127.0.0.1", port.number)
        writer.write(b"GET /my cam/index.m3u8?token=MARKER HTTP/1.1\r\n\r\n")
        assert b" 400 " in await reader.read()
        writer.close()
        return "MARKER" in caplog.text

    caplog.set_level(logging.DEBUG, "aiohttp.server")
    caplog.set_level(logging.DEBUG, "headend")  # which puts its level back afterwards
    assert await is_logged()
    start_logging("debug", as_json=False)
    assert not await is_logged()
