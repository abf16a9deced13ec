"""An operator's transforms, stills, and the transforms and encoders of Gridwich."""

import asyncio
import re
import subprocess
from urllib.parse import urljoin

import pytest
import pytest_asyncio

from headend.operations.encode_status import encode_status
from headend.operations.media.presets import preset_named
from headend.operations.media.transforms_file import TransformsFileError, read_transforms
from tests.operations.media.footage import (
    clock_in,
    encoding,
    ffmpeg,
    file_of,
    film,
    loudness_in,
    probe,
    put_film,
    seconds_shown,
)
from tests.operations.media.test_locators import get, publish
from tests.support.operations import fail, run, succeed
from tests.support.processes import HEADEND, Server
from tests.support.programs import ROOT, require

pytestmark = pytest.mark.asyncio(loop_scope="session")

MANUAL = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/transforms.md").read_text(), re.DOTALL)[1]
TINY = "160x90"


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def server(tmp_path_factory):
    require("ffmpeg")
    folder = tmp_path_factory.mktemp("transforms")
    (folder / "transforms.yaml").write_text(MANUAL)
    async with Server(folder, "serve", "operations", "--transforms", folder / "transforms.yaml") as server:
        yield await server.ready()


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def master(server):
    return await put_film(server, "masters/a match.mp4", 5, "-ac", 2, size=TINY)


def request(container, *uris, **more):
    return {"inputs": [{"blobUri": uri} for uri in uris], "outputContainer": f"store://local/{container}", **more}


def files_of(server, done):
    return [file_of(server, each["blobUri"]) for each in done["outputs"]]


def warned(done):
    return [each["code"] for each in done["warnings"]]


def frame_types(file):
    return "".join(each.get("pict_type", "") for each in probe(file, "frame=pict_type")["frames"])


def sound_of(file):
    return [each["channels"] for each in probe(file, "stream=channels")["streams"] if each]


def second_in(image, x=40, y=20):
    """The second of its film that a point of a still shows, or -1 for black."""
    (level, *_) = ffmpeg("-i", image, "-vf", f"crop=2:2:{x}:{y},format=gray", "-f", "rawvideo", "-")
    return round((level * 219 / 255 - 4) / 10) if level > 1 else -1


def tiles_in(webvtt):
    """Each cue's start, and the second that its tile shows."""
    assert webvtt.read_text().startswith("WEBVTT\n\n")
    cues = re.findall(r"00:00:([\d.]+) --> .*\n(.+)#xywh=(\d+),(\d+),160,90\n", webvtt.read_text())
    return [
        (float(start), second_in(webvtt.with_name(sheet.replace("%20", " ")), int(x) + 80, int(y) + 44))
        for start, sheet, x, y in cues
    ]


async def test_a_cloudport_workflow_runs_the_transform_of_the_manual(server, master):
    data = request("web", master, workflowName="testworkflow2", parameters=[{"a": "b"}], secToLive=18000)
    done = await run(server, "encode.cloudport.create", **data)
    assert done.types[-1] == "encode.cloudport.success", done.data
    video, thumbnail, _, _, webvtt = files = files_of(server, done.data)
    endings = ["adaptive-90p.mp4", "thumbnail.jpg", "sprite-1.jpg", "sprite-2.jpg", "sprite.vtt"]
    assert [file.name for file in files] == [f"a match-web-{ending}" for ending in endings]
    assert frame_types(video) == ("I" + "P" * 24) * 5
    assert probe(video, "stream=profile")["streams"][0]["profile"] == "Main"
    assert (second_in(thumbnail), thumbnail.read_bytes()[:2]) == (2, b"\xff\xd8")  # the first two are nearly black
    assert tiles_in(webvtt) == [(second, second) for second in range(5)]
    assert warned(done.data) == ["parameters_ignored"]
    for event in done.events[1:]:
        assert (event["workflowJobName"], event["encoderContext"]) == (event["requestId"], {"encoder": "ffmpeg"})
    statuses = list(dict.fromkeys(event["currentStatus"] for event in done.events[1:]))
    assert statuses == ["Queued", "Scheduled", "Processing", "Finished"]
    assert encode_status("response.encode.flip.canceled", "7")["currentStatus"] == "Canceled"
    assert (await publish(server, done.data["outputContainer"]))["hlsUri"]


