"""The kinds of source, each with what must come of it."""

import asyncio
import subprocess
import time

from headend.v1.streamer_pb2 import STREAM_STATE_FAILING
from tests.support.sources import AAC, AC3, FPS, G711, H264, INTERLACED_MPEG2, MP2, SILENT, TWO_LANGUAGES
from tests.support.sources.files import HEIGHT, SECOND_TONE, TONE, WIDTH, ffmpeg
from tests.support.sources.origin import PASSWORD
from tests.support.sources.serving import CHOSEN_SIZE, MPEGTS_WRAP_SECONDS, PLAIN
from tests.support.sources.web import REFERER, USER_AGENT
from tests.support.waiting import eventually
from tests.video.sources.rig import has_picture, picture_and_sound, together

ONSET = 8
TRANSCODED = {"transcode": {}}
CAMERA = f"{H264} {SILENT}"


async def is_carried(trial, *, copy_of=PLAIN, size=(WIDTH, HEIGHT), tones=(TONE,)):
    """HLS, RTSP and a clip have picture and sound, and the status is true. `copy_of` is None for other frames."""
    await trial.live()
    since = time.time() + 2
    judge = picture_and_sound(size=size, tones=tones, frames=copy_of and await trial.checksums(copy_of))
    seen = await together(trial.plays("HLS", judge), trial.plays("RTSP", judge), trial.records(judge, since))

    def describes(status):
        video = status.media.video
        seen = video.codec, video.width, video.height, len(status.media.audio)
        return seen == ("H.264", *size, len(tones)) and abs(video.fps - FPS) < 2 and video.keyframe_interval_seconds > 0

    await trial.reports(describes)
    assert await trial.status_rows("failing") == []
    assert not any(PASSWORD in line for line in trial.command_lines())
    return seen


def carried(source, settings=None, *, runs_ffmpeg=None, **expected):
    """`runs_ffmpeg` says whether the agent must run one, where that is promised."""

    async def run(trial):
        await trial.declare(await trial.start(source), **(settings or {}))
        await is_carried(trial, **expected)
        assert runs_ffmpeg in (None, trial.runs_ffmpeg())

    return run


def options(**source_options):
    return {"source_options": source_options}


def with_fingerprint(scheme, codecs=PLAIN):
    async def run(trial):
        url = await trial.start(lambda sources: sources.rtsp(codecs, scheme=scheme))
        await trial.declare(url, **options(tls_fingerprint=trial.sources.origin().fingerprint))
        await is_carried(trial)

    return run


def refused(source, saying, settings=None):
    async def run(trial):
        await trial.declare(await trial.start(source), **(settings or {}))
        await trial.agent.failing(trial.name, saying)
        [row] = await trial.status_rows("failing")
        assert saying in row["error"]
        assert trial.agent.segments(trial.name) == []

    return run


async def srt_push(trial):
    await trial.declare("publish://", publish_key="key")
    url = f"srt://127.0.0.1:{trial.agent.ports[3]}?streamid=publish:{trial.name}:encoder:key"
    await trial.reports(lambda _: True)
    await trial.start(lambda sources: sources.push_srt(url))
    await is_carried(trial)


async def two_languages(trial):
    await trial.declare(await trial.start(lambda sources: sources.udp(f"{H264} {MP2} {TWO_LANGUAGES}")))
    await is_carried(trial, tones=(TONE, SECOND_TONE))


