"""The gaps of many streams, from real archive servers."""

from datetime import timedelta
from itertools import combinations

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer

from headend.agent.archive.segments import corrections
from headend.archive import Span, read_gaps, read_timeline
from headend.v1.renderer_pb2 import ListArchivesResponse, StreamConfig
from tests.archive.footage import Footage, at
from tests.archive.rig import KEY, located, running, served
from tests.support.ports import free_port


async def test_a_range_is_a_gap_only_if_every_machine_answered_to_the_streams_own_key(tmp_path):
    footage = Footage.encode(tmp_path / "footage.mp4")
    held = {"whole": (0, 10), "short": (0, 4), "covered": (0, 10), "partly": (0, 4), "secret": (0, 10)}
    for name, seconds in held.items():
        footage.write(tmp_path / "disk" / name, 0, seconds, written=seconds[1])
    requests = []

    @web.middleware
    async def counting(request, handler):
        requests.append(request.method)
        return await handler(request)

    released = web.Application(middlewares=[counting])
    released.router.add_get("/v1/spans", counting)
    configs = [StreamConfig(name=name, serve_archive=True, archive_key=f"key-{name}") for name in (*held, "empty")]
    async with running(tmp_path / "disk", *configs) as machine, HttpServer(released, port=free_port()) as old:
        urls = {"a": machine.url, "old": str(old.make_url("")), "down": f"http://127.0.0.1:{free_port()}"}
        listed = ListArchivesResponse(archive_urls=urls)
        former = {"name": "whole", "archive_key": "key-whole", "peers": [{"streamer": "a", "archive_url": machine.url}]}
        for name, streamers, more in [
            ("whole", ["a"], {}),
            ("short", ["a"], {}),
            ("covered", ["a", "old", "down"], {}),
            ("partly", ["a", "old"], {}),
            ("secret", ["a"], {"archive_key": "key-whole"}),
            ("empty", ["a"], {"retention": timedelta(seconds=3)}),
            ("away", [], {"absent_streamers": ["off"]}),
            ("renamed", [], {"former_archives": [former]}),
            ("off", ["a"], {"disabled": True}),
        ]:
            fields = {"archive_key": f"key-{name}", "retention": timedelta(days=1)} | more
            listed.streams.add(name=name, streamers=streamers, **fields)
        found = await read_gaps([listed], at(0), at(10), now=at(10))
        assert requests == ["POST"]
        long = await read_gaps([listed], at(0), at(10), now=at(10), least=timedelta(seconds=4))

        query = {"from": at(0).isoformat(), "to": at(1).isoformat()}
        async with aiohttp.ClientSession() as session:
            for body in (b"", b"[]", b'{"keys": []}', b'{"keys": {"whole": 1}}'):
                async with session.post(f"{machine.url}/v1/spans", params=query, data=body) as response:
                    assert response.status == 400

    def since(second):
        return (Span(at(second), at(10)),)

    assert {each.stream: (each.gaps, each.unknown, list(each.unreachable)) for each in found} == {
        "whole": ((), (), []),
        "short": (since(4), (), []),
        "covered": ((), (), ["old", "down"]),
        "partly": ((), since(4), ["old"]),
        "secret": ((), since(0), ["a"]),
        "empty": (since(7), (), []),
        "away": ((), since(0), ["off"]),
        "renamed": ((), (), []),
    }
    assert "too old" in found[3].unreachable["old"]
    assert [each.stream for each in long if each.gaps] == ["short"]


async def test_an_unbroken_recording_is_not_read_through_and_every_range_has_the_gaps_of_its_timeline(tmp_path):
    footage = Footage.encode(tmp_path / "footage.mp4")
    for number, (first, last) in enumerate([(0, 2), (2, 4), (4, 10)]):
        footage.write(tmp_path / "disk/cam", first, (first, last), written=last, run=(1, number, first))
    for number, first in enumerate([20, 22]):  # copied without their times
        footage.write(tmp_path / "disk/cam", first, (first - 20, first - 18), run=(2, number, first - 20))
    async with running(tmp_path / "disk", served()) as machine:
        listed = ListArchivesResponse(archive_urls={"a": machine.url})
        listed.streams.add(name="cam", streamers=["a"], archive_key=KEY, retention=timedelta(days=1))
        read = corrections.cache_info().misses
        assert (await read_gaps([listed], at(3), at(7), now=at(30)))[0].gaps == ()
        assert corrections.cache_info().misses == read
        for start, end in combinations([-1, 1, 3, 7, 9, 11, 21, 23, 30], 2):
            (found,) = await read_gaps([listed], at(start), at(end), now=at(30))
            assert found.gaps == (await read_timeline("cam", located(a=machine.url), at(start), at(end))).gaps
