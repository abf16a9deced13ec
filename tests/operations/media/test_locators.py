import asyncio
import re
from urllib.parse import urljoin

import aiohttp
import pytest
import pytest_asyncio

from tests.operations.media.footage import clock_in, encoding, file_of, loudness_in, probe, put_film, seconds_shown
from tests.support.operations import fail, succeed

pytestmark = pytest.mark.asyncio(loop_scope="session")

CREATE, DELETE = "mediaservices.locator.create", "mediaservices.locator.delete"
CLEAR = "clearStreamingOnly"


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def ladder(server):
    """Its master lies beside it. Its sizes round to shapes that differ a little."""
    master = await put_film(server, "ladder/match.mp4", 10, size="352x202")
    return await succeed(server, "encode.create", **encoding("AdaptiveStreaming", "ladder", master))


async def publish(server, uri, policy=CLEAR, **more):
    return await succeed(server, CREATE, containerUri=uri, streamingPolicyName=policy, **more)


async def get(url, method="GET", **headers):
    async with aiohttp.request(method, url, headers=headers) as response:
        return response.status, await response.read(), response.headers


async def playlist_of(locator):
    master = (await get(locator["hlsUri"]))[1].decode()
    return (await get(urljoin(locator["hlsUri"], re.search(r"^media_0.*", master, re.MULTILINE)[0])))[1].decode()


async def test_every_rung_of_a_ladder_plays_as_hls_and_as_dash(server, ladder):
    locator = await publish(server, ladder["outputContainer"])
    for url in (locator["hlsUri"], locator["dashUri"]):
        sizes = [(each["width"], each["height"]) for each in probe(url, "stream=width,height")["streams"] if each]
        assert sizes == [(352, 202), (314, 180)]
        for rung in range(2):
            assert clock_in(url, f"v:{rung}") == seconds_shown(*range(10))
        assert loudness_in(url)[:99] == [True] * 99


async def test_aes_plays_with_its_key_and_nothing_is_served_or_stored_in_the_clear(server, ladder):
    locator, other = [
        await publish(server, ladder["outputContainer"], name) for name in ("aes128", "Predefined_ClearKey")
    ]
    url = locator["hlsUri"]
    assert clock_in(url) == seconds_shown(*range(10))
    assert loudness_in(url)[:99] == [True] * 99

    ivs = re.findall(r"METHOD=AES-128.*IV=0x(\w{32})", await playlist_of(locator) + await playlist_of(other))
    assert len(set(ivs)) == len(ivs) == 6
    keys = [(await get(urljoin(each["hlsUri"], "aes.key")))[1] for each in (locator, other)]
    assert [len(key) for key in set(keys)] == [16, 16]
    assert (locator["dashUri"], (await get(urljoin(url, "manifest.mpd")))[0]) == (None, 404)
    stored = list(file_of(server, "store://local/ladder/.locators").glob(f"{locator['locatorName']}*/*"))
    assert sum(file.suffix == ".m4s" for file in stored) >= 9
    assert not any(b"mfhd" in file.read_bytes()[:200] or keys[0] in file.read_bytes() for file in stored)


@pytest.mark.parametrize(("start", "shown"), [(4, range(4, 8)), (3.5, range(2, 8)), (0.5, range(8))])
async def test_a_filter_begins_at_the_keyframe_before_its_start(server, ladder, start, shown):
    locator = await publish(server, ladder["outputContainer"], timeBasedFilter={"startSeconds": start, "endSeconds": 8})
    for url in (locator["hlsUri"], locator["dashUri"]):
        frames = clock_in(url, "v:1")
        assert frames[: 25 * len(shown)] == seconds_shown(*shown)
        assert len(frames) <= 25 * len(shown) + 3
        assert len(loudness_in(url)) == pytest.approx(10 * len(shown), abs=2)


async def test_a_filter_counts_from_the_first_frame_whatever_its_timestamp(server):
    clip = await put_film(server, "offset/clip.mp4", 4, "-g", "25", "-output_ts_offset", "100", sound=False)
    locator = await publish(server, clip, timeBasedFilter={"startSeconds": 1.5, "endSeconds": 3})
    assert clock_in(locator["hlsUri"]) == seconds_shown(1, 2)


@pytest.mark.parametrize(
    ("preset", "sound"),
    [
        ("H264SingleBitrate720p", False),
        ("H264SingleBitrateSD", True),
        ("AACGoodQualityAudio", True),
    ],
)
async def test_what_any_preset_wrote_can_be_published(server, preset, sound):
    master = await put_film(server, "masters/any.mp4", 2, sound=sound)
    await succeed(server, "encode.create", **encoding(preset, f"any/{preset}", master))
    locator = await publish(server, f"store://local/any/{preset}/")
    for url in (locator["hlsUri"], locator["dashUri"]):
        assert "Audio" in preset or clock_in(url) == seconds_shown(0, 1)
        assert not sound or loudness_in(url)[:19] == [True] * 19


