import pytest

from headend.operations.media.presets import preset_named
from tests.operations.media.footage import (
    clock_in,
    encoding,
    ffmpeg,
    file_of,
    loudness_in,
    probe,
    put_film,
    seconds_shown,
)
from tests.support.operations import fail, run, succeed

pytestmark = pytest.mark.asyncio(loop_scope="session")

SD = "H264SingleBitrateSD"


async def encoded(server, container, *uris, preset=SD, **more):
    (output,) = (await succeed(server, "encode.create", **encoding(preset, container, *uris, **more)))["outputs"]
    return file_of(server, output["blobUri"])


async def test_an_analysis_is_ffprobes_report_under_the_blobs_uri(server):
    uri = await put_film(server, "masters/report.mov", 2, "-metadata", "title=Zoë\n[FORMAT]")
    done = await run(server, "blob.analysis.create", blobUri=uri)
    assert done.types == ["acknowledge", "blob.analysis.success"]
    result = done.data["analysisResult"]
    assert [(each["codec_name"], each.get("width")) for each in result["streams"]] == [("h264", 320), ("aac", None)]
    assert (result["format"]["filename"], result["format"]["tags"]["title"]) == (uri, "Zoë\n[FORMAT]")
    assert float(result["format"]["duration"]) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("family", ["encode", "encode.mediaservicesv3"])
async def test_an_encode_answers_in_the_family_that_it_was_asked_in(server, family):
    uri = await put_film(server, "masters/match.mp4", 2)
    done = await run(server, f"{family}.create", **encoding(SD.lower(), family, uri))
    steps = ["acknowledge", *(f"{family}.{step}" for step in ("dispatched", "scheduled", "processing", "success"))]
    assert list(dict.fromkeys(done.types)) == steps
    (output,) = done.data["outputs"]
    assert (output["blobUri"], output["width"], output["height"]) == (
        f"store://local/{family}/match-180p.mp4",
        320,
        180,
    )
    assert clock_in(file_of(server, output["blobUri"])) == seconds_shown(0, 1)


@pytest.mark.parametrize(
    ("preset", "source", "sizes"),
    [
        ("AdaptiveStreaming", (3840, 2160), [(1920, 1080), (1280, 720), (854, 480), (640, 360), (320, 180)]),
        ("AdaptiveStreaming", (704, 576), [(704, 576), (586, 480), (440, 360), (220, 180)]),
        ("AdaptiveStreaming", (160, 90), [(160, 90)]),
        ("H264SingleBitrate720p", (1080, 1920), [(720, 1280)]),
        ("H264SingleBitrate720p", (1920, 800), [(1280, 534)]),
        ("H264SingleBitrate1080p", (641, 361), [(640, 360)]),
    ],
)
async def test_a_preset_keeps_the_shape_and_never_enlarges(preset, source, sizes):
    assert [(each.width, each.height) for each in preset_named(preset).renditions(*source)] == sizes


async def test_inputs_of_any_kind_are_joined_and_the_window_is_cut_from_the_whole(server):
    uris = [
        await put_film(server, "masters/skipped.mp4", 1),
        await put_film(server, "masters/first.mp4", 3),
        await put_film(server, "masters/mute.mkv", 1, "-r", "50", size="120x160", sound=False),
        await put_film(server, "masters/radio.wav", 1, picture=False),
        await put_film(server, "masters/last.mov", 3, "-c:a", "pcm_s16le", size="256x192"),
    ]
    file = await encoded(server, "joined", *uris, timeBasedEncode={"startSeconds": 2, "endSeconds": 8})
    assert clock_in(file) == seconds_shown(1, 2, 0, -1, 0, 1)
    assert loudness_in(file)[5::10] == [True, True, False, True, True, True]


async def test_a_window_far_into_a_broadcast_capture_begins_on_its_frame(server):
    uri = await put_film(server, "masters/capture.ts", 21, "-g", "200", "-output_ts_offset", "5000", sound=False)
    file = await encoded(server, "capture", uri, timeBasedEncode={"startSeconds": 18, "endSeconds": 20})
    assert clock_in(file) == seconds_shown(18, 19)


