"""The manual's table of codecs against protocols, with a trial for each row."""

import time

from tests.support import sources as codecs
from tests.support.programs import ROOT
from tests.support.sources import AAC, H264
from tests.video.sources.rig import has_picture, has_tones, together

PROTOCOLS = ("RTSP", "HLS", "RTMP", "SRT", "Archive")

# By the table's name: ffmpeg's name, how to encode it, and what sends it.
VIDEO = {
    "H.264": ("h264", H264, "rtsp"),
    "H.265": ("hevc", codecs.H265, "rtsp"),
    "AV1": ("av1", codecs.AV1, "rtsp"),
    "VP9": ("vp9", codecs.VP9, "rtsp"),
    "VP8": ("vp8", codecs.VP8, "rtsp"),
    "MPEG-2": ("mpeg2video", codecs.MPEG2, "udp"),
    "MJPEG": ("mjpeg", codecs.MJPEG, "rtsp"),
}
AUDIO = {
    "AAC": ("aac", AAC, "udp"),
    "Opus": ("opus", codecs.OPUS, "rtsp"),
    "MP3": ("mp3", codecs.MP3, "udp"),
    "MP2": ("mp2", codecs.MP2, "udp"),
    "AC-3": ("ac3", codecs.AC3, "udp"),
    "E-AC-3": ("eac3", codecs.EAC3, "udp"),
    "G.711": ("pcm_alaw", codecs.G711, "rtsp"),
    "G.726": ("adpcm_g726le", codecs.G726, "rtsp"),
}


def table():
    """Each row of the page's table, as {codec: {protocol: cell}}."""
    page = (ROOT / "docs/sources.md").read_text()
    lines = page.partition(f"| Codec | {' | '.join(PROTOCOLS)} |\n")[2].partition("\n\n")[0].splitlines()[1:]
    rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {codec: dict(zip(PROTOCOLS, cells, strict=True)) for codec, *cells in rows}


def _judge(codec, cell):
    """Beside a track that is lost, the other must play. That tells a lost track from a viewer that cannot connect."""

    def video(seen, seconds):
        if cell == "drops":
            # The first B-frame may come before the first sound. The other rows show that a viewer can connect.
            assert seen.audio_codecs in (["aac"], [])
            assert seen.seconds < seconds
            assert all(sound.seconds < seconds for sound in seen.sounds)
            return
        if cell == "yes":
            assert seen.video_codec == VIDEO[codec][0]
            has_picture(seen, seconds)
        else:
            assert (cell, seen.times) == ("no", [])
        has_tones(seen, seconds)

    def audio(seen, seconds):
        assert seen.audio_codecs == {"yes": [AUDIO[codec][0]], "as AAC": ["aac"], "no": []}[cell]
        has_picture(seen, seconds)
        if cell != "no":
            has_tones(seen, seconds)

    return video if codec in VIDEO else audio


def row_trial(codec, cells):
    async def run(trial):
        _, encoding, sender = (VIDEO | AUDIO)[codec]
        both = f"{encoding} {AAC}" if codec in VIDEO else f"{H264} {encoding}"
        await trial.declare(await trial.start(lambda sources: getattr(sources, sender)(both)))
        if codec in VIDEO and cells["Archive"] == "no":
            await trial.reports(lambda status: status.not_recording)
        else:
            await trial.live()
        since = time.time() + 2

        async def archive():
            if codec in VIDEO and cells["Archive"] == "no":
                [row] = await trial.status_rows("failing")
                assert "transcode" in row["error"]
            else:
                await trial.records(_judge(codec, cells["Archive"]), since)

        await together(archive(), *(trial.plays(name, _judge(codec, cells[name])) for name in PROTOCOLS[:-1]))
        if codec in VIDEO and {cells["HLS"], cells["Archive"]} != {"yes"}:
            await trial.reports(lambda status: any("transcode" in warning.cure for warning in status.warnings))

    return run