async def test_a_locator_outlives_its_sources_move_to_the_archive_tier(server):
    clip = await put_film(server, "clips/clip.mp4", 2)
    locator = await publish(server, "store://local/clips")
    await succeed(server, "blob.tier.change", blobUri=clip, accessTier="Archive")
    assert clock_in(locator["hlsUri"]) == clock_in(locator["dashUri"]) == seconds_shown(0, 1)
    assert "Archive tier" in await fail(server, CREATE, "conflict", containerUri=clip, streamingPolicyName=CLEAR)


async def test_a_deleted_locator_is_refused_and_takes_only_its_own_files(server, ladder):
    kept = await publish(server, ladder["outputContainer"])
    before = set(file_of(server, ladder["outputContainer"]).rglob("*"))
    locator = await publish(server, ladder["outputContainer"], "aes128")
    files = ("master.m3u8", "media_0.m3u8", "init-0.mp4", "part-0-1.m4s", "aes.key")
    urls = [urljoin(locator["hlsUri"], file) for file in files]
    answers = await asyncio.gather(*map(get, urls))
    assert [status for status, _, _ in answers] == [200] * 5
    manifest, segment = "public, no-cache", "public, max-age=3600, must-revalidate"
    assert [headers["Cache-Control"] for _, _, headers in answers] == [manifest, manifest, segment, segment, "no-store"]

    assert (await succeed(server, DELETE, locatorName=locator["locatorName"]))["locatorName"] == locator["locatorName"]
    assert [(await get(url))[0] for url in urls] == [404] * 5
    assert set(file_of(server, ladder["outputContainer"]).rglob("*")) == before
    assert (await get(kept["dashUri"]))[0] == 200
    for name in (locator["locatorName"], "\0"):
        await fail(server, DELETE, "not_found", locatorName=name)


async def test_only_the_exact_token_opens_a_locator_and_only_its_own_files(server, ladder):
    locator = await publish(server, ladder["outputContainer"])
    base, token, file = locator["hlsUri"].rsplit("/", 2)
    altered = token[:-1] + ("1" if token[-1] == "0" else "0")
    wrong = [f"{each}/{file}" for each in (altered, token[:-1], locator["locatorName"].replace("-", ""))]
    wrong += [f"{token}/{each}" for each in ("..%2F..%2Fmatch.mp4", "match.mp4", "aes.key", "a" * 3000)]
    assert [(await get(f"{base}/{each}"))[0] for each in wrong] == [404] * 7


async def test_a_player_on_another_site_may_read_a_locator(server, ladder):
    url, origin = (await publish(server, ladder["outputContainer"]))["hlsUri"], "https://player.example"
    for file, kind in (("master.m3u8", "application/vnd.apple.mpegurl"), ("manifest.mpd", "application/dash+xml")):
        status, _, headers = await get(urljoin(url, file), Origin=origin)
        assert (status, headers["Content-Type"], headers["Access-Control-Allow-Origin"]) == (200, kind, "*")
    status, _, headers = await get(url, "OPTIONS", Origin=origin)
    assert (status, headers["Access-Control-Allow-Origin"], headers["Access-Control-Allow-Headers"]) == (204, "*", "*")


async def test_among_several_encodes_one_is_chosen_by_any_of_its_files_if_it_is_whole(server):
    master = await put_film(server, "masters/two.mp4", 1, size="384x216")
    await succeed(server, "encode.create", **encoding("AACGoodQualityAudio", "two", master))
    top, low = (await succeed(server, "encode.create", **encoding("AdaptiveStreaming", "two", master)))["outputs"]
    asked = {"streamingPolicyName": CLEAR}
    assert "2 things" in await fail(server, CREATE, "conflict", containerUri="store://local/two", **asked)
    assert (await get((await publish(server, low["blobUri"]))["hlsUri"]))[1].count(b"RESOLUTION") == 2
    file_of(server, low["blobUri"]).unlink()
    assert "lacks a rendition" in await fail(server, CREATE, "conflict", containerUri=top["blobUri"], **asked)


async def test_what_cannot_be_published_says_why(server, ladder):
    raw, good = await put_film(server, "raw/raw.mov", 1, "-c:a", "pcm_s16le"), ladder["outputContainer"]
    for code, words, uri, policy, window in [
        ("unsupported", "DRM licence server", good, "multiDrmStreaming", {}),
        ("unsupported", "DRM licence server", good, "Predefined_MultiDrmCencStreaming", {}),
        ("invalid_data", "clearStreamingOnly or aes128", good, "clear", {}),
        ("invalid_data", "ends at 10.0 s", good, CLEAR, {"startSeconds": 60}),
        ("invalid_data", "'from' is not a field", good, CLEAR, {"from": 1, "to": 2}),
        ("unsupported", "holds pcm_s16le", raw, CLEAR, {}),
        ("not_found", "encode into it first", f"{good}/empty", CLEAR, {}),
    ]:
        data = {"containerUri": uri, "streamingPolicyName": policy, "timeBasedFilter": window}
        assert words in await fail(server, CREATE, code, **data)