async def test_a_capture_whose_size_and_channels_change_midway_is_encoded_whole(server):
    before = await put_film(server, "masters/before.ts", 2, "-c:a", "ac3", "-ac", "2")
    after = await put_film(
        server, "masters/after.ts", 2, "-c:a", "ac3", "-ac", "6", "-output_ts_offset", "2.04", size="256x192"
    )
    file_of(server, before).write_bytes(file_of(server, before).read_bytes() + file_of(server, after).read_bytes())
    tail = await put_film(server, "masters/tail.mp4", 1)
    for uris, shown in (([before], [0, 1, 0, 1]), ([tail, before, tail], [0, 0, 1, 0, 1, 0])):
        file = await encoded(server, "changing", *uris)
        assert clock_in(file)[12::25] == shown
        assert loudness_in(file)[5::10] == [True] * len(shown)


async def test_joined_inputs_keep_their_colours_and_stay_in_step_with_their_sound(server):
    kinds = {
        "601.mkv": ("bt601", "tv", "libx264"),
        "709.mp4": ("bt709", "tv", "libx264"),
        "full.avi": ("bt601", "pc", "mjpeg"),
    }
    uris = [f"store://local/masters/{name}" for name in kinds]
    file_of(server, uris[0]).parent.mkdir(parents=True, exist_ok=True)
    for uri, (matrix, levels, codec) in zip(uris, kinds.values(), strict=True):
        colour = (
            f"color=0x20C040:s=64x36:d=1,format=rgb24,scale=out_color_matrix={matrix}:out_range={levels},format=yuv420p"
        )
        beep = "sine=d=0.5,apad=whole_dur=0.7"
        ffmpeg(
            "-f",
            "lavfi",
            "-i",
            colour,
            "-f",
            "lavfi",
            "-i",
            beep,
            "-c:v",
            codec,
            "-c:a",
            "pcm_s16le",
            file_of(server, uri),
        )
    file = await encoded(server, "colours", *uris, *uris)
    pixels = ffmpeg("-i", file, "-s", "2x2", "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    assert len(pixels) == 12 * 150
    for frame in range(12, 150, 25):
        assert list(pixels[12 * frame :][:3]) == pytest.approx([0x20, 0xC0, 0x40], abs=8)
    loud = loudness_in(file)
    assert (loud[0::10], loud[4::10], loud[6::10], loud[8::10][:5]) == (
        [True] * 6,
        [True] * 6,
        [False] * 6,
        [False] * 5,
    )


async def test_a_turned_or_stretched_picture_comes_out_as_it_is_shown(server):
    stretched = await put_film(server, "masters/stretched.mp4", 1, "-aspect", "16:9", size="240x180")
    turned = "store://local/masters/turned.mp4"
    ffmpeg("-display_rotation", "90", "-i", file_of(server, stretched), "-c", "copy", file_of(server, turned))
    for uri, size in ((stretched, (320, 180)), (turned, (180, 320))):
        file = await encoded(server, "shown", uri)
        video = probe(file, "stream=width,height,sample_aspect_ratio")["streams"][0]
        assert (video["width"], video["height"], video["sample_aspect_ratio"]) == (*size, "1:1")
        assert min(ffmpeg("-i", file, "-frames:v", "1", "-vf", "extractplanes=y", "-f", "rawvideo", "-")) > 17


async def test_a_recording_that_states_no_length_is_measured(server):
    uri = await put_film(server, "masters/live.mkv", 3, "-live", "1", sound=False)
    assert "duration" not in probe(file_of(server, uri), "format=duration")["format"]
    assert clock_in(await encoded(server, "live", uri, timeBasedEncode={"startSeconds": 1})) == seconds_shown(1, 2)


async def test_a_film_is_not_taken_for_cut_short_because_of_its_subtitles_or_a_late_clock(server, tmp_path):
    late = await put_film(server, "masters/late.mkv", 2, "-output_ts_offset", "100")
    (subtitles := tmp_path / "long.srt").write_text("1\n00:00:01,000 --> 00:00:20,000\nThe end\n")
    subtitled = "store://local/masters/subtitled.mkv"
    ffmpeg("-i", file_of(server, late), "-i", subtitles, "-c", "copy", file_of(server, subtitled))
    file = await encoded(server, "late", subtitled, late, timeBasedEncode={"startSeconds": 1})
    assert clock_in(file)[12::25] == [1, 0, 1]


async def test_a_name_that_looks_like_an_option_or_a_protocol_is_only_a_name(server):
    await put_film(server, "masters/-i concat:a|b 'ü' %d.mp4", 1)
    file = await encoded(server, "named", "store://local/masters/-i concat:a|b 'ü' %25d.mp4")
    assert (file.name, clock_in(file)) == ("-i concat:a|b 'ü' %d-180p.mp4", seconds_shown(0))


async def test_an_encode_replaces_a_file_only_when_told_to(server):
    uri = await put_film(server, "masters/twice.mp4", 2)
    file = await encoded(server, "twice", uri)
    later = {"timeBasedEncode": {"startSeconds": 1}}
    assert "twice-180p.mp4" in await fail(
        server, "encode.create", "already_exists", **encoding(SD, "twice", uri, **later)
    )
    joined = encoding(SD, "twice", uri, "store://local/twice/twice-180p.mp4", overwrite=True)
    assert "is one of the inputs" in await fail(server, "encode.create", "invalid_data", **joined)
    assert clock_in(file) == seconds_shown(0, 1)
    assert clock_in(await encoded(server, "twice", uri, overwrite=True, **later)) == seconds_shown(1)


async def test_a_ladder_that_cannot_be_stored_whole_leaves_nothing(server):
    uri = await put_film(server, "masters/blocked.mp4", 1, size="384x216")
    (obstacle := file_of(server, "store://local/blocked/blocked-adaptive-180p.mp4")).mkdir(parents=True)
    await fail(server, "encode.create", "conflict", **encoding("AdaptiveStreaming", "blocked", uri))
    assert list(obstacle.parent.iterdir()) == [obstacle]


async def test_a_file_that_was_cut_short_fails_and_leaves_nothing(server):
    uri = await put_film(server, "masters/short.mp4", 10, "-movflags", "+faststart")
    whole = file_of(server, uri).read_bytes()
    file_of(server, uri).write_bytes(whole[: len(whole) // 2])
    assert "cut short" in await fail(server, "encode.create", "bad_media", **encoding(SD, "short", uri))
    assert not file_of(server, "store://local/short").exists()


async def test_a_request_that_cannot_be_met_says_why(server):
    mute = await put_film(server, "masters/silent.mp4", 1, sound=False)
    file_of(server, text := "store://local/masters/text.mp4").write_text("not a film")
    for code, words, data in [
        ("invalid_data", "did you mean AdaptiveStreaming?", encoding("AdaptiveStreming", "no", mute)),
        ("invalid_data", "data.inputs", encoding(SD, "no")),
        ("invalid_data", "at most 100", encoding(SD, "no", *[mute] * 101)),
        ("invalid_data", "ends at 1.0 s", encoding(SD, "no", mute, timeBasedEncode={"startSeconds": 1})),
        ("invalid_data", "after startSeconds", encoding(SD, "no", mute, timeBasedEncode={"endSeconds": 0})),
        ("invalid_data", "'end' is not a field", encoding(SD, "no", mute, timeBasedEncode={"end": 0.5})),
        ("invalid_data", "data.overwrite", encoding(SD, "no", mute, overwrite="yes")),
        ("bad_media", "needs sound", encoding("AACGoodQualityAudio", "no", mute)),
        ("bad_media", f"{text} cannot be read as media", encoding(SD, "no", mute, text)),
        ("not_found", "absent.mp4", encoding(SD, "no", "store://local/masters/absent.mp4")),
        ("forbidden", "outside every", encoding(SD, "no", file_of(server, mute).as_uri())),
        ("forbidden", "..", encoding(SD, "no/../..", mute)),
    ]:
        assert words in await fail(server, "encode.create", code, **data)
    assert not file_of(server, "store://local/no").exists()
