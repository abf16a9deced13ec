"""Archives of sources whose clocks leap. The shapes are those that MediaMTX 1.17.1 writes, and some that it could."""

import array
import json
import subprocess
from itertools import pairwise

import pytest

from headend.agent.archive import segments as reading
from headend.agent.archive.deletion import Deleter
from headend.agent.archive.disk import Disk
from headend.agent.archive.retention import Instruction, Reason
from headend.archive import NoRecordingError, export_clip, read_timeline
from headend.archive.times import to_micros
from tests.archive.footage import SOUND, VIDEO, Footage, at, leap
from tests.archive.rig import SECOND, frames, located, running, segments, served, tracks
from tests.support.programs import require

HOUR = 3600


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return Footage.encode(tmp_path_factory.mktemp("footage") / "plain.mp4", "aac")


@pytest.fixture
def cam(tmp_path):
    return tmp_path / "disk" / "cam"


async def read(cam, start=0, end=2 * HOUR):
    """The timeline's stretches in seconds, and the clip. Reading must change no file."""
    before, clip = [(file.read_bytes(), file.stat().st_mtime) for file in segments(cam)], cam.parent.with_suffix(".mp4")
    async with running(cam.parent, served()) as machine:
        timeline = await read_timeline("cam", located(a=machine.url), at(start), at(end))
        await export_clip("cam", located(a=machine.url), at(start), at(end), clip, overwrite=True)
    assert [(file.read_bytes(), file.stat().st_mtime) for file in segments(cam)] == before
    edges = [[round((time - at(0)) / SECOND, 1) for time in (part.start, part.end)] for part in timeline.stretches]
    return edges, clip


def lengths(clip):
    return [float(track["duration"]) for track in tracks(clip)]


def times_shown(clip):
    command = [require("ffprobe"), "-v", "error", "-show_entries", "frame=pts_time", "-of", "json", clip]
    return [float(frame["pts_time"]) for frame in json.loads(subprocess.check_output(command))["frames"]]


def delete(cam, cutoff, now):
    disk = Disk(cam.parent)
    disk.scan()
    folder = disk.folders["cam"]
    Deleter().delete(
        folder,
        folder.starts,
        Reason.RETENTION,
        Instruction(recording=True),
        to_micros(at(now)),
        before=to_micros(at(cutoff)),
    )
    return segments(cam)


@pytest.mark.parametrize(
    ("by", "leaping", "copied"),
    [(HOUR, (), False), (HOUR, (), True), (HOUR, (VIDEO,), False), (HOUR, (SOUND,), True), (2, (), True), (1e5, (), 0)],
)
async def test_a_leap_that_stopped_the_recorder_leaves_a_gap_and_all_later_footage(footage, cam, by, leaping, copied):
    footage.write(cam, 0, (0, 4), clock=leap(4, by, *leaping), written=None if copied else 4)
    later = footage.write(cam, 7, (7, 10), run=(2, 0, 7 + by), written=None if copied else 10)
    stretches, clip = await read(cam)
    assert stretches == [[0, 4], [7, 10]]
    assert frames(clip) == [*range(40), *range(70, 100)]
    assert lengths(clip) == pytest.approx([7, 7], abs=0.15)
    assert frames((await read(cam, 8.1, 9))[1]) == list(range(80, 90))
    with pytest.raises(NoRecordingError):
        await read(cam, 20, 70)
    assert len(delete(cam, 3.5, now=HOUR)) == 2
    assert delete(cam, 5, now=HOUR) == [later]


async def test_a_leap_at_the_end_of_a_copied_archive_is_no_footage(footage, cam):
    footage.write(cam, 0, (0, 4), clock=leap(4, HOUR))
    stretches, clip = await read(cam)
    assert (stretches, lengths(clip)) == ([[0, 4]], pytest.approx([4, 4], abs=0.15))


@pytest.mark.parametrize(("time", "by", "leaping"), [(2.5, 3, ()), (5, 3, ()), (2.5, HOUR, ()), (2.5, 4, (SOUND,))])
async def test_a_leap_within_a_recording_leaves_it_unbroken(footage, cam, time, by, leaping):
    footage.write(cam, 0, (0, 5), clock=leap(time, by, *leaping))
    footage.write(cam, 5, (5, 10), run=(1, 1, 5 if leaping else 5 + by))
    stretches, clip = await read(cam)
    assert (stretches, frames(clip)) == ([[0, 10]], list(range(100)))
    assert lengths(clip) == pytest.approx([10, 10], abs=0.15)
    assert frames((await read(cam, 4.1, 6))[1]) == list(range(40, 60))


async def test_frames_that_are_shown_out_of_order_keep_their_pace_across_a_leap(tmp_path, cam):
    Footage.encode(tmp_path / "b.mp4", b_frames=2).write(cam, 0, (0, 10), clock=leap(4.5, 4), written=10)
    stretches, clip = await read(cam)
    assert (stretches, frames(clip)) == ([[0, 10]], list(range(100)))
    assert {round(after - before, 2) for before, after in pairwise(times_shown(clip))} == {0.1}


async def test_frames_that_a_leap_back_left_without_a_duration_are_shown(footage, cam):
    footage.write(cam, 0, (0, 8), clock=leap(4, -HOUR), written=8)
    stretches, clip = await read(cam)
    assert (stretches, frames(clip)) == ([[0, 8]], list(range(80)))
    assert lengths(clip) == pytest.approx([8, 8], abs=0.15)


async def test_a_recording_that_a_leap_back_named_too_early_covers_no_other(footage, cam):
    footage.write(cam, 0, (0, 5), written=5)
    footage.write(cam, 3, (7, 10), run=(2, 0, 3), written=10)
    stretches, clip = await read(cam)
    assert (stretches, frames(clip)) == ([[0, 8]], [*range(50), *range(70, 100)])