@pytest.mark.long
async def test_flip_runs_each_of_its_profiles(server, master):
    data = request("flip", master, factoryName="any", profiles="h264, podcast,compact")
    plain, podcast, compact = files_of(server, await succeed(server, "encode.flip.create", **data))
    assert [file.name for file in (plain, podcast)] == ["a match-90p.mp4", "a match-podcast-audio.m4a"]
    assert (sound_of(plain), sound_of(podcast)) == ([2], [1])
    assert int(probe(podcast, "stream=bit_rate")["streams"][0]["bit_rate"]) < 75_000
    assert probe(compact, "stream=codec_tag_string")["streams"][0]["codec_tag_string"] == "hvc1"
    assert [at for at, kind in enumerate(frame_types(compact)) if kind == "I"] == [0, 50, 100]
    locator = await publish(server, f"store://local/flip/{compact.name}")
    for url in (locator["hlsUri"], locator["dashUri"]):
        assert clock_in(url) == seconds_shown(*range(5))
        assert re.search(rb'"hvc1\.1\.6\.L\d+\.90[",]', (await get(url))[1])
    data = request("twice", master, profiles="h264,H264SingleBitrateSD")
    assert "two of them" in await fail(server, "encode.flip.create", "invalid_data", **data)


@pytest.mark.long
async def test_joined_inputs_play_through_in_hevc(server, master):
    data = encoding("compact", "joined", master, master, timeBasedEncode={"startSeconds": 3, "endSeconds": 7})
    (file,) = files_of(server, await succeed(server, "encode.create", **data))
    assert clock_in(file) == seconds_shown(3, 4, 0, 1)


async def test_an_unknown_name_is_refused_before_it_is_queued(server, master):
    done = await run(server, "encode.flip.create", **request("none", master, profiles="h264,podcats"))
    assert done.types == ["acknowledge", "failure"]
    assert "did you mean podcast?" in done.data["logEventMessage"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "b_frames", "channels"),
    [
        ("audio-copy-video-mbr", True, 2),
        ("audio-copy-video-mbr-no-bframes", False, 2),
        ("audio-mono-aac-video-mbr-no-bframes", False, 1),
    ],
)
async def test_gridwichs_transforms_do_what_their_names_say(server, name, b_frames, channels):
    uri = await put_film(server, "masters/wide.mp4", 2, "-ac", 2, size="704x396")
    done = await succeed(server, "encode.mediaservicesv3.create", **encoding(name, name, uri))
    top, low = files_of(server, done)
    assert ("B" in frame_types(top), "B" in frame_types(low), sound_of(top)) == (b_frames, False, [channels])
    packets = [ffmpeg("-i", f, "-map", "0:a", "-c", "copy", "-f", "data", "-") for f in (top, file_of(server, uri))]
    assert (packets[0] == packets[1], warned(done)) == ((True, []) if "copy" in name else (False, ["sound_mixed"]))
    url = (await publish(server, done["outputContainer"]))["hlsUri"]
    assert (clock_in(url, "v:1"), loudness_in(url)[:19]) == (seconds_shown(0, 1), [True] * 19)


@pytest.mark.long
async def test_two_rungs_of_one_height_are_published_together(server):
    uri = await put_film(server, "masters/hd.mp4", 0.2, size="1440x810", sound=False)
    done = await succeed(server, "encode.create", **encoding("audio-copy-video-mbr", "hd", uri))
    locator = await publish(server, done["outputContainer"])
    assert (await get(urljoin(locator["hlsUri"], "master.m3u8")))[1].count(b"RESOLUTION") == 5


async def test_rungs_of_one_height_are_told_apart_by_their_bitrate():
    made = [
        each.suffix.partition("adaptive")[2] for each in preset_named("audio-copy-video-mbr").renditions(1920, 1080)
    ]
    assert made == ["-1080p-4900k.mp4", "-1080p-2500k.mp4", "-720p.mp4", "-540p.mp4", "-360p.mp4"]


@pytest.mark.long
async def test_sound_that_cannot_be_copied_is_encoded_with_a_warning(server, master):
    raw = await put_film(server, "masters/raw.mov", 2, "-c:a", "pcm_s16le", "-ac", 2, size=TINY)
    for uri, window in ((raw, {}), (master, {"startSeconds": 1.234, "endSeconds": 3.234})):
        done = await succeed(
            server, "encode.create", **encoding("audio-copy-video-mbr", "copy", uri, timeBasedEncode=window)
        )
        assert warned(done) == ["sound_encoded_again"]
        assert loudness_in(files_of(server, done)[0])[:19] == [True] * 19


