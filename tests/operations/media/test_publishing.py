"""What players, CDNs and other programs are told about published and exported media."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin

import pytest
import pytest_asyncio

from headend.operations.errors import OperationError
from headend.operations.media.bandwidth import bitrate_of
from headend.operations.media.containers import muxer_for, rewrap
from headend.operations.media.ffmpeg import Workspace
from tests.operations.media.footage import H264, clock_in, ffmpeg, file_of, film, probe, put_film, seconds_shown
from tests.operations.media.test_locators import CLEAR, CREATE, get, publish
from tests.support.operations import fail, succeed
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def clip(server):
    return await put_film(server, "published/clip.mp4", 1, size="160x90")


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


@pytest.mark.parametrize(("policy", "keys"), [(CLEAR, "cencDrmKey"), (CLEAR, "clearKey"), ("aes128", "ours")])
async def test_a_key_policy_is_refused_and_nothing_is_published(server, policy, keys):
    data = {"containerUri": "store://local/protected", "streamingPolicyName": policy, "contentKeyPolicyName": keys}
    assert keys in await fail(server, CREATE, "unsupported", **data)


async def test_manifests_declare_the_busiest_segment(server):
    uri = "store://local/busy/burst.mp4"
    file_of(server, uri).parent.mkdir(parents=True)
    burst = "color=gray:s=96x54:r=10:d=12,noise=alls=80:allf=t:enable='between(t,4,7.95)'"
    ffmpeg("-f", "lavfi", "-i", burst, "-f", "lavfi", "-i", "sine=d=12", *H264, "-g", 20, file_of(server, uri))
    locator = await publish(server, uri, contentKeyPolicyName=None)

    async def fetched(name):
        return (await get(urljoin(locator["hlsUri"], name)))[1]

    peaks = []
    for number in range(2):
        segments = re.findall(r"#EXTINF:([\d.]+).*\n(?:#.*\n)*(.+)", (await fetched(f"media_{number}.m3u8")).decode())
        peaks += [max([8 * len(await fetched(name)) / float(long) for long, name in segments if float(long) > 2])]
    master = (await fetched("master.m3u8")).decode()
    peak, average = (int(re.search(rf"[:,]{name}=(\d+)", master)[1]) for name in ("BANDWIDTH", "AVERAGE-BANDWIDTH"))
    assert sum(peaks) <= peak <= 1.02 * sum(peaks)
    assert average < peak / 2
    declared = re.findall(r'bandwidth="(\d+)"', (await fetched("manifest.mpd")).decode())
    assert list(map(int, declared)) == pytest.approx(peaks, rel=0.02)


async def test_a_short_last_segment_counts_with_the_one_before():
    assert bitrate_of([(4, 1000), (4, 1000), (1, 4000)], 4) == (8000, 5334)
    assert bitrate_of([(0.25, 100)], 0) == (3200, 3200)


async def test_a_locator_plays_only_between_its_times_and_is_cached_no_longer(server, clip):
    early = await publish(server, clip, "aes128", startTime=in_seconds(600))
    for name in ("master.m3u8", "part-0-1.m4s", "aes.key"):
        status, _, headers = await get(urljoin(early["hlsUri"], name))
        assert (status, headers["Cache-Control"]) == (403, "no-store")
    playing = await publish(server, clip, startTime=in_seconds(-60), endTime=(end := in_seconds(600)))
    assert datetime.fromisoformat(playing["endTime"]) == datetime.fromisoformat(end)
    status, _, headers = await get(urljoin(playing["hlsUri"], "part-0-1.m4s"))
    assert status == 200
    assert 0 < int(re.fullmatch(r"public, max-age=(\d+), must-revalidate", headers["Cache-Control"])[1]) < 600
    for times in ({"endTime": in_seconds(-1)}, {"startTime": end, "endTime": end}, {"endTime": "2099-01-01T00:00:00"}):
        assert "endTime" in await fail(
            server, CREATE, "invalid_data", containerUri=clip, streamingPolicyName=CLEAR, **times
        )


@pytest.mark.long
async def test_a_locator_stops_at_its_end(server, clip):
    url = (await publish(server, clip, endTime=(end := in_seconds(5))))["hlsUri"]
    await eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(end))
    assert (await get(url))[0] == 403


async def test_a_page_on_another_site_may_read_a_signed_url(server, clip):
    url = (await succeed(server, "blob.sas-url.create", blobUri=clip, secToLive=600))["sasUrl"]
    origin = {"Origin": "https://player.example"}
    answers = [await get(url, "OPTIONS", **origin), await get(url, Range="bytes=0-9", **origin)]
    answers += [await get(url.partition("?")[0], **origin)]
    assert [(status, headers["Access-Control-Allow-Origin"]) for status, _, headers in answers] == [
        (204, "*"),
        (206, "*"),
        (403, "*"),
    ]


async def test_an_export_to_a_format_that_is_not_written_is_refused(server):
    data = {"stream": "cam", "from": in_seconds(-20), "to": in_seconds(-10)}
    assert ".mxf" in await fail(server, "archive.export", "unsupported", destinationUri="store://local/x/x.MXF", **data)
    for name in ("x.ts", "x.avi", "x.webm", "x.wav", "x.m3u8"):
        with pytest.raises(OperationError):
            muxer_for(name)
    assert [muxer_for(name) for name in ("x.mp4", "x", "gate.2031-01-01")] == [""] * 3


@pytest.mark.parametrize(("name", "begins"), [("x.mov", b"ftypqt"), ("x.mkv", b"matroska")])
async def test_a_clip_gets_the_container_of_its_name(tmp_path, name, begins):
    clip = film(tmp_path / "clip.mp4", 1, size="160x90")
    made = await rewrap(Workspace(tmp_path, lambda: None), clip, muxer_for(name))
    assert begins in made.read_bytes()[:50]
    assert clock_in(made) == seconds_shown(0)
    assert len(probe(made, "stream=index")["streams"]) == 2


async def test_an_analysis_has_the_blobs_metadata(server, clip):
    await succeed(server, "blob.metadata.create", blobUri=clip, blobMetadata={"Match": "final"})
    assert (await succeed(server, "blob.analysis.create", blobUri=clip))["blobMetadata"] == {"Match": "final"}
