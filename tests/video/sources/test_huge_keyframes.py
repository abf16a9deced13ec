"""Keyframes as large as those of a 4K camera."""

import asyncio
import subprocess
import time

from tests.support.playback import play
from tests.support.processes import running_up
from tests.support.sources import HUGE_KEYFRAMES, SILENT, Sources
from tests.support.sources.files import ffmpeg
from tests.support.video import Agent, declare
from tests.video.sources.rig import Trial, picture_and_sound, together

CODECS = f"{HUGE_KEYFRAMES} {SILENT}"


def first_packet(file):
    return subprocess.run(ffmpeg("-i", file, "-c copy -frames:v 1 -f h264 -"), capture_output=True, check=True).stdout


async def test_keyframes_of_2_mb_reach_a_recorder_and_an_edge_whole(tmp_path):
    async with (
        running_up(tmp_path) as server,
        Agent(tmp_path, "a", server, archive=False) as ingest,
        Agent(tmp_path, "dvr", server) as recorder,
        Agent(tmp_path, "edge", server, archive=False) as edge,
    ):
        with Sources(tmp_path) as sources:
            url = await asyncio.to_thread(sources.rtsp, CODECS)
            file = sources.files.get(CODECS)
            assert len(first_packet(file)) > 2_000_000
            judge = picture_and_sound(size=(1600, 900), tones=(), frames=set((await play(file)).checksums))
            await asyncio.gather(ingest.online(), recorder.online(), edge.online())
            streamers = [{"name": "a"}, {"name": "dvr", "kind": "KIND_DVR"}, {"name": "edge", "kind": "KIND_EDGE"}]
            await declare(server, streamers, [{"name": "cam", "sources": [url], "dvr": {}}])
            await recorder.live("cam", ingest="a")
            await together(
                Trial("cam", server, recorder, sources).records(judge, time.time() + 2),
                Trial("cam", server, edge, sources).plays("RTSP", judge),
            )