async def combing(file):
    """The mean difference between the two middle rows of the file's first ten pictures."""
    command = ffmpeg("-i", file, f"-frames:v 10 -vf format=gray,crop={WIDTH}:2 -f rawvideo -")
    rows = (await asyncio.to_thread(subprocess.run, command, capture_output=True, check=True)).stdout
    differences = [abs(rows[at] - rows[at + WIDTH]) for at in range(len(rows)) if at // WIDTH % 2 == 0]
    return sum(differences) / len(differences)


async def interlaced(trial):
    codecs = f"{INTERLACED_MPEG2} {AC3}"
    await trial.declare(await trial.start(lambda sources: sources.udp(codecs)), **TRANSCODED)
    await is_carried(trial, copy_of=None)
    source, clip = trial.sources.files.get(codecs), trial.sources.folder / "clip.mp4"
    assert await combing(clip) < await combing(source) / 4


async def _fault_begins(trial, url):
    return await eventually(lambda: trial.sources.cameras[url].fault_time, 60)


def stalls(fault):
    """The only source stalls once. The stream fails, says why, and is connected again."""

    async def run(trial):
        url = await trial.start(lambda sources: sources.camera(fault, after=ONSET, always=True))
        camera = trial.sources.cameras[url]
        await trial.declare(url)
        await _fault_begins(trial, url)  # G.711 is taken at the second connection, through ffmpeg
        camera.always, plays = False, camera.plays
        await eventually(lambda: camera.plays > plays, 60)
        await trial.live()
        since = time.time() + 2
        frames = await trial.checksums(CAMERA)

        def judge(seen, seconds):
            has_picture(seen, seconds, frames=frames)
            assert len(seen.sounds) == (fault == "audio-only")

        await together(trial.plays("HLS", judge), trial.plays("RTSP", judge), trial.records(judge, since))
        assert await trial.status_rows("failing") == []

    return run


async def stays_stalled(trial):
    await trial.declare(await trial.start(lambda sources: sources.camera("reports-only", after=0, always=True)))
    await trial.reports(lambda status: status.state == STREAM_STATE_FAILING and "video" in status.error)
    [row] = await trial.status_rows("failing")
    assert "video" in row["error"]


async def second_source(trial):
    first = await trial.start(lambda sources: sources.camera("reports-only", after=2, always=True))
    await trial.declare(first, await trial.start(lambda sources: sources.rtsp()))
    await _fault_begins(trial, first)

    async def has_sound():
        status = await trial.agent.status(trial.name)
        return status and status.media.audio

    await eventually(has_sound, 90)
    await is_carried(trial)


async def keeps_time(trial, fault_time, lost, **expected):
    """A clip across the fault is as long as asked, less at most `lost` seconds, and what follows is carried."""
    before, after = 3, 12
    _, clip = await trial.clip(fault_time - before, before + after)
    assert before + after - lost <= len(clip.times) / FPS <= before + after + 2.5, clip
    assert clip.seconds <= before + after + 2.5, clip
    await is_carried(trial, **expected)


def faulty_clock(fault, seconds=0, lost=1):
    async def run(trial):
        url = await trial.start(lambda sources: sources.camera(fault, after=ONSET, seconds=seconds))
        await trial.declare(url)
        await keeps_time(trial, await _fault_begins(trial, url), lost, copy_of=CAMERA, tones=())

    return run


def faulty_encoder(source, lost):
    """`source` takes the `Sources` and the seconds until its fault."""

    async def run(trial):
        onset = 2 * ONSET  # it runs whether or not the agent listens
        await trial.declare(await trial.start(lambda sources: source(sources, onset)))
        await keeps_time(trial, time.time() + onset, lost)

    return run


CARRIED = {
    "plain-rtsp": carried(lambda s: s.rtsp(password=PASSWORD), runs_ffmpeg=False),
    "plain-udp": carried(lambda s: s.udp()),
    "plain-hls": carried(lambda s: s.hls()),
    "g711-with-password": carried(lambda s: s.rtsp(f"{H264} {G711}", password=PASSWORD), runs_ffmpeg=True),
    "udp-only-camera": carried(lambda s: s.rtsp(transport="udp"), runs_ffmpeg=False),
    "udp-by-choice": carried(lambda s: s.rtsp(transport="udp"), options(rtsp_transport="RTSP_TRANSPORT_UDP")),
    "mpegts-in-rtsp": carried(lambda s: s.camera("mpegts")),
    "rtp": carried(lambda s: s.udp(scheme="rtp")),
    "one-sender-of-two": carried(
        lambda s: f"udp://127.0.0.1@{s.two_senders()}?interface=lo", copy_of=None, size=CHOSEN_SIZE
    ),
    "one-programme-of-two": carried(lambda s: s.two_programmes(), options(program=102), copy_of=None, size=CHOSEN_SIZE),
    "http-mpegts": carried(lambda s: s.http("live/1.ts")),
    "http-mpegts-with-password": carried(lambda s: s.http("live/1.ts").replace("//", f"//admin:{PASSWORD}@")),
    "http-mjpeg": carried(lambda s: s.http("mjpeg"), TRANSCODED, copy_of=None, tones=()),
    "redirect-to-mpegts": carried(lambda s: s.http("go/live/1.m3u8")),
    "redirect-to-hls": carried(lambda s: s.hls(kind="to/plain") + "/watch"),
    "young-hls": carried(lambda s: s.hls(kind="young")),
    "hls-with-ac3": carried(lambda s: s.hls(f"{H264} {AC3}")),
    "dash": carried(lambda s: s.dash()),
    "needs-user-agent": carried(lambda s: s.hls(kind="vlc/plain"), options(user_agent=USER_AGENT)),
    "needs-referer": carried(lambda s: s.http("go/referer/live/1.ts"), options(referer=REFERER)),
    "rtsps": with_fingerprint("rtsps"),
    "rtsps-with-g711": with_fingerprint("rtsps", f"{H264} {G711}"),
    "rtmps": with_fingerprint("rtmps", f"{H264} {AAC}"),
    "srt-push": srt_push,
    "two-languages": two_languages,
    "interlaced-mpeg2": interlaced,
}

RECOVERING = {
    "second-source": second_source,
    "video-stops-reports-go-on": stalls("reports-only"),
    "video-stops-sound-goes-on": stalls("audio-only"),
    "clock-leaps-ahead": faulty_clock("leap", 3600, lost=6),
    "clock-leaps-back": faulty_clock("leap", -3600, lost=6),
    "stray-time-stamps": faulty_clock("stray", 3600, lost=6),
    "rtp-counter-wraps": faulty_clock("wrap"),
    "encoder-restarts": faulty_encoder(lambda s, onset: s.restarted(3600, 0, after=onset), lost=6),
    "mpegts-counter-wraps": faulty_encoder(lambda s, onset: s.udp(clock=MPEGTS_WRAP_SECONDS - onset), lost=1),
}

_WRONG = options(tls_fingerprint="ab" * 32)
FAILING = {
    "no-video": stays_stalled,
    "wrong-password": refused(lambda s: s.rtsp(password="guess"), "refused the password"),
    "rtsps-no-fingerprint": refused(lambda s: s.rtsp(scheme="rtsps"), "tls_fingerprint"),
    "rtsps-wrong-fingerprint": refused(lambda s: s.rtsp(scheme="rtsps"), "fingerprint", _WRONG),
    "rtmps-no-fingerprint": refused(lambda s: s.rtsp(scheme="rtmps"), "tls_fingerprint"),
    "rtmps-wrong-fingerprint": refused(lambda s: s.rtsp(scheme="rtmps"), "fingerprint", _WRONG),
    "no-referer": refused(lambda s: s.http("referer/live/1.ts"), "referer"),
}
