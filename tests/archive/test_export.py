import asyncio
import os
import shutil
from contextlib import asynccontextmanager
from datetime import timedelta

import aiohttp
import psutil
import pytest
from aiohttp import web

from headend.archive import LONGEST_CLIP, ExportError, NoRecordingError, export_clip, read_timeline
from headend.archive.times import to_text
from headend.v1.renderer_pb2 import StreamConfig
from tests.archive.rig import KEY, SECOND, frames, lay, located, running, segments, served, start_of, tracks
from tests.support.ports import free_port
from tests.support.waiting import eventually


@pytest.fixture
def main(recorded):
    return segments(recorded / "main")


@pytest.fixture
def whole(main):
    return start_of(main[0]) - 5 * SECOND, start_of(main[0]) + 30 * SECOND


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "-it's a: $clip.mp4"


def frames_of(files):
    return [number for file in files for number in frames(file)]


def seconds(track):
    return float(track["duration"])


@asynccontextmanager
async def breaking(machine, share, *, stall=None):
    """Stands before a machine, and passes on only a share of each video."""

    async def relay(request):
        async with session.get(f"{machine.url}{request.rel_url}", headers=request.headers) as answer:
            body = await answer.read()
        if request.path == "/v1/spans":
            return web.Response(body=body)
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(body[: int(len(body) * share)])
        if stall:
            stall.set()
            await asyncio.Future()
        request.transport.close()
        return response

    app, port = web.Application(), free_port()
    app.router.add_get("/v1/{what}", relay)
    runner = web.AppRunner(app, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    async with aiohttp.ClientSession() as session:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            await runner.cleanup()


async def test_a_clip_holds_every_recorded_frame_with_its_sound_and_names_the_gaps(main, whole, tmp_path, output):
    lay(main, tmp_path / "a/cam")
    lay(main, tmp_path / "a/cam/inner", later=15 * SECOND)
    async with running(tmp_path / "a", served()) as a:
        timeline = await read_timeline("cam", located(a=a.url), *whole)
        clip = await export_clip("cam", located(a=a.url), *whole, output)
    expected = frames_of(main)
    assert frames(output) == expected
    [stretch] = timeline.stretches
    assert (stretch.end - stretch.start).total_seconds() == pytest.approx(len(expected) / 10, abs=0.6)
    assert (len(clip.gaps), len(timeline.gaps), clip.reencoded, clip.unreachable) == (2, 2, False, {})
    picture, sound = tracks(output)
    assert seconds(sound) == pytest.approx(seconds(picture), abs=0.5)
    assert list(output.parent.iterdir()) == [output]


async def test_a_clip_begins_at_the_keyframe_before_its_start_and_stops_at_its_end(main, tmp_path, output):
    lay(main, tmp_path / "a/cam")
    start = start_of(main[1]) + 1.6 * SECOND
    async with running(tmp_path / "a", served()) as a:
        clip = await export_clip("cam", located(a=a.url), start, start + 2 * SECOND, output)
    shown = frames(output)
    assert shown[0] == frames(main[1])[10]
    assert 23 <= len(shown) <= 28
    assert (clip.gaps, clip.stretches[0].start < start) == ((), True)


@pytest.mark.parametrize("skew", [-0.4, 0, 0.4])
async def test_overlapping_copies_join_with_no_frame_lost_or_repeated(recorded, main, whole, tmp_path, output, skew):
    twin = segments(recorded / "twin")
    [*_, crashed] = lay(main[:3], tmp_path / "a/cam")
    os.truncate(crashed, crashed.stat().st_size * 3 // 4)
    lay(twin[1:], tmp_path / "b/cam", later=skew * SECOND)
    async with running(tmp_path / "a", served()) as a, running(tmp_path / "b", served()) as b:
        clip = await export_clip("cam", located(a=a.url, b=b.url), *whole, output)
    assert [stretch.streamer for stretch in clip.stretches] == ["a", "b"]
    assert frames(output) == frames_of([main[0], *twin[1:]])
    assert not clip.reencoded


async def test_a_private_folder_carries_on_the_streams_archive(recorded, main, whole, tmp_path, output):
    twin = segments(recorded / "twin")
    lay(main[:2], tmp_path / "a/cam")
    lay(twin[1:], tmp_path / "a/cam/_alt")
    async with running(tmp_path / "a", served()) as a:
        clip = await export_clip("cam", located(a=a.url), *whole, output)
    assert len(clip.stretches) == 1
    assert frames(output) == frames_of([main[0], *twin[1:]])


@pytest.mark.parametrize("kept_bytes", [0, 20, "header", "half", "zeros"])
async def test_a_damaged_segment_costs_only_what_it_lost(main, whole, tmp_path, output, kept_bytes):
    first, damaged, *rest = lay(main, tmp_path / "a/cam")
    data = damaged.read_bytes()
    header, half = data.index(b"moof") - 4, data.index(b"moof", data.index(b"mdat")) + 40
    cuts = {"header": data[:header], "half": data[:half], "zeros": data[:header].ljust(len(data), b"\0")}
    damaged.write_bytes(cuts.get(kept_bytes) or data[:kept_bytes])
    async with running(tmp_path / "a", served()) as a:
        clip = await export_clip("cam", located(a=a.url), *whole, output)
    before, shown, after = frames(first), frames(output), frames_of(rest)
    assert (shown[: len(before)], shown[-len(after) :]) == (before, after)
    assert (len(shown) > len(before) + len(after)) == (kept_bytes == "half")
    assert len(clip.gaps) == 3


async def test_the_segment_being_written_is_served_as_it_grows(main, whole, tmp_path):
    [growing] = lay(main[:1], tmp_path / "a/cam")
    data, ends = growing.read_bytes(), []
    async with running(tmp_path / "a", served()) as a:
        for size in (0, len(data) * 2 // 3, len(data)):
            growing.write_bytes(data[:size])
            timeline = await read_timeline("cam", located(a=a.url), *whole)
            ends += [stretch.end for stretch in timeline.stretches]
            assert not timeline.unreachable
    assert len(ends) == 2
    assert ends[0] < ends[1]


async def test_a_change_of_codec_size_and_sound_is_reencoded_into_one_format(recorded, main, whole, tmp_path, output):
    files = [
        *lay(main[:1], tmp_path / "a/cam"),
        *lay(segments(recorded / "wide")[:1], tmp_path / "a/cam", later=8 * SECOND),
        *lay(main[1:2], tmp_path / "a/cam", later=14 * SECOND),
    ]
    async with running(tmp_path / "a", served()) as a:
        clip = await export_clip("cam", located(a=a.url), *whole, output)
    picture, sound = tracks(output)
    assert (clip.reencoded, picture["codec_name"], picture["width"], picture["height"]) == (True, "h264", 320, 180)
    assert frames(output) == pytest.approx(frames_of(files), abs=1)
    assert (seconds(picture), seconds(sound)) == pytest.approx((len(frames(output)) / 10,) * 2, abs=0.9)


@pytest.mark.parametrize(("source", "codecs"), [("wide", ["hevc"]), ("g711", ["h264", "aac"])])
async def test_other_cameras_give_a_playable_clip(recorded, whole, tmp_path, output, source, codecs):
    files = lay(segments(recorded / source)[:2], tmp_path / "a/cam")
    async with running(tmp_path / "a", served()) as a:
        await export_clip("cam", located(a=a.url), *whole, output)
    assert [track["codec_name"] for track in tracks(output)] == codecs
    assert frames(output) == frames_of(files)


@pytest.mark.parametrize("share", [0, 0.6])
async def test_a_machine_that_fails_midway_is_replaced_by_another_copy(main, whole, tmp_path, output, share):
    lay(main, tmp_path / "a/cam")
    async with running(tmp_path / "a", served()) as a, breaking(a, share) as broken:
        clip = await export_clip("cam", located(first=broken, second=a.url), *whole, output)
    assert frames(output) == frames_of(main)
    assert (clip.unreachable.keys(), clip.stretches[-1].streamer) == ({"first"}, "second")


async def test_unreachable_machines_are_named_and_never_taken_for_no_recording(main, whole, tmp_path, output):
    lay(main, tmp_path / "away/cam")
    async with (
        running(tmp_path / "empty", served()) as empty,
        running(tmp_path / "behind") as behind,
        running(tmp_path / "away", served()) as away,
    ):
        (tmp_path / "away").rename(tmp_path / "unmounted")
        peers = located(
            empty=empty.url, down=f"http://127.0.0.1:{free_port()}", behind=behind.url, away=away.url, no=""
        )
        timeline = await read_timeline("cam", peers, *whole)
        assert timeline.unreachable.keys() == {"down", "behind", "away", "no"}
        assert timeline.spans["empty"] == ()
        with pytest.raises(ExportError, match="down: cannot connect") as failure:
            await export_clip("cam", peers, *whole, output)
        assert not isinstance(failure.value, NoRecordingError)
        with pytest.raises(NoRecordingError):
            await export_clip("cam", located(empty=empty.url), *whole, output)
    assert list(output.parent.iterdir()) == []


async def test_a_download_that_is_cancelled_leaves_nothing_and_one_that_stalls_gives_way(main, whole, tmp_path, output):
    lay(main, tmp_path / "a/cam")
    stalled = asyncio.Event()
    async with running(tmp_path / "a", served()) as a, breaking(a, 0.5, stall=stalled) as slow:
        export = asyncio.create_task(export_clip("cam", located(slow=slow), *whole, output))
        await stalled.wait()
        assert not output.exists()
        export.cancel()
        await asyncio.wait([export])
        assert (export.cancelled(), list(output.parent.iterdir())) == (True, [])
        clip = await export_clip("cam", located(slow=slow, a=a.url), *whole, output, timeout=2)
    assert "silent" in clip.unreachable["slow"]
    assert frames(output) == frames_of(main)


async def test_cancelling_stops_ffmpeg(main, whole, tmp_path, output, monkeypatch):
    lay(main, tmp_path / "a/cam")
    (tmp_path / "ffmpeg").write_text(f"#!/bin/sh\necho $$ > '{tmp_path}/pid'\nexec {shutil.which('sleep')} 60\n")
    (tmp_path / "ffmpeg").chmod(0o755)
    (tmp_path / "pid").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    async with running(tmp_path / "a", served()) as a:
        export = asyncio.create_task(export_clip("cam", located(a=a.url), *whole, output))
        pid = int(await eventually((tmp_path / "pid").read_text))
        export.cancel()
        await asyncio.wait([export])
    assert not psutil.pid_exists(pid)
    assert list(output.parent.iterdir()) == []


async def test_an_existing_file_and_an_overlong_range_are_refused(main, whole, tmp_path, output):
    lay(main, tmp_path / "a/cam")
    output.write_text("evidence")
    async with running(tmp_path / "a", served()) as a:
        with pytest.raises(FileExistsError):
            await export_clip("cam", located(a=a.url), *whole, output)
        with pytest.raises(ValueError, match="6h at most"):
            await export_clip("cam", located(a=a.url), whole[0] - LONGEST_CLIP, whole[1], output, overwrite=True)
        assert output.read_text() == "evidence"
        await export_clip("cam", located(a=a.url), *whole, output, overwrite=True)
    assert frames(output)


async def test_the_server_wants_the_streams_own_key_and_a_sound_range(main, whole, tmp_path):
    for name in ("cam", "other", "cleanup", "keyless"):
        lay(main[:1], tmp_path / "a" / name)
    streams = (
        served(),
        StreamConfig(name="other", serve_archive=True, archive_key="another"),
        StreamConfig(name="cleanup", archive_key=KEY),
        StreamConfig(name="keyless", serve_archive=True),
    )
    async with running(tmp_path / "a", *streams) as a, aiohttp.ClientSession() as session:

        async def status(path, key=KEY, **query):
            query = {"stream": "cam", "from": to_text(whole[0]), "to": to_text(whole[1])} | query
            async with session.get(a.url + path, params=query, headers={"Authorization": f"Bearer {key}"}) as answer:
                return answer.status

        for path in ("/v1/spans", "/v1/video"):
            assert await status(path) == 200
            assert {await status(path, key) for key in ("", "wrong", "ключ")} == {401}
            assert {await status(path, stream=name) for name in ("other", "cleanup", "unknown")} == {401}
            assert await status(path, "", stream="keyless") == 401
            assert {await status(path, to=to) for to in ("", "2030-01-01T00:00", "2001-01-01T00:00Z")} == {400}
        assert await status("/v1/video", to=to_text(whole[0] + timedelta(seconds=1))) == 204