async def test_video_whose_clock_is_an_hour_from_its_sounds_is_found_where_it_was_recorded(footage, cam):
    footage.write(cam, 0, (0, 2), clock=leap(0, HOUR, VIDEO), written=2)
    footage.write(cam, 2, (2, 6), run=(1, 1, HOUR + 2), tracks=[VIDEO], written=6)
    stretches, clip = await read(cam)
    assert (stretches, frames(clip)) == ([[0, 6]], list(range(60)))


async def test_a_stray_stamp_every_few_seconds_costs_only_what_was_not_recorded(footage, cam):
    for run, start in enumerate((0, 4, 8)):
        footage.write(cam, start, (start, start + 1.5), clock=leap(start + 1.5, HOUR, VIDEO), run=(run, 0, start))
    stretches, clip = await read(cam)
    assert stretches == [[0, 1.5], [4, 5.5], [8, 9.5]]
    assert frames(clip) == [*range(15), *range(40, 55), *range(80, 95)]


@pytest.mark.parametrize("copied", [False, True])
async def test_a_slow_camera_stays_slow_also_when_its_clock_leaps(tmp_path, cam, copied):
    footage = Footage.encode(tmp_path / "silent.mp4")
    footage.write(cam, 0, (0, 1), clock=lambda _, time: time * 100, written=None if copied else 100)
    slow = lambda _, time: 1 + (time - 1) * 100 + HOUR * (time > 1.99)  # noqa: E731
    footage.write(cam, 100, (1, 2), clock=slow, run=(1, 1, 100), written=None if copied else 200)
    stretches, clip = await read(cam)
    assert (stretches, frames(clip), lengths(clip)[0]) == ([[0, 200]], list(range(20)), pytest.approx(200))


@pytest.mark.parametrize(("time", "written"), [(2.5, 35), (5, 35), (2.5, None), (2.5, -60)])
async def test_a_real_pause_keeps_its_length_beside_a_leap(footage, cam, time, written):
    paused, leapt = leap(time, 30), leap(1, 3)
    footage.write(cam, 0, (0, 5), clock=lambda *now: paused(*now) + leapt(*now) - now[1], written=written)
    footage.write(cam, 35, (5, 10), run=(1, 1, 38))
    stretches, clip = await read(cam)
    assert (stretches, frames(clip)) == ([[0, 40]], list(range(100)))
    assert lengths(clip)[0] == pytest.approx(40, abs=0.15)


@pytest.mark.parametrize("duration", [0, 1, HOUR, -1])
def test_retention_goes_by_the_frames_whatever_duration_the_header_gives(footage, cam, duration):
    file = footage.write(cam, 0, (0, 10), duration=duration, written=10)
    assert delete(cam, 9, now=HOUR) == [file]
    assert delete(cam, 11, now=HOUR) == []


async def test_a_name_in_the_future_is_served_and_kept_and_does_not_expose_the_open_segment(footage, cam):
    footage.write(cam, 0, (0, 2), written=2)
    stalled = footage.write(cam, 2, (2, 4), run=(1, 1, 2), duration=0, written=4)
    future = footage.write(cam, HOUR, (8, 10), run=(2, 0, 0), written=HOUR + 2)
    stretches, clip = await read(cam)
    assert (stretches, frames(clip)) == ([[0, 4], [HOUR, HOUR + 2]], [*range(40), *range(80, 100)])
    assert delete(cam, 20, now=30) == [stalled, future]
    assert delete(cam, 90, now=100) == [future]


def test_listing_reads_the_frames_of_a_recordings_ends_only(footage, cam):
    for number in range(10):
        footage.write(cam, number, (number, number + 1), run=(1, number, number), written=number + 1)
    disk = Disk(cam.parent)
    disk.scan()
    before = reading.corrections.cache_info().misses
    [recording] = reading.recordings(disk.folders["cam"], 0, to_micros(at(HOUR)))
    assert (len(recording.segments), reading.corrections.cache_info().misses - before) == (10, 2)


def pitch(clip, track, second):
    """Of the tone in one sound track at a time, to the nearest 100 Hz. It is 0 for silence."""
    sound = ["-map", f"0:a:{track}", "-ac", "1", "-ar", "8000", "-f", "s16le", "-"]
    decoded = array.array("h", subprocess.check_output([require("ffmpeg"), "-v", "error", "-i", clip, *sound]))
    heard = decoded[round(second * 8000) :][:4000]
    assert len(heard) == 4000
    return round(sum(before < 100 <= after for before, after in pairwise(heard)) * 2, -2)


@pytest.mark.long
async def test_a_clip_keeps_every_sound_track_also_across_changes_of_codec_and_tracks(footage, tmp_path, cam):
    Footage.encode(tmp_path / "two.mp4", "ac3", "pcm_s16be").write(cam, 0, (0, 3))
    _, clip = await read(cam)
    assert [track["codec_name"] for track in tracks(clip)] == ["h264", "ac3", "aac"]
    assert (pitch(clip, 0, 1), pitch(clip, 1, 1)) == (500, 1000)

    footage.write(cam, 3, (3, 5), run=(2, 0, 0), tracks=[VIDEO])
    Footage.encode(tmp_path / "three.mp4", "aac", "aac", "aac", size="96x64").write(cam, 5, (5, 8), run=(3, 0, 0))
    _, clip = await read(cam)
    assert frames(clip) == pytest.approx(list(range(80)), abs=1)
    heard = [[pitch(clip, track, second) for second in (1, 4, 6)] for track in range(3)]
    assert heard == [[500, 0, 500], [1000, 0, 1000], [0, 0, 1500]]
