import json
from urllib.request import urlopen
from xml.etree import ElementTree

import m3u8
import pytest

from tests.operations.media.footage import encoding, ffmpeg, file_of, loudness_in, probe
from tests.operations.media.tones import codes, delivery, encode, publish, tones_in
from tests.support.manual import blocks
from tests.support.operations import fail

pytestmark = pytest.mark.asyncio(loop_scope="session")
long = pytest.mark.long

PCM = ("-c:a", "pcm_s24le")
MPEG2, PRORES = ("-c:v", "mpeg2video"), ("-c:v", "prores_ks")
SIX = [[1], [2], [3], [4], [5], [6]]
MIXED = [[1, 3, 5], [2, 3, 6]]


def languages(*tags):
    return [word for number, tag in enumerate(tags) for word in (f"-metadata:s:a:{number}", f"language={tag}")]


def in_hls(locator):
    return [(each.language, each.default, each.channels) for each in m3u8.load(locator["hlsUri"]).media]


def in_dash(locator):
    with urlopen(locator["dashUri"]) as response:
        sets = ElementTree.parse(response).findall(".//{*}AdaptationSet[@contentType='audio']")
    return [(each.get("lang"), *(role.get("value") for role in each.findall("{*}Role"))) for each in sets]


def eight_channels(server, name):
    return delivery(server, name, [[*range(1, 9)]], *PCM, video=MPEG2)


async def test_two_mono_tracks_of_an_mxf_are_left_and_right(server):
    done, file = await encode(server, delivery(server, "pair.mxf", [[1], [2]], *PCM, video=MPEG2))
    assert tones_in(file) == [[1], [2]]
    assert (len(done["soundTracks"]), codes(done)) == (1, ["sound_layout_assumed"])


@long
@pytest.mark.parametrize("labelled", [False, True])
async def test_six_mono_tracks_are_surround_and_a_stereo_mix_with_the_dialogue(server, labelled):
    names = ["FL", "FR", "FC", "LFE", "SL", "SR"] if labelled else ["mono"] * 6
    tracks = [[tone, name] for tone, name in enumerate(names, 1)]
    done, file = await encode(server, delivery(server, f"six-{labelled}.mov", tracks, *PCM, video=PRORES))
    assert codes(done) == ([] if labelled else ["sound_layout_assumed"])
    locator = await publish(server, done["outputContainer"])
    for source in (file, locator["hlsUri"], locator["dashUri"]):
        assert (tones_in(source), tones_in(source, 1, 6)) == (MIXED, SIX)
    assert in_hls(locator) == [(None, "YES", "2"), (None, "NO", "6")]


@long
@pytest.mark.parametrize(
    ("name", "track", "codec", "warned"),
    [("dolby.ts", [*range(1, 7), "5.1"], "ac3", []), ("wide.mkv", [*range(1, 9), "7.1"], "flac", ["sound_mixed"])],
)
async def test_a_labelled_surround_track_keeps_its_places(server, name, track, codec, warned):
    done, file = await encode(server, delivery(server, name, [track], "-c:a", codec))
    assert (tones_in(file, 1, 6)[:4], codes(done)) == (SIX[:4], warned)
    assert {tone for channel in tones_in(file) for tone in channel} == set(track[:-1]) - {4}


@long
async def test_of_eight_unlabelled_channels_the_first_two_are_taken_with_a_warning(server):
    done, file = await encode(server, eight_channels(server, "eight.mxf"))
    assert (tones_in(file), codes(done)) == ([[1], [2]], ["sound_layout_assumed", "sound_dropped"])
    assert "channels 3, 4, 5, 6, 7, 8 are left out" in done["warnings"][1]["message"]


async def test_a_request_maps_channels_to_languages(server):
    mapping = [
        {"channels": [1, 2, 3, 4, 5, 6], "language": "eng"},
        {"channels": [7, 8], "language": "pt-br", "default": True},
    ]
    done, _ = await encode(server, {"blobUri": eight_channels(server, "mapped.mxf"), "soundTracks": mapping})
    assert (codes(done), [each["channels"] for each in done["soundTracks"]]) == ([], [2, 2, 6])
    locator = await publish(server, done["outputContainer"])
    assert in_hls(locator) == [("pt-BR", "YES", "2"), ("en", "NO", "2"), ("en", "NO", "6")]
    assert (tones_in(locator["hlsUri"]), tones_in(locator["hlsUri"], 2, 6)) == ([[7], [8]], SIX)


