from urllib.parse import urljoin
from urllib.request import urlopen
from xml.etree import ElementTree

import m3u8
import pytest

from headend.operations.media.cues import Cue, read_subrip, subrip, webvtt
from tests.operations.media.footage import clock_in, encoding, ffmpeg, file_of, put_film, seconds_shown
from tests.operations.media.tones import codes, encode, publish
from tests.support.operations import fail

pytestmark = pytest.mark.asyncio(loop_scope="session")


def put(server, path, text, charset="utf-8"):
    file_of(server, uri := f"store://local/{path}").write_bytes(text.encode(charset))
    return uri


def srt(start, end, text):
    return f"1\r\n00:00:0{start},000 --> 00:00:0{end},000\r\n{text}\r\n"


def vtt(*cues):
    return "WEBVTT\n" + "".join(f"\n00:00:0{start}.000 --> 00:00:0{end}.000\n{text}\n" for start, end, text in cues)


def read(url):
    with urlopen(url) as response:
        assert response.headers.get_content_type() == "text/vtt"
        return response.read().decode()


def published(locator):
    """The text of each language, which HLS and DASH must agree on."""
    master = m3u8.load(locator["hlsUri"])
    listed = [each for each in master.media if each.type == "SUBTITLES"]
    assert {each.stream_info.subtitles for each in master.playlists} == {each.group_id for each in listed}
    hls = {each.language: read(m3u8.load(each.absolute_uri).segments[0].absolute_uri) for each in listed}
    with urlopen(url := locator["dashUri"]) as response:
        sets = ElementTree.parse(response).findall(".//{*}AdaptationSet[@mimeType='text/vtt']")
    assert {each.get("lang"): read(urljoin(url, each.findtext(".//{*}BaseURL"))) for each in sets} == hls
    return hls


async def test_cues_that_overlap_are_shown_together_and_markup_stays_text():
    cues = read_subrip(subrip([Cue(0, 2000, "<i>a</i>"), Cue(1000, 3000, "<script> & -->")]))
    escaped = "&lt;script&gt; &amp; --&gt;"
    assert webvtt(cues) == vtt((0, 1, "<i>a</i>"), (1, 2, f"<i>a</i>\n{escaped}"), (2, 3, escaped))


@pytest.mark.long
async def test_subtitles_in_a_file_and_beside_it_reach_hls_and_dash(server):
    plain, uri = await put_film(server, "texts/plain.mp4", 4), "store://local/texts/film.mkv"
    inside = file_of(server, put(server, "texts/inside.srt", srt(1, 2, "<i>Tom</i> & Zoë")))
    tagged = ["-c", "copy", "-c:a", "pcm_s16le", "-metadata:s:s", "language=eng"]
    ffmpeg("-i", file_of(server, plain), "-i", inside, *tagged, file_of(server, uri))
    put(server, "texts/film.es.srt", srt(2, 3, "¿Qué?"), "cp1252")
    put(server, "texts/film.pt-BR.forced.vtt", vtt((1, 9, "Não")))
    put(server, "texts/film.ja.srt", srt(3, 4, "終"), "utf-16")
    for name in ("film.de.srt", "film.fr.stl", "film.draft.srt", "film2.it.srt"):
        put(server, f"texts/{name}", "nothing of use")
    done, _ = await encode(server, uri)
    assert sorted(codes(done)) == ["subtitles_dropped"] * 3 + ["subtitles_encoding_assumed"]
    assert {"language": "pt-BR", "role": "forced"} in done["subtitles"]
    locator = await publish(server, done["outputContainer"])
    assert published(locator) == {
        "en": vtt((1, 2, "<i>Tom</i> &amp; Zoë")),
        "es": vtt((2, 3, "¿Qué?")),
        "ja": vtt((3, 4, "終")),
        "pt-BR": vtt((1, 4, "Não")),
    }
    assert [each.language for each in m3u8.load(locator["hlsUri"]).media if each.forced] == ["pt-BR"]
    assert clock_in(locator["dashUri"]) == seconds_shown(0, 1, 2, 3)
    later = await publish(server, done["outputContainer"], timeBasedFilter={"startSeconds": 2.5})
    assert published(later)["es"] == vtt((0, 1, "¿Qué?"))


@pytest.mark.long
async def test_named_subtitles_follow_a_cut_and_a_join_and_a_bad_file_fails(server):
    uri = await put_film(server, "named/part.mp4", 3, sound=False)
    put(server, "named/part.de.srt", srt(0, 3, "not asked for"))
    first, second = put(server, "named/a", srt(0, 2, "one")), put(server, "named/b", srt(1, 2, "two"))
    inputs = [{"blobUri": uri, "subtitles": [{"blobUri": each, "language": "fre"}]} for each in (first, second)]
    done, _ = await encode(server, *inputs, timeBasedEncode={"startSeconds": 1})
    assert published(await publish(server, done["outputContainer"])) == {"fr": vtt((0, 1, "one"), (3, 4, "two"))}
    playlist = put(server, "named/list.srt", "ffconcat version 1.0\nfile input-0\n")
    for code, file in (("bad_media", playlist), ("not_found", f"{first}-absent")):
        request = encoding("H264SingleBitrateSD", "no") | {
            "inputs": [{"blobUri": uri, "subtitles": [{"blobUri": file}]}]
        }
        assert file in await fail(server, "encode.create", code, **request)


@pytest.mark.long
async def test_a_cue_after_a_pause_of_over_an_hour_keeps_its_time(server):
    file_of(server, uri := "store://local/pause/film.mp4").parent.mkdir(parents=True)
    ffmpeg("-f", "lavfi", "-i", "color=s=16x16:r=1:d=4500", "-preset", "ultrafast", file_of(server, uri))
    put(server, "pause/film.en.vtt", text := f"{vtt((1, 2, 'first'))}\n01:14:00.000 --> 01:14:02.000\nlast\n")
    done, _ = await encode(server, uri)
    assert published(await publish(server, done["outputContainer"])) == {"en": text}