@pytest.mark.parametrize("time", [{"thumbnailTimeSeconds": 2.99}, {"thumbnailTimecode": "00:00:02:00@24"}])
async def test_a_thumbnail_is_the_frame_at_its_time(server, master, time):
    data = request("poster", master, presetName="ThumbnailOnlySetting", overwrite=True, **time)
    (image,) = files_of(server, await succeed(server, "encode.mediaservicesv2.create", **data))
    assert (image.name, image.read_bytes()[1:4], second_in(image)) == ("a match-thumbnail.png", b"PNG", 2)


@pytest.mark.long
async def test_a_thumbnail_with_no_time_is_not_black_unless_all_is(server):
    for name, shown in (("between(t,0,2.99)", 3), ("1", -1)):
        uri = await put_film(server, "masters/dark.mp4", 5, "-vf", f"drawbox=c=black:t=fill:enable='{name}'", size=TINY)
        data = request("dark", uri, presetName="ThumbnailOnlySetting", overwrite=True)
        assert second_in(*files_of(server, await succeed(server, "encode.mediaservicesv2.create", **data))) == shown


@pytest.mark.long
async def test_sprites_follow_cuts_joins_and_a_change_of_size(server, master, tmp_path):
    sound = await put_film(server, "masters/sound.m4a", 1, picture=False)
    window = {"startSeconds": 3.5, "endSeconds": 8}
    data = request("cuts", master, sound, master, presetName="SpriteAndThumbnailSetting", timeBasedEncode=window)
    done = await succeed(server, "encode.mediaservicesv2.create", **data)
    assert tiles_in(files_of(server, done)[-1]) == list(enumerate([3, 4, -1, 0, 1]))

    first = film(tmp_path / "a.ts", 3, size=TINY, sound=False)
    second = film(tmp_path / "b.ts", 6, "-ss", 3, "-output_ts_offset", 3, size="320x180", sound=False)
    file_of(server, "store://local/masters/news.ts").write_bytes(first.read_bytes() + second.read_bytes())
    data = request("news", "store://local/masters/news.ts", presetName="SpriteOnlySetting")
    done = await succeed(server, "encode.mediaservicesv2.create", **data)
    tiles = tiles_in(files_of(server, done)[-1])
    assert tiles[:3] + tiles[4:] == [(second, second) for second in (0, 1, 2, 4, 5)]


@pytest.mark.long
async def test_stills_that_cannot_be_made_say_why(server, master):
    sound = await put_film(server, "masters/only.m4a", 1, picture=False)
    short = await put_film(server, "masters/short.mkv", 9, size=TINY)
    file_of(server, short).write_bytes((whole := file_of(server, short).read_bytes())[: len(whole) // 2])
    for code, words, uri, more in [
        ("invalid_data", "ends at 5.0 s", master, {"thumbnailTimeSeconds": 9}),
        ("invalid_data", "frame rate", master, {"thumbnailTimecode": "00:00:01:00@0"}),
        ("bad_media", "needs a picture", sound, {}),
        ("bad_media", "cut short", short, {}),
    ]:
        data = request("refused", uri, presetName="SpriteAndThumbnailSetting", **more)
        assert words in await fail(server, "encode.mediaservicesv2.create", code, **data)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("b_frames:", "bframes:", "did you mean b_frames"),
        ("height: 720", "height: 721", r":6:.*web\.ladder.*height.*multiple of 2"),
        ("codec: hevc", "codec: mpeg2", "'h264' or 'hevc'"),
        ("podcast:", "adaptivestreaming:", "the name is taken"),
        ("podcast:", "../podcast:", "letters, digits"),
        ("{channels: mono, kilobits: 64}", "", "sound has no value"),
        ("sound: {channels: mono, kilobits: 64}", "{}", "makes nothing"),
        ("channels: mono", "channels: mono, codec: copy", "keeps its channels"),
        ("TestWorkflow2: web", "TestWorkflow2: webb", "did you mean web"),
        ("aliases:", "alias:", "must hold only"),
    ],
)
async def test_a_fault_in_the_file_is_named(tmp_path, old, new, words):
    (file := tmp_path / "transforms.yaml").write_text(MANUAL.replace(old, new))
    with pytest.raises(TransformsFileError, match=words):
        read_transforms(file)


@pytest.mark.long
async def test_a_faulty_file_stops_the_start(tmp_path):
    (file := tmp_path / "transforms.yaml").write_text(MANUAL.replace("hevc", "mpeg2"))
    places = ["--data", tmp_path / "data", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    command = [HEADEND, "serve", "operations", "--transforms", file, *places]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "transforms.compact.codec" in done.stderr
