from datetime import UTC, datetime, timedelta

import pytest

from headend.archive import read_timeline
from headend.renderer.addresses import peer_address, public_address
from headend.v1.renderer_pb2 import (
    GetConfigRequest,
    ListStaleConfigsRequest,
    LocateArchiveRequest,
    LocateStreamRequest,
    LocateStreamResponse,
)
from headend.v1.streamer_pb2 import Streamer
from tests.renderer.records import WEEK_OF_DVR, cluster, deleted, endpoints, handover, layout, merged, stream, streamer
from tests.renderer.rig import open_topics, running_renderer
from tests.renderer.test_service import refusal
from tests.support.waiting import eventually

OWN = ("rtsp://own:1", "http://own:2", "rtmp://own:3", "srt://own:4")


@pytest.mark.parametrize(
    ("settings", "reported", "bases"),
    [
        ({}, endpoints("own"), OWN),
        ({"private_url": "rtsp://in:9"}, endpoints("own"), OWN),
        ({"private_url": "rtsp://in:9/"}, {}, ("rtsp://in:9", "", "", "")),
        ({"public_url": "https://out:9/live/"}, {}, ("", "https://out:9/live", "", "")),
        (
            {"public_url": "https://out"},
            endpoints("own"),
            ("rtsp://out:1", "https://out", "rtmp://out:3", "srt://out:4"),
        ),
        ({"public_url": "rtsp://[::1]:9"}, {"hls_url": "http://own:2"}, ("rtsp://[::1]:9", "http://[::1]:2", "", "")),
        ({"public_url": "https://out"}, {"rtsp_url": "rtsp://own:port"}, ("", "https://out", "", "")),
        ({}, {"rtsp_url": "rtsp://me:secret@own:1"}, ("rtsp://own:1", "", "", "")),
    ],
)
def test_viewers_are_sent_to_the_public_url_else_to_what_was_reported_else_to_the_private(settings, reported, bases):
    assert public_address(Streamer(status={"endpoints": reported}, **settings)) == bases


@pytest.mark.parametrize(
    ("settings", "rtsp_url", "archive_url"),
    [
        ({}, "rtsp://own:1", "http://own:5"),
        ({"private_url": "rtsp://in:9", "public_url": "https://out"}, "rtsp://in:9", "http://in:5"),
        ({"public_url": "https://out:9/live"}, "rtsp://out:1", "http://out:5"),
    ],
)
def test_peers_use_the_declared_host_with_the_reported_ports(settings, rtsp_url, archive_url):
    assert peer_address(Streamer(status={"endpoints": endpoints("own")}, **settings))[1:] == (rtsp_url, archive_url)


def machine(name, connection="ONLINE", failing=(), status=None, **settings):
    entries = [{"name": cam, "state": "STREAM_STATE_FAILING"} for cam in failing]
    told = {"endpoints": endpoints(name), "connection": f"CONNECTION_{connection}", **(status or {})}
    told |= {"streams": {"entries": entries}} if entries else {}
    return streamer(name, told=told, private_url="", kind="KIND_EDGE" if name in "ef" else "KIND_STREAMER", **settings)


class Locator:
    def __init__(self, topics, stub):
        self.topics, self.stub, self.write = topics, stub, topics.write

    def stream(self, name="a/cam", **request):
        return self.stub.LocateStream(LocateStreamRequest(name=name, min_revision=self.topics.revision, **request))

    def archive(self, name="a/cam"):
        return self.stub.LocateArchive(LocateArchiveRequest(name=name, min_revision=self.topics.revision))

    async def streamers(self):
        return sorted([(await self.stream()).streamer for _ in range(4)])

    async def config(self, name):
        return (await self.stub.GetConfig(GetConfigRequest(streamer=name))).streams[0]


@pytest.fixture
async def locate(tmp_path):
    async with open_topics(tmp_path / "log") as topics, running_renderer(topics.log) as renderer:
        settings = merged(cluster(), stream("a/cam", play_token="t"), *map(machine, "abcdef"))
        await topics.write(settings, layout("a/cam", a="ingest", e="edge", f="edge"))
        await eventually(lambda: renderer.health().ready)
        yield Locator(topics, renderer.stub)


async def test_viewers_are_spread_over_the_edges_that_work_and_then_go_to_the_ingest(locate):
    assert await locate.streamers() == [*"eeff"]
    await locate.write(machine("e", "SIGNAL_LOST"), {})
    assert await locate.streamers() == [*"ffff"]
    await locate.write(machine("f", failing=["a/cam"]), {})
    assert await locate.stream() == LocateStreamResponse(
        streamer="a",
        rtsp_url="rtsp://a:1/a/cam",
        hls_url="http://a:2/a/cam/index.m3u8",
        rtmp_url="rtmp://a:3/a/cam",
        srt_url="srt://a:4?streamid=read:a/cam",
    )
    await locate.write(machine("a", "OFFLINE"), {})
    assert (await refusal(locate.stream()))[0] == "UNAVAILABLE"


