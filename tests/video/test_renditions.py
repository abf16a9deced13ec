"""Renditions from one ffmpeg, through an edge, on decoded frames and in Chromium."""

import asyncio
import json
import subprocess
from itertools import pairwise

import aiohttp
import m3u8
import pytest

from tests.console.conftest import browser  # noqa: F401
from tests.support.certificates import Authority
from tests.support.playback import play
from tests.support.processes import running_up
from tests.support.programs import ROOT, require
from tests.support.sources import AAC, H264, INTERLACED_MPEG2, MP2, SILENT, Sources
from tests.support.video import Agent, declare
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.asyncio(loop_scope="module")]

LADDER = [{"height": 120, "video_kbps": 200}, {"height": 60, "video_kbps": 60}]
# Changes of scene, at which an encoder that is left to itself puts keyframes, and noise that fills the bitrate.
CUTS = f"{H264} -vf negate=enable=trunc(t/0.7)-2*trunc(t/1.4),noise=alls=20:allf=t {AAC}"

# Gives the time and the height of each frame that is shown while the player goes down a level and up again.
_SWITCH = """async (url) => {
  const { default: Hls } = await import("/hls.js");
  const video = document.body.appendChild(Object.assign(document.createElement("video"), { muted: true }));
  const hls = new Hls({ startLevel: 1 }), shown = [], errors = [];
  hls.on(Hls.Events.ERROR, (_, error) => /Stalled|aborted/.test(error.details) || errors.push(error.details));
  hls.on(Hls.Events.MANIFEST_PARSED, () => { hls.loadLevel = 1; video.play(); });
  hls.loadSource(url);
  hls.attachMedia(video);
  const until = (height) => new Promise((done, fail) => {
    let left = 10;
    setTimeout(() => fail(new Error(`no frames of ${height}: ${errors} ${shown}`)), 40000);
    video.requestVideoFrameCallback(function note(_, frame) {
      shown.push([frame.mediaTime, frame.height, frame.presentedFrames]);
      frame.height === height && !--left ? done() : video.requestVideoFrameCallback(note);
    });
  });
  await until(120);
  hls.nextLevel = 0;
  await until(60);
  hls.nextLevel = 1;
  await until(120);
  return { shown, errors };
}"""


async def frames_of(data):
    """Each decoded video frame's time and whether it is a keyframe, the heights, and the codecs."""
    entries = "frame=media_type,pts_time,key_frame,height:stream=codec_name"
    command = [require("ffprobe"), "-v", "error", "-show_entries", entries, "-of", "json", "-"]
    done = await asyncio.to_thread(subprocess.run, command, input=data, capture_output=True, check=True)
    assert not done.stderr
    probed = json.loads(done.stdout)
    video = [frame for frame in probed["frames"] if frame["media_type"] == "video"]
    times = [(float(frame["pts_time"]), frame["key_frame"]) for frame in video]
    return times, {frame["height"] for frame in video}, [stream["codec_name"] for stream in probed["streams"]]


async def check_variants(http, url, names, codecs):
    async def fetch(address):
        async with http.get(address, raise_for_status=True) as response:
            return await response.read()

    async def load(address):
        text = (await fetch(address)).decode()
        assert m3u8.parse(text, strict=True)
        return m3u8.loads(text, uri=address)

    async with http.get(url, raise_for_status=True) as response:
        master = await load(str(response.url))
    assert [variant.stream_info.resolution[1] for variant in master.playlists] == [120, 60]

    async def at_one_moment():
        found = await asyncio.gather(*(load(variant.absolute_uri) for variant in master.playlists))
        rows = [[(s.media_sequence, s.program_date_time, s.duration) for s in each.segments] for each in found]
        return rows[0] == rows[1] and len(rows[0]) >= 3 and found

    timings = []
    for variant, playlist, wanted in zip(master.playlists, await eventually(at_one_moment), LADDER, strict=True):
        info, segments = variant.stream_info, playlist.segments
        assert [codec.partition(".")[0] for codec in info.codecs.split(",")] == names
        parts = [await fetch(segment.absolute_uri) for segment in segments]
        peak = max(8 * len(part) / segment.duration for part, segment in zip(parts, segments, strict=True))
        assert peak <= info.bandwidth <= 1500 * wanted["video_kbps"] + 200_000
        times, heights, found = await frames_of(await fetch(segments[0].init_section.absolute_uri) + b"".join(parts))
        assert (heights, found) == ({wanted["height"]}, codecs)
        keyframes = [time for time, key in times if key]
        assert [b - a for a, b in pairwise(keyframes)] == pytest.approx([s.duration for s in segments[:-1]], abs=0.002)
        timings.append(times)
        async with http.get(segments[-1].absolute_uri.partition("?")[0]) as refused:
            assert refused.status == 401
    assert timings[0] == timings[1]


async def test_an_edge_serves_aligned_renditions_and_a_player_switches_with_no_jump(tmp_path, browser):  # noqa: F811
    files = Authority(tmp_path)
    files.renew()
    with Sources(tmp_path) as sources:
        made = await sources.side_by_side(
            {
                "cam": lambda s: s.rtsp(CUTS),
                "mute": lambda s: s.rtsp(f"{H264} {SILENT}"),
                "tv": lambda s: s.udp(f"{INTERLACED_MPEG2} {MP2}"),
            }
        )
        async with (
            running_up(tmp_path) as server,
            Agent(tmp_path, "a", server, *files.flags) as a,
            Agent(tmp_path, "e", server, "--media-ca", files.ca, archive=False) as edge,
            aiohttp.ClientSession() as http,
        ):
            codec = {"mute": {"video_codec": "VIDEO_CODEC_H265"}}
            streams = [
                {"name": name, "sources": [url], "play_token": "let-me-in", "dvr": {}}
                | {"transcode": {"renditions": LADDER, **codec.get(name, {})}}
                for name, url in made.items()
            ]
            await declare(server, [{"name": "a"}, {"name": "e", "kind": "KIND_EDGE"}], streams)
            await edge.online()
            for name in made:
                await a.live(name)
            assert len(a.children("ffmpeg")) == len(made)
            address = f"http://{server.http}/play/{{}}?token=let-me-in".format

            async def led_to_the_edge():
                async with http.get(address("cam"), allow_redirects=False) as response:
                    return response.headers.get("Location", "").startswith(edge.hls("cam"))

            await eventually(led_to_the_edge)
            await check_variants(http, address("cam"), ["avc1", "mp4a"], ["h264", "aac"])
            await check_variants(http, address("tv"), ["avc1", "mp4a"], ["h264", "aac"])
            await check_variants(http, address("mute"), ["hvc1"], ["hevc"])
            for first in (f"{edge.rtsp('cam')}?token=let-me-in", a.segments("cam")[0]):
                assert (await play(first, 1)).size == (160, 120)

            await server.kill()
            async with await browser.new_context() as context:
                page = await context.new_page()
                await page.goto(f"http://127.0.0.1:{edge.ports[4]}/another-origin")
                library = ROOT / "services/headend/console/pages/hls.js"
                await page.route("**/hls.js", lambda route: route.fulfill(path=library))
                played = await page.evaluate(_SWITCH, f"{edge.hls('cam')}?token=let-me-in")
    assert played["errors"] == []
    steps = [(b[0] - a[0]) / (b[2] - a[2]) for a, b in pairwise(played["shown"]) if a[1] != b[1]]
    assert steps == pytest.approx([0.1, 0.1], abs=0.02)
