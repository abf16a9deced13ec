"""How many HLS viewers a core feeds: on an edge that checks each one's link, and on a bare MediaMTX that checks none.

Both pull the same stream. Each viewer has its own connection and link, and reloads every playlist once for each
segment, as a player does. The figure is the seconds of video delivered for each CPU second of all that serves them.
"""

import asyncio
import contextlib
import json
import re
import time

import aiohttp
import psutil
from yarl import URL

from headend.programs.open_files import allow_many_open_files
from headend.v1.renderer_pb2 import CreateLinkRequest
from tests.support.ports import free_port
from tests.support.processes import running_up
from tests.support.programs import require, spawn
from tests.support.sources import AAC, H264, Sources
from tests.support.video import Agent, declare
from tests.support.waiting import eventually

VIEWERS = 500
SEGMENT_SECONDS = 2
SECONDS = 10
STREAM = f"{H264} -t 4 -s 640x360 -r 25 -g {25 * SEGMENT_SECONDS} -b:v 2M -minrate 2M -maxrate 2M -bufsize 1M"
STREAM += f" -x264-params repeat-headers=1:nal-hrd=cbr {AAC}"
_ADDRESS = re.compile(r'^[^#\s]\S*|(?<=URI=")[^"]+', re.MULTILINE)


class Audience:
    def __init__(self):
        self.bytes = self.requests = self.video_seconds = 0

    async def fetch(self, client, url):
        async with client.get(url, raise_for_status=True) as response:
            body = await response.read()
        self.bytes, self.requests = self.bytes + len(body), self.requests + 1
        return body

    async def watch(self, url, delay):
        await asyncio.sleep(delay)
        async with aiohttp.ClientSession(read_bufsize=2**20) as client:
            playlists = {
                url.join(URL(each)): set() for each in _ADDRESS.findall((await self.fetch(client, url)).decode())
            }
            due = time.monotonic()
            while True:
                for playlist, seen in playlists.items():
                    listed = re.findall(r"#EXTINF:([\d.]+),\s+(\S+)", (await self.fetch(client, playlist)).decode())
                    for seconds, segment in listed if seen else listed[-1:]:
                        if segment not in seen:
                            await self.fetch(client, url.join(URL(segment)))
                            self.video_seconds += float(seconds) / len(playlists)
                    seen.update(segment for _, segment in listed)
                due += SEGMENT_SECONDS
                await asyncio.sleep(due - time.monotonic())


async def plays(url):
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", url) as response:
            return response.ok


async def measure(urls, processes):
    """Viewers for each core, requests for each CPU second, and the Mbit/s that one viewer took."""
    audience = Audience()

    def reading():
        cpu = sum(sum(process.cpu_times()[:2]) for process in processes)
        return cpu, audience.video_seconds, audience.requests, audience.bytes

    async with asyncio.TaskGroup() as tasks:
        spread = SEGMENT_SECONDS / len(urls)
        viewers = [tasks.create_task(audience.watch(URL(url), i * spread)) for i, url in enumerate(urls)]
        await asyncio.sleep(SEGMENT_SECONDS + 0.5)
        before = reading()
        await asyncio.sleep(SECONDS)
        cpu, video, requests, size = (after - earlier for after, earlier in zip(reading(), before, strict=True))
        for viewer in viewers:
            viewer.cancel()
    return video / cpu, requests / cpu, size * 8 / video / 1e6


@contextlib.contextmanager
def bare_mediamtx(folder, source):
    address, config = f"127.0.0.1:{free_port()}", folder / "bare.yml"
    off = dict.fromkeys(("rtsp", "rtmp", "srt", "webrtc"), False)
    paths = {"cam": {"source": source, "rtspTransport": "tcp"}}
    config.write_text(
        json.dumps({**off, "logLevel": "error", "hlsAddress": address, "hlsVariant": "fmp4", "paths": paths})
    )
    server = spawn([require("mediamtx"), config])
    try:
        yield f"http://{address}/cam/index.m3u8", psutil.Process(server.pid)
    finally:
        server.kill()
        server.wait()


async def edge_beside_bare(folder):
    allow_many_open_files()
    async with running_up(folder) as server, Agent(folder, "a", server) as ingest, Agent(folder, "e", server) as edge:
        with Sources(folder) as sources:
            source, *_ = await asyncio.gather(asyncio.to_thread(sources.rtsp, STREAM), ingest.online(), edge.online())
            streamers = [{"name": "a"}, {"name": "e", "kind": "KIND_EDGE"}]
            revision = await declare(server, streamers, [{"name": "cam", "sources": [source], "private": True}])
            request = CreateLinkRequest(name="cam", min_revision=revision)
            urls = [
                f"{edge.hls('cam')}?token={(await server.renderer.CreateLink(request)).token}" for _ in range(VIEWERS)
            ]
            with bare_mediamtx(folder, source) as (bare_url, bare):
                await asyncio.gather(eventually(lambda: plays(urls[0]), 30), eventually(lambda: plays(bare_url), 30))
                of_bare = await measure([bare_url] * VIEWERS, [bare])
            return await measure(urls, [psutil.Process(edge.popen.pid), *edge.children()]), of_bare


def print_viewers(edge, bare):
    print(f"{VIEWERS} HLS viewers of one stream with segments of {SEGMENT_SECONDS} s, over {SECONDS} s:")
    for name, (viewers, requests, mbps) in {"an edge that checks links": edge, "a bare MediaMTX": bare}.items():
        print(f"  {name}: {viewers:,.0f} viewers a core, {requests:,.0f} requests a CPU second, {mbps:.1f} Mbit/s each")
    print(f"  the edge feeds {edge[0] / bare[0]:.2f} of what the bare MediaMTX does; the target is 0.8")