async def test_viewers_are_sent_only_to_a_machine_that_has_applied_the_stream(locate):
    unrecorded = {"name": "a/cam", "state": "STREAM_STATE_FAILING", "not_recording": True}
    await locate.write(machine("e", status={"config_error": "the disk is full"}), {})
    assert await locate.streamers() == [*"ffff"]
    await locate.write(machine("a", status={"streams": {}}), {})
    assert await refusal(locate.stream()) == (
        "UNAVAILABLE",
        "the stream 'a/cam' is assigned to a, which has not applied it",
    )
    await locate.write(machine("a", status={"streams": {"entries": [unrecorded | {"role": "ROLE_INGEST"}]}}), {})
    await locate.write(machine("f", "OFFLINE"), {})
    assert await locate.streamers() == [*"aaaa"]


async def test_a_streamer_is_stale_once_it_has_had_thirty_seconds_to_apply_its_config(tmp_path):
    now = 0
    async with open_topics(tmp_path / "log") as topics, running_renderer(topics.log, clock=lambda: now) as renderer:

        async def version():
            return (await renderer.stub.GetConfig(GetConfigRequest(streamer="a", min_revision=topics.revision))).version

        async def stale(applied):
            return (await renderer.stub.ListStaleConfigs(ListStaleConfigsRequest(versions={"a": applied}))).streamers

        await topics.write(merged(cluster(), stream("cam"), machine("a")), layout("cam", a="ingest"))
        await eventually(lambda: renderer.health().ready)
        old, now = await version(), 100
        await topics.write(stream("cam", sources=["rtsp://other.test/main"]), {})
        new, now = await version(), 129
        assert await stale(old) == []
        now = 130
        assert (await stale(old), await stale(new)) == (["a"], [])


async def test_during_a_handover_viewers_go_to_the_ingest_that_is_live(locate):
    for turning, expected in [(False, "a"), (True, "b")]:
        await locate.write({}, layout("a/cam", b="ingest", handovers=[handover("ingest", "a", "b", turning)]))
        assert (await locate.stream()).streamer == expected


async def test_an_encoder_is_given_the_ingest_and_the_key_that_it_expects(locate):
    assert (await refusal(locate.stream(publish=True)))[0] == "FAILED_PRECONDITION"
    await locate.write(stream("a/cam", sources=["publish://"]), {})
    found = await locate.stream(publish=True)
    assert (found.streamer, found.hls_url, found.srt_url) == ("a", "", "srt://a:4?streamid=publish:a/cam")
    assert found.publish_key == (await locate.config("a")).publish_key != ""
    assert not (await locate.stream()).publish_key


async def test_the_encoder_of_a_transcoded_stream_is_sent_to_its_input_and_viewers_are_not(locate):
    await locate.write(stream("a/cam", sources=["publish://"], transcode={}), {})
    found = await locate.stream(publish=True)
    assert all(url.endswith("a/cam/_in") for url in (found.rtsp_url, found.rtmp_url, found.srt_url))
    assert (await locate.stream()).rtsp_url.endswith("/a/cam")


async def test_an_encoder_is_sent_to_the_input_while_the_ingest_says_that_its_push_needs_converting(locate):
    await locate.write(stream("a/cam", sources=["publish://"]), {})
    for said, path in [
        ({"warnings": [{"code": "push_needs_conversion"}]}, "/a/cam/_in"),
        ({"warnings": [{"code": "slow_reader"}]}, "/a/cam"),
        ({"processing": {"remuxed": True}}, "/a/cam/_in"),
    ]:
        entries = [{"name": "a/cam", "role": "ROLE_INGEST", **said}]
        await locate.write(machine("a", status={"streams": {"entries": entries}}), {})
        assert (await locate.stream(publish=True)).rtsp_url.endswith(path)


async def test_an_archive_is_located_best_first_with_the_key_that_its_machines_expect(locate):
    assert not (await locate.archive()).peers
    settings = stream("a/cam", dvr=WEEK_OF_DVR) | machine("b", archives=["a/cam"]) | streamer("r", kind="KIND_DVR")
    await locate.write(settings, layout("a/cam", a="dvr_parts", b="ingest", c="dvr_backup", d="dvr_record", e="edge"))
    found = await locate.archive()
    assert [peer.archive_url for peer in found.peers] == [f"http://{name}:5" for name in "dcba"]
    assert found.archive_key == (await locate.config("a")).archive_key != ""


async def test_a_machine_that_holds_part_of_an_archive_and_is_offline_is_unreachable_in_the_timeline(locate):
    offline = {"told": {"connection": "CONNECTION_OFFLINE"}}
    settings = streamer("x", archives=["a/cam"], **offline) | streamer("y", archives=["other"], **offline)
    await locate.write(settings | stream("a/cam", dvr=WEEK_OF_DVR), {"stream/a/cam": None})
    found, start = await locate.archive(), datetime(2030, 1, 1, tzinfo=UTC)
    timeline = await read_timeline("a/cam", found, start, start + timedelta(hours=1))
    assert list(timeline.unreachable) == found.absent_streamers == ["x"]
    assert timeline.unreachable["x"].startswith("it is not online")
    await locate.write({}, layout("a/cam", x="ingest"))
    found = await locate.archive()
    assert ([peer.streamer for peer in found.peers], found.absent_streamers) == (["x"], [])


async def test_a_stream_that_is_unknown_deleted_or_misnamed_is_refused(locate):
    await locate.write(deleted("a/cam", 5), layout("a/cam", a="dvr_cleanup"))
    for ask in (locate.stream, locate.archive):
        codes = [(await refusal(ask(name)))[0] for name in ("a", "a/cam", "../x")]
        assert codes == ["NOT_FOUND", "NOT_FOUND", "INVALID_ARGUMENT"]
