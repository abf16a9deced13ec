"""One machine fetches from another. Copies are judged on the frames that decode once the peer is gone."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from headend.agent.replication import copier, healing
from headend.agent.replication.checksums import Checksums
from headend.agent.replication.copier import Copier, Order
from headend.agent.replication.peer import CopyError, PeerClient, Source
from headend.agent.replication.ranges import END_OF_TIME
from headend.archive import export_clip, read_timeline
from headend.archive.times import to_micros
from headend.client import Config, Update
from headend.v1.renderer_pb2 import Peer, StreamConfig
from tests.archive.footage import Footage, at, leap
from tests.archive.rig import KEY, frames, lay, located, running, segments, served, tracks
from tests.support.waiting import eventually

ALWAYS = datetime(2020, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return Footage.encode(tmp_path_factory.mktemp("footage") / "source.mp4", "aac", b_frames=2)


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(copier, "_piece_length", lambda _: 2_500_000)


@pytest.fixture
def downloads(monkeypatch):
    """The ranges that were downloaded."""
    asked, download = [], PeerClient.download
    monkeypatch.setattr(PeerClient, "download", lambda *given: asked.append(given[2]) or download(*given))
    return asked


def checksums(archives):
    return [web.get("/v1/checksum", Checksums(archives, lambda _: StreamConfig(archive_key=KEY)).handle)]


@asynccontextmanager
async def pair(tmp_path, routes=checksums):
    """The peer `a`, and `b`, which fetches. A peer without routes serves only what a released agent does."""
    async with running(tmp_path / "a", served(), routes=routes) as a, running(tmp_path / "b", served()) as b:
        yield a, b


def order(peer, config=None, percent=100):
    return Order(Source("cam", "a", peer.url, KEY), config or served(), (0, END_OF_TIME), percent)


async def clip_of(machine, path):
    where = located(m=machine.url)
    spans = (await read_timeline("cam", where, *ALWAYS)).spans["m"]
    await export_clip("cam", where, spans[0].start, spans[-1].end, path)
    return frames(path), spans


async def test_a_hole_is_filled_with_each_frame_once_and_a_real_gap_is_not_fetched(footage, tmp_path, downloads):
    footage.write(tmp_path / "a/cam", 0, (0, 4), written=4)
    footage.write(tmp_path / "a/cam", 4, (4, 8), written=8, run=(1, 1, 4))
    footage.write(tmp_path / "a/cam", 9, (9, 11), written=10, run=(2, 0, 0))
    own = [footage.write(tmp_path / "b/cam", 0, (0, 1.5), written=1.5), footage.write(tmp_path / "b/cam", 7, (7, 8))]
    before = [(file.read_bytes(), file.stat().st_mtime_ns) for file in own]
    async with pair(tmp_path) as (a, b):
        assert not (await Copier(b.archives, 10**6).take_turn(order(a))).lacking
        downloads.clear()
        assert not (await Copier(b.archives, 10**6).take_turn(order(a))).lacking  # as after a restart
        assert downloads == []
        seen, spans = await clip_of(b, tmp_path / "b.mp4")
    assert seen == [*range(80), *range(90, 100)]
    assert [(span.start, span.end) for span in spans] == [(at(0), at(8)), (at(9), at(10))]
    assert [(file.read_bytes(), file.stat().st_mtime_ns) for file in segments(tmp_path / "b/cam")] == before


@pytest.mark.parametrize("name", ["main", "wide", "g711"])
async def test_what_mediamtx_recorded_plays_the_same_from_a_copy_of_a_released_peer(recorded, tmp_path, name):
    lay(segments(recorded / name), tmp_path / "a/cam")
    async with pair(tmp_path, routes=None) as (a, b):
        assert not (await Copier(b.archives, 10**6).take_turn(order(a))).lacking
        original, copy = [(await clip_of(each, tmp_path / f"{n}.mp4"))[0] for n, each in enumerate((a, b))]
    assert len(original) > 40
    assert copy == original
    theirs, ours = ([(t["codec_name"], float(t["duration"])) for t in tracks(tmp_path / f"{n}.mp4")] for n in (0, 1))
    assert ours == [(codec, pytest.approx(duration, abs=0.1)) for codec, duration in theirs]


async def test_a_leap_of_the_sources_clock_is_not_in_the_copy(footage, tmp_path):
    footage.write(tmp_path / "a/cam", 0, (0, 11), clock=leap(4.5, 3600), written=10)
    async with pair(tmp_path) as (a, b):
        assert not (await Copier(b.archives, 10**6).take_turn(order(a))).lacking
        seen, [span] = await clip_of(b, tmp_path / "b.mp4")
    assert (seen, round((span.end - span.start).total_seconds())) == (list(range(100)), 10)


async def test_of_expired_footage_only_what_is_on_hold_is_fetched(footage, tmp_path):
    footage.write(tmp_path / "a/cam", 0, (0, 11), written=10)
    config = served()
    config.retention.max_age.seconds = 3600
    config.holds.add(start_time=at(3), end_time=at(5))
    async with pair(tmp_path) as (a, b):
        assert not (await Copier(b.archives, 10**6).take_turn(order(a, config))).lacking
        assert (await clip_of(b, tmp_path / "b.mp4"))[0] == list(range(30, 50))


async def test_a_machine_with_a_wrong_clock_does_not_say_that_it_lacks_nothing(footage, tmp_path):
    footage.write(tmp_path / "a/cam", 0, (0, 11), written=10)
    config = served()
    config.retention.max_age.seconds = 3600
    async with pair(tmp_path) as (a, b):
        clock = b.archives.cleanup.clock
        clock.server_time = lambda: (to_micros(at(20)), time.monotonic_ns() // 1000)
        await eventually(lambda: clock.disagrees)
        with pytest.raises(CopyError, match="clock"):
            await Copier(b.archives, 10**6).take_turn(order(a, config))


async def test_nothing_is_written_after_a_wrong_checksum_onto_a_full_disk_or_at_a_rate_of_0(footage, tmp_path):
    async def wrong(_):
        return web.json_response({"sha256": "0" * 64})

    footage.write(tmp_path / "a/cam", 0, (0, 11), written=10)
    async with pair(tmp_path, routes=lambda _: [web.get("/v1/checksum", wrong)]) as (a, b):
        for kbps, percent, why in [(10**6, 100, "checksum"), (10**6, 1e-9, "too full"), (0, 100, "--copy-kbps 0")]:
            with pytest.raises(CopyError, match=why):
                await Copier(b.archives, kbps).take_turn(order(a, percent=percent))
    assert list((tmp_path / "b").rglob("*.mp4")) == list((tmp_path / "b").rglob("*.partial")) == []


async def test_fetching_is_no_faster_than_the_rate(footage, tmp_path):
    size = footage.write(tmp_path / "a/cam", 0, (0, 11), written=10).stat().st_size
    async with pair(tmp_path) as (a, _):
        began = time.monotonic()
        await PeerClient(size * 8 // 1000).download(
            order(a).source, (to_micros(at(0)), to_micros(at(10))), lambda _: asyncio.sleep(0)
        )
        assert time.monotonic() - began > 0.8


async def test_healing_warns_while_behind_asks_nothing_while_whole_and_replaces_what_is_lost(
    footage, tmp_path, monkeypatch
):
    monkeypatch.setattr(healing, "_CHECK_SECONDS", 0)
    monkeypatch.setattr(healing, "_SECOND_CHECK_SECONDS", 0)
    monkeypatch.setattr(healing, "_MAX_DISK_PERCENT", 100)
    for number in range(2):
        footage.write(tmp_path / "a/cam", 20 * number, (0, 11), written=20 * number + 10, run=(number, 0, 0))
    own = footage.write(tmp_path / "own", 0, (0, 11), written=600)  # it is being written all through the test
    lay([own], tmp_path / "b/cam", later=datetime.now(UTC) - timedelta(minutes=1) - at(0))
    asked, spans, warned = [], PeerClient.spans, []
    monkeypatch.setattr(PeerClient, "spans", lambda *given: asked.append(given[2]) or spans(*given))
    async with pair(tmp_path) as (a, b):
        heals = healing.Healing(b.archives, Copier(b.archives, 10**6), lambda: warned.append(heals.warnings.get("cam")))
        config = served()
        config.healing.max_disk_percent = 100
        config.archive_peers.append(Peer(streamer="a", archive_url=a.url))
        heals.configure(Update(Config({"cam": config}), frozenset({"cam"}), frozenset()))
        task = asyncio.create_task(heals.run())
        await eventually(lambda: warned == ["this copy is catching up with a", None])
        asked.clear()
        await b.settled()
        await b.settled()
        assert asked == []

        lost = segments(tmp_path / "b/cam/_from-a")[0]
        content = lost.stat().st_size
        lost.unlink()
        await eventually(lost.exists)
        assert lost.stat().st_size == content
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
