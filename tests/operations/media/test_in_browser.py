"""What hls.js plays in Chromium. ffmpeg obeys the edits in an MP4 that browsers skip, so it cannot judge sync."""

import asyncio
import shutil
from pathlib import Path
from statistics import median
from urllib.parse import urljoin

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright

from headend.operations import service
from tests.operations.media.footage import H264, ffmpeg, file_of
from tests.operations.media.tones import HERTZ, codes, delivery, encode, publish
from tests.support.programs import require

pytestmark = [pytest.mark.long, pytest.mark.asyncio(loop_scope="session")]

LATE = 0.67
_START = """async ([url, library]) => {
  const { default: Hls } = await import(library);
  window.video = document.body.appendChild(document.createElement("video"));
  window.hls = new Hls({ enableWorker: false });
  hls.loadSource(url);
  hls.attachMedia(video);
  const audio = new AudioContext(), analyser = new AnalyserNode(audio, { fftSize: 2048, smoothingTimeConstant: 0 });
  audio.createMediaElementSource(video).connect(analyser).connect(audio.destination);
  window.hertz = () => {
    const levels = new Float32Array(analyser.frequencyBinCount);
    analyser.getFloatFrequencyData(levels);
    const top = Math.max(...levels);
    return top > -60 ? levels.indexOf(top) * audio.sampleRate / analyser.fftSize : 0;
  };
  video.loop = true;
  await video.play();
}"""
_SAMPLE = """async () => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d"), pairs = [];
  while (pairs.length < 40) {
    await new Promise((next) => video.requestVideoFrameCallback(next));
    canvas.drawImage(video, 0, 0, 1, 1);
    if (video.currentTime > 1.5 && hertz()) pairs.push([canvas.getImageData(0, 0, 1, 1).data[1], hertz()]);
  }
  return pairs;
}"""


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def play():
    program = shutil.which("chromium-browser") or shutil.which("google-chrome") or require("chromium")
    library = Path(service.__file__).parents[1] / "console/pages/hls.js"
    async with async_playwright() as playwright:
        options = ["--autoplay-policy=no-user-gesture-required"]
        browser = await playwright.chromium.launch(executable_path=program, args=options)
        context = await browser.new_context(bypass_csp=True)
        await context.route("**/hls.js", lambda route: route.fulfill(path=library, content_type="text/javascript"))

        async def play(url, files=None):
            """`files` is a folder that is served in place of the locator's."""
            for earlier in context.pages:
                await earlier.close()
            page = await context.new_page()
            if files:
                await page.route("**/media/**", lambda r: r.fulfill(path=files / r.request.url.rpartition("/")[2]))
            await page.goto(urljoin(url, "/livez"))
            await asyncio.wait_for(page.evaluate(_START, [url, urljoin(url, "/hls.js")]), 60)
            return page

        yield play


def clocked(server, name, late):
    """Both the grey and the pitch tell the time. The picture or the sound lacks its beginning."""
    file_of(server, uri := f"store://local/sync/{name}").parent.mkdir(parents=True, exist_ok=True)
    picture = "color=s=160x90:r=25:d=5,geq=lum='16+40*T':cb=128:cr=128"
    sound = "aevalsrc=0.3*sin(2*PI*(500*t+500*t*t)):s=48000:d=5"
    cut = ["-af", f"atrim={LATE}"] if late == "sound" else ["-vf", f"trim={LATE}", "-fps_mode", "passthrough"]
    inputs = ["-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", sound]
    ffmpeg(*inputs, *H264, "-bf", "2", "-c:a", "aac", *cut, file_of(server, uri))
    return uri


async def lead_of_the_sound(page):
    pairs = await asyncio.wait_for(page.evaluate(_SAMPLE), 60)
    return median((hertz - 500) / 1000 - grey * 219 / 255 / 40 for grey, hertz in pairs)


@pytest.mark.parametrize("late", ["sound", "picture"])
async def test_a_capture_with_a_late_start_plays_in_sync(server, play, late):
    done, _ = await encode(server, clocked(server, f"{late}.ts", late))
    locator = await publish(server, done["outputContainer"])
    assert codes(locator) == []
    assert await lead_of_the_sound(await play(locator["hlsUri"])) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize(("late", "code"), [("sound", "sound_encoded_again"), ("picture", "sound_dropped")])
async def test_an_mp4_with_a_late_start_is_published_in_sync(server, play, tmp_path, late, code):
    locator = await publish(server, uri := clocked(server, f"{late}.mp4", late))
    assert codes(locator) == [code]
    assert await lead_of_the_sound(await play(locator["hlsUri"])) == pytest.approx(0, abs=0.15)
    if late == "sound":  # the measurement does see the fault in a plain package
        ffmpeg("-i", file_of(server, uri), "-c", "copy", "-f", "dash", "-hls_playlist", "1", tmp_path / "plain.mpd")
        assert await lead_of_the_sound(await play(locator["hlsUri"], tmp_path)) == pytest.approx(LATE, abs=0.15)


@pytest.mark.parametrize("policy", ["clearStreamingOnly", "aes128"])
async def test_a_viewer_hears_the_default_language_and_can_choose_another_and_subtitles(server, play, policy):
    uri = delivery(server, "choice.mov", [[1], [5]], "-c:a", "pcm_s16le", seconds=4)
    file_of(server, uri).with_suffix(".fr.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nÇa & là\n", "utf-8")
    mapping = [{"tracks": [1], "language": "en"}, {"tracks": [2], "language": "es", "default": True}]
    done, _ = await encode(server, {"blobUri": uri, "soundTracks": mapping})
    page = await play((await publish(server, done["outputContainer"], policy))["hlsUri"])
    await page.wait_for_function(f"Math.abs(hertz() - {HERTZ[5]}) < 30")
    await page.evaluate("hls.setAudioOption({ lang: 'en' }), hls.setSubtitleOption({ lang: 'fr' }), null")
    await page.wait_for_function(f"Math.abs(hertz() - {HERTZ[1]}) < 30")
    await page.wait_for_function("video.textTracks[0]?.cues?.length")
    cue = "(cue => [cue.startTime, cue.endTime, cue.getCueAsHTML().textContent])(video.textTracks[0].cues[0])"
    assert await page.evaluate(cue) == [pytest.approx(1, abs=0.1), pytest.approx(3, abs=0.1), "Ça & là"]