@long
async def test_the_manuals_mapping_runs(server):
    [example] = (json.loads(text) for language, text in blocks("docs/sound.md") if language == "json")
    example["blobUri"] = eight_channels(server, "manual.mxf")
    subtitles = file_of(server, example["subtitles"][0]["blobUri"])
    subtitles.parent.mkdir(exist_ok=True)
    subtitles.write_text("1\n00:00:00,200 --> 00:00:01,000\nOi\n")
    done, _ = await encode(server, example)
    locator = await publish(server, done["outputContainer"])
    assert sorted(language for language, _, _ in in_hls(locator)) == ["en", "en", "es", "pt-BR"]


@long
async def test_a_request_maps_tracks_or_takes_none_and_a_wrong_map_is_refused(server):
    uri = delivery(server, "tracks.mov", [[1, 2], [3], [5, 6]], *PCM)
    mapping = [{"tracks": [3, 1], "channels": [2, 3]}, {"tracks": [2], "role": "commentary"}]
    done, file = await encode(server, {"blobUri": uri, "soundTracks": mapping})
    assert (tones_in(file), tones_in(file, 1), codes(done)) == ([[6], [1]], [[3], [3]], ["sound_dropped"])
    done, file = await encode(server, {"blobUri": uri, "soundTracks": []})
    assert (len(probe(file, "stream=index")["streams"]), codes(done)) == (1, ["sound_dropped"])
    for words, wrong in [
        ("has 3 sound tracks", [{"tracks": [4]}]),
        ("have 5 channels", [{"channels": [6]}]),
        ("name 1, 2 or 6", [{"tracks": [1, 2]}]),
        ("channels.0", [{"channels": [0]}]),
        ("no language", [{"tracks": [1], "language": 'en",X="'}]),
        ("only one", [{"tracks": [1], "default": True}] * 2),
    ]:
        request = encoding("H264SingleBitrateSD", "no") | {"inputs": [{"blobUri": uri, "soundTracks": wrong}]}
        assert words in await fail(server, "encode.create", "invalid_data", **request)


def three_languages(server, name):
    flags = ["-disposition:a:0", "0", "-disposition:a:1", "default"]
    return delivery(server, name, [[1, 2], [3, 5], [6, 7]], "-c:a", "aac", *languages("eng", "spa", "fre"), *flags)


@long
@pytest.mark.parametrize("preset", ["AdaptiveStreaming", "AACGoodQualityAudio"])
async def test_every_language_is_published_with_its_tag_and_the_default_stays(server, preset):
    done, file = await encode(server, three_languages(server, "three.mkv"), preset=preset)
    locator = await publish(server, done["outputContainer"])
    assert codes(done) == codes(locator) == []
    assert in_hls(locator) == [("es", "YES", "2"), ("en", "NO", "2"), ("fr", "NO", "2")]
    assert len(m3u8.load(locator["hlsUri"]).playlists) == 1
    assert in_dash(locator) == [("es", "main"), ("en", "alternate"), ("fr", "alternate")]
    heard = [[[3], [5]], [[1], [2]], [[6], [7]]]
    for source in (file, locator["dashUri"]):
        assert [tones_in(source, track) for track in range(3)] == heard
    assert [tones_in(each.absolute_uri) for each in m3u8.load(locator["hlsUri"]).media] == heard


@long
async def test_audio_description_that_comes_first_is_not_the_default(server):
    flags = ["-c:a", "mp2", *languages("eng", "eng"), "-disposition:a:0", "visual_impaired"]
    done, _ = await encode(server, delivery(server, "described.ts", [[3], [1, 2]], *flags))
    locator = await publish(server, done["outputContainer"])
    assert (tones_in(locator["hlsUri"]), tones_in(locator["hlsUri"], 1)) == ([[1], [2]], [[3], [3]])
    assert in_dash(locator) == [("en", "main"), ("en", "alternate", "description")]
    marks = [(each.default, each.characteristics) for each in m3u8.load(locator["hlsUri"]).media]
    assert marks == [("YES", None), ("NO", "public.accessibility.describes-video")]


