"""The viewer routes on real video, in which each frame shows its number."""

import array
import asyncio
import json
import subprocess
import time
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from yarl import URL

from headend.agent.viewing import answers, clips, sources
from headend.archive.times import from_text
from headend.links import Range, Scope
from headend.v1.renderer_pb2 import FormerArchive, Peer
from tests.agent.viewing.rig import as_released, link, viewed
from tests.archive.footage import VIDEO, Footage, at, leap
from tests.archive.rig import KEY, SECOND, frames, lay, running, segments, served, start_of, tracks
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return Footage.encode(tmp_path_factory.mktemp("footage") / "aac.mp4", "aac")


def numbers(first, last):
    return list(range(first, last))


def decoded(path, *options):
    command = [require("ffmpeg"), "-nostdin", "-v", "error", "-i", path, *options, "-"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert done.stderr == b""
    return done.stdout


async def test_a_range_plays_across_machines_a_gap_and_a_failure_and_its_link_opens_nothing_else(footage, tmp_path):
    footage.write(tmp_path / "a/cam", 0, (0, 5.5))
    for disk, skew in ("b", 0.03), ("c", -0.02):
        footage.write(tmp_path / disk / "cam", 3 + skew, (3, 10))
    footage.write(tmp_path / "c/old", 20, (0, 10))
    async with AsyncExitStack() as stack, AsyncExitStack() as b_running:
        b = await b_running.enter_async_context(running(tmp_path / "b", served()))
        c = await stack.enter_async_context(running(tmp_path / "c", served(), served("old")))
        released = await stack.enter_async_context(as_released(c.url))
        former = [FormerArchive(name="old", archive_key=KEY, peers=[Peer(streamer="c", archive_url=released)])]
        viewer = await stack.enter_async_context(viewed(tmp_path / "a", b=b.url, c=released, former=former))
        token = link(Range(at(1.5), at(29)))
        playlist = await viewer.playlist(at(1.5), at(29), token=token)

        assert (playlist.is_endlist, playlist.playlist_type) == (True, "vod")
        listed = [(s.discontinuity, (s.program_date_time - at(0)) / SECOND, s.duration) for s in playlist.segments]
        expected = [(False, 1, 4.03), (True, 5.03, 4), (False, 9.03, 1), (True, 20, 4), (False, 24, 4), (False, 28, 1)]
        assert listed == [pytest.approx(row, abs=0.025) for row in expected]  # AAC delays the picture
        shown = [numbers(10, 50), numbers(50, 100), numbers(0, 90)]
        assert await viewer.frames(playlist.segments, tmp_path) == shown
        assert not any(word in playlist.dumps() for word in ("127.0.0.1", KEY))
        sound = decoded(tmp_path / "run.mp4", "-vn", "-f", "s16le")
        assert len(sound) / 2 / 48000 == pytest.approx(9, abs=0.05)

        timeline = json.loads(await viewer.body(viewer.address("timeline.json", at(1.5), at(29), token)))
        gaps = [(from_text(time) - at(0)) / SECOND for gap in timeline["gaps"] for time in (gap["start"], gap["end"])]
        assert gaps == pytest.approx([10.03, 20], abs=0.025)
        assert (len(timeline["stretches"]), timeline["complete"]) == (2, True)

        address = viewer.address("clip.mp4", at(1.5), at(29), token)
        clip = await viewer.get(address)
        (tmp_path / "clip.mp4").write_bytes(clip.data)
        assert frames(tmp_path / "clip.mp4") == [number for run in shown for number in run]
        assert clip.headers["Content-Disposition"] == 'attachment; filename="cam-20231114T221321Z.mp4"'
        for whole in clip, await viewer.get(playlist.segments[1].absolute_uri):
            part = await viewer.get(whole.url, Range="bytes=100-", **{"If-Range": whole.headers["ETag"]})
            assert (part.status, part.data) == (206, whole.data[100:])
            assert part.headers["Access-Control-Allow-Origin"] == "*"
            assert (await viewer.get(whole.url, Range=f"bytes={len(whole.data)}-")).status == 416
            assert (await viewer.get(whole.url, **{"If-None-Match": whole.headers["ETag"]})).status == 304

        wider = await viewer.playlist(at(0), at(30))
        first, last = wider.segments[0], wider.segments[-1]
        outside = [URL(segment.absolute_uri).update_query(token=token) for segment in (first, last)]
        outside += [
            viewer.address(file, at(1), at(29), token) for file in ("archive.m3u8", "clip.mp4", "timeline.json")
        ]
        for address in outside:
            refused = await viewer.get(address)
            assert (refused.status, b"the link opens only the archive from" in refused.data) == (403, True)
        soon = await viewer.get(URL(first.absolute_uri).update_query(token=link(valid=30 * SECOND)))
        assert 0 < int(soon.headers["Cache-Control"].removeprefix("max-age=")) <= 30

        await b_running.aclose()
        assert await viewer.frames(playlist.segments, tmp_path) == shown
        assert not json.loads(await viewer.body(viewer.address("timeline.json", at(0), at(30))))["complete"]
        assert (await viewer.get(viewer.address("archive.m3u8", at(12), at(18)))).status == 503
        doubtful = await viewer.get(viewer.address("clip.mp4", at(9), at(21)))
        assert doubtful.headers["Content-Disposition"].endswith('-incomplete.mp4"')


async def test_a_request_that_cannot_be_served_is_told_the_cause(tmp_path):
    future = datetime.now(UTC) + timedelta(hours=1)
    ranges = {
        (at(5), at(1)): "reversed",
        (at(5), at(5)): "empty",
        (future, future + SECOND): "in the future",
        (at(0), at(40 * 86400)): "too long",
    }
    tokens = {
        "": (401, "needs a link"),
        link()[:-4] + "AAAA": (403, "not valid"),
        link(valid=-SECOND): (403, "expired"),
        link(stream="other"): (403, "another stream"),
        link(Scope.LIVE): (403, "only live video"),
    }
    async with viewed(tmp_path / "a") as viewer:

        async def refused(address, status, words):
            answer = await viewer.get(address)
            assert (answer.status, words in answer.data.decode()) == (status, True), answer.data
            assert (answer.headers["Access-Control-Allow-Origin"], answer.headers["Cache-Control"]) == ("*", "no-store")

        for file in "archive.m3u8", "clip.mp4", "timeline.json":
            for (start, end), words in ranges.items():
                await refused(viewer.address(file, start, end), 400, words)
        for file in "archive.m3u8", "clip.mp4", "timeline.json", "segment.m4s", "init.mp4":
            for token, why in tokens.items():
                await refused(viewer.address(file, at(0), at(5), token) + "&at=5,9,0,0,0", *why)
        await refused(viewer.address("archive.m3u8", at(0)), 400, "too long")
        await refused(viewer.address("archive.m3u8", at(0), at(5)), 404, "nothing is recorded")
        await refused(viewer.address("clip.mp4", at(0)), 400, "to: the time is missing")
        for cuts in "", "9,5,0,0,0", "0,3600000000,0,0,0", "5,9,0,-1,0", f"5,9,0,0,{-(10**30)}", "a,b,c,d,e":
            await refused(viewer.address("segment.m4s", None) + f"&at={cuts}", 400, "from a playlist")
        async with viewer.session.options(viewer.address("segment.m4s", None)) as answer:
            assert "Range" in answer.headers["Access-Control-Allow-Headers"]


@pytest.mark.long
async def test_what_mediamtx_recorded_plays_through_changes_of_codec(recorded, tmp_path):
    whole = []
    for number, name in enumerate(("main", "wide", "g711")):
        later = at(30 * number) - start_of(segments(recorded / name)[0])
        lay(segments(recorded / name), tmp_path / "a/cam", later=later)
    async with viewed(tmp_path / "a") as viewer:
        for number in range(3):
            (tmp_path / "clip.mp4").write_bytes(
                await viewer.body(viewer.address("clip.mp4", at(30 * number), at(30 * number + 20)))
            )
            whole.append(frames(tmp_path / "clip.mp4"))
        playlist = await viewer.playlist(at(0), at(90))
        assert await viewer.frames(playlist.segments, tmp_path) == whole
        assert min(map(len, whole)) > 40
        codecs = []
        for segment in playlist.segments:
            alone = await viewer.saved([segment], tmp_path / "alone.mp4")
            assert frames(alone)[0] % 10 == 0
            codecs.append(tuple(track["codec_name"] for track in tracks(alone)))
        assert list(dict.fromkeys(codecs)) == [("h264", "aac"), ("hevc",)]
        assert codecs[-1] == ("h264", "aac")

    tone = array.array("h", decoded(tmp_path / "run.mp4", "-vn", "-f", "s16le"))[4000:20000]
    assert sum(a < 0 <= b for a, b in pairwise(tone)) == pytest.approx(2 * 440, rel=0.05)


@pytest.mark.long
async def test_ffmpeg_plays_a_playlist_across_a_healed_copy_a_leap_and_a_gap(footage, tmp_path):
    footage.write(tmp_path / "a/cam", 0, (0, 3.5))
    footage.write(tmp_path / "a/cam/_copy", 3, (3, 6.5))
    footage.write(tmp_path / "a/cam", 6, (6, 10), run=(2, 0, 0))
    footage.write(tmp_path / "a/cam", 40, (0, 10), clock=leap(5, 3600), written=50, run=(3, 0, 0))
    async with viewed(tmp_path / "a") as viewer:
        played = await asyncio.to_thread(frames, viewer.address("archive.m3u8", at(0), at(4000)))
        playlist = await viewer.playlist(at(0), at(4000))
    assert played == 2 * numbers(0, 100)
    assert sum(segment.duration for segment in playlist.segments) == pytest.approx(20, abs=0.05)


@pytest.mark.long
@pytest.mark.parametrize("pace", [10.2, 9.8])
async def test_segments_beyond_the_known_keyframes_begin_on_keyframes_and_lose_no_frame(footage, tmp_path, pace):
    for number in range(4):  # its clock is off, so its keyframes stray from the cuts
        footage.write(tmp_path / "b/cam", pace * number, (0, 10), run=(1, number, 10 * number))
    async with (
        running(tmp_path / "b", served()) as b,
        as_released(b.url) as released,
        viewed(tmp_path / "a", b=released) as viewer,
    ):
        playlist = await viewer.playlist(at(0), at(50))
        alone = [frames(await viewer.saved([segment], tmp_path / "alone.mp4")) for segment in playlist.segments]
        assert await viewer.frames(playlist.segments, tmp_path) == [4 * numbers(0, 100)]
    assert [number for shown in alone for number in shown] == 4 * numbers(0, 100)
    assert {shown[0] % 10 for shown in alone} == {0}


@pytest.mark.long
async def test_sound_that_has_fallen_silent_is_filled_in(footage, tmp_path):
    footage.write(tmp_path / "a/cam", 0, (0, 10), tracks=[VIDEO])
    async with viewed(tmp_path / "a") as viewer:
        assert await viewer.frames((await viewer.playlist(at(0), at(10))).segments, tmp_path) == [numbers(0, 100)]
    sound = decoded(tmp_path / "run.mp4", "-vn", "-f", "s16le")
    assert (len(sound) / 2 / 48000, set(sound)) == (pytest.approx(10, abs=0.05), {0})


@pytest.mark.long
async def test_a_growing_playlist_goes_on_from_another_copy_and_keeps_what_it_has_listed(footage, tmp_path):
    zero = time.time() - 10 - at(0).timestamp()
    footage.write(tmp_path / "b/cam", zero, (0, 10))
    footage.write(tmp_path / "c/cam", zero + 0.04, (0, 10))
    async with AsyncExitStack() as b_running, running(tmp_path / "c", served()) as c:
        b = await b_running.enter_async_context(running(tmp_path / "b", served()))
        async with viewed(tmp_path / "a", b=b.url, c=c.url) as viewer:
            token = link()
            before = await viewer.playlist(at(zero), token=token)
            assert (before.is_endlist, before.playlist_type, before.start.time_offset) == (False, "event", 0)
            await b_running.aclose()
            footage.write(tmp_path / "c/cam", zero + 10.04, (0, 10), run=(1, 1, 10))

            async def grown():
                playlist = await viewer.playlist(at(zero), token=token)
                return len(playlist.segments) >= 4 and playlist

            after = await eventually(grown, 30)
            assert after.dumps().startswith(before.dumps())
            first, second = await viewer.frames(after.segments[:4], tmp_path)
    assert first + second == numbers(0, 100) + numbers(0, 60)


@pytest.mark.long
async def test_a_frozen_peer_delays_one_request_and_not_the_next(footage, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SILENT_SECONDS", 0.5)
    footage.write(tmp_path / "a/cam", 0, (0, 10))
    asked = []
    frozen = await asyncio.start_server(lambda _, writer: asked.append(writer), "127.0.0.1", free_port())
    with closing(frozen):
        async with viewed(tmp_path / "a", b=f"http://127.0.0.1:{frozen.sockets[0].getsockname()[1]}") as viewer:
            for _ in range(3):
                playlist = await viewer.playlist(at(0), at(10))
            assert await viewer.frames(playlist.segments, tmp_path) == [numbers(0, 100)]
        assert len(asked) == 1
        asked[0].close()


@pytest.mark.long
async def test_a_viewer_who_stops_reading_loses_the_download_and_frees_its_slot(footage, tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "STALL_SECONDS", 2)
    monkeypatch.setattr(clips, "DOWNLOADS_AT_ONCE", 1)
    monkeypatch.setattr(clips, "_opened", lambda path: (open("/dev/zero", "rb"), 1 << 40, "endless"))  # noqa: SIM115
    footage.write(tmp_path / "a/cam", 0, (0, 10))
    async with viewed(tmp_path / "a") as viewer:
        address = viewer.address("clip.mp4", at(0), at(10))
        async with viewer.session.get(address) as stalled:
            assert stalled.status == 200
            refused = await viewer.get(address, Range="bytes=0-9")
            assert (refused.status, refused.headers["Retry-After"]) == (503, "2")
            assert b"busy with 1 downloads" in refused.data

            async def served_again():
                return (await viewer.get(address, Range="bytes=0-9")).status == 206

            await eventually(served_again)
    assert not list((tmp_path / "clips-in-progress").iterdir())
