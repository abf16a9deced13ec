"""Deliveries with a different tone on each channel, and finding those tones in decoded sound."""

import cmath
from array import array

from tests.operations.media.footage import H264, encoding, ffmpeg, file_of
from tests.support.operations import succeed

# Tone 4 is low, since the fourth channel of 5.1 carries only bass.
HERTZ = {1: 400, 2: 600, 3: 800, 4: 60, 5: 1000, 6: 1200, 7: 1400, 8: 1600}
_RATE = 8000


def delivery(server, name, tracks, *options, seconds=1, video=H264):
    """`tracks` has the tones of each track, which may be followed by its layout: `[1, 2, "stereo"]`."""
    file_of(server, uri := f"store://local/deliveries/{name}").parent.mkdir(parents=True, exist_ok=True)
    inputs, maps = ["-f", "lavfi", "-i", f"color=gray:s=160x90:r=25:d={seconds}"], ["-map", "0"]
    for number, track in enumerate(tracks, 1):
        waves = "|".join(f"0.2*sin(2*PI*{HERTZ[tone]}*t)" for tone in track if tone in HERTZ)
        layout = f":c={track[-1]}" if isinstance(track[-1], str) else ""
        inputs += ["-guess_layout_max", "0", "-f", "lavfi", "-i", f"aevalsrc={waves}{layout}:s=48000:d={seconds}"]
        maps += ["-map", str(number)]
    ffmpeg(*inputs, *maps, *video, *options, file_of(server, uri))
    return uri


def tones_in(source, track=0, channels=2, at=0.4):
    """The tones that each channel of a track holds for a fifth of a second."""
    raw = ffmpeg("-i", source, "-map", f"0:a:{track}", "-ar", _RATE, "-f", "f32le", "-")
    samples = array("f", raw)[round(at * _RATE) * channels :][: _RATE // 5 * channels]
    assert len(samples) == _RATE // 5 * channels

    def level(wave, hertz):
        return abs(sum(x * cmath.exp(2j * cmath.pi * hertz * n / _RATE) for n, x in enumerate(wave))) * 2 / len(wave)

    return [[tone for tone in HERTZ if level(samples[each::channels], HERTZ[tone]) > 0.01] for each in range(channels)]


async def encode(server, *inputs, preset="H264SingleBitrateSD", **more):
    """Returns the response and its first file. An input is a URI, or all its fields."""
    inputs = [{"blobUri": each} if isinstance(each, str) else each for each in inputs]
    request = encoding(preset, f"made/{inputs[0]['blobUri'].rpartition('/')[2]}-{preset}", overwrite=True, **more)
    done = await succeed(server, "encode.create", **request | {"inputs": inputs})
    return done, file_of(server, done["outputs"][0]["blobUri"])


async def publish(server, uri, policy="clearStreamingOnly", **more):
    return await succeed(server, "mediaservices.locator.create", containerUri=uri, streamingPolicyName=policy, **more)


def codes(response):
    return [each["code"] for each in response["warnings"]]