@long
async def test_a_logo_joined_to_a_film_costs_it_no_language(server):
    logo, film = delivery(server, "logo.mp4", [[8, 8]]), three_languages(server, "film.mkv")
    french = delivery(server, "credits.mkv", [[1, 1], [2, 2]], "-c:a", "aac", *languages("fre", "ger"))
    done, file = await encode(server, logo, film, french)
    assert [each["language"] for each in done["soundTracks"]] == ["es", "en", "fr"]
    assert [tones_in(file, 2, at=at) for at in (0.4, 1.4, 2.4)] == [[[8], [8]], [[6], [7]], [[1], [1]]]
    assert set(codes(done)) == {"sound_substituted", "sound_dropped"}


@long
async def test_sound_that_starts_late_gets_silence_before_it_even_if_its_channels_change(server):
    late = ["-c:a", "ac3", "-af", "asetpts=PTS+0.7/TB", "-t", "2"]
    uri = delivery(server, "late.ts", [[1, 2]], *late, seconds=2)
    after = delivery(server, "after.ts", [[3] * 6], "-c:a", "ac3", "-output_ts_offset", "2.04")
    file_of(server, uri).write_bytes(file_of(server, uri).read_bytes() + file_of(server, after).read_bytes())
    done, file = await encode(server, uri)
    assert codes(done) == ["sound_format_changes"]
    assert {float(each["start_time"]) for each in probe(file, "stream=start_time")["streams"]} == {0}
    loud = loudness_in(file)
    assert (loud[:6], loud[7:19], loud[22:29]) == ([False] * 6, [True] * 12, [True] * 7)
    assert len(loud) <= 31


@long
async def test_mono_tracks_that_start_and_end_apart_stay_in_step_and_whole(server):
    uneven = ["-filter:a:0", "atrim=end=1", "-filter:a:1", "atrim=start=0.7"]
    _, file = await encode(server, delivery(server, "uneven.mov", [[1], [2]], *PCM, *uneven, seconds=2))
    assert [tones_in(file, at=at) for at in (0.2, 0.75, 1.7)] == [[[1], []], [[1], [2]], [[], [2]]]


@long
@pytest.mark.parametrize(("transfer", "white", "dim"), [("smpte2084", 0.58, 0.38), ("arib-std-b67", 0.75, 0.38)])
async def test_hdr_is_tone_mapped_and_tagged_as_sdr(server, transfer, white, dim):
    """The levels are those of ITU-R BT.2408 for white and for an 18 % grey card. The last stripe is a highlight."""
    file_of(server, uri := f"store://local/deliveries/{transfer}.mp4").parent.mkdir(parents=True, exist_ok=True)
    level = f"64+876*if(lt(X,40),0,if(lt(X,80),{dim},if(lt(X,120),{white},{white + 0.17})))"
    stripes = f"color=s=160x90:d=0.4,format=yuv420p10le,geq=lum='{level}':cb=512:cr=512"
    tags = f"setparams=range=tv:colorspace=bt2020nc:color_primaries=bt2020:color_trc={transfer}"
    display = "master-display=G(8500,39850)B(6550,2300)R(35400,14600)WP(15635,16450)L(10000000,1):max-cll=1000,400"
    codec = ["-c:v", "libx265", "-x265-params", f"log-level=none:{display}"]
    ffmpeg("-f", "lavfi", "-i", f"{stripes},{tags}", *codec, file_of(server, uri))
    done, file = await encode(server, uri)
    assert codes(done) == ["hdr_tone_mapped"]
    report = probe(file, "stream:stream_side_data:frame_side_data")
    (video,) = report["streams"]
    assert [video[each] for each in ("color_space", "color_transfer", "color_primaries")] == ["bt709"] * 3
    assert not any(word in str(report) for word in ("Mastering", "light level"))
    row = ffmpeg("-i", file, "-frames:v", "1", "-vf", "extractplanes=y", "-f", "rawvideo", "-")[20:160:40]
    assert list(row[:3]) == pytest.approx([16, 16 + 219 * (26 / 203) ** (1 / 2.4), 16 + 219 * 0.75 ** (1 / 2.4)], abs=5)
    assert row[2] + 10 < row[3] <= 235
