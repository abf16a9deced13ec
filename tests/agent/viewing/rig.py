"""Machines that serve viewers from prepared segments, and a viewer who checks what they answer."""

import shutil
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import aiohttp
import m3u8
from aiohttp import web

from headend.agent.control.wire import desired_stream_from_proto
from headend.agent.viewing.component import Viewing
from headend.agent.viewing.playback import add_playback
from headend.archive.times import to_text
from headend.client import Config, Update
from headend.links import Link, Scope, sign, signing_key
from headend.programs.children import Children
from headend.v1.layout_pb2 import ROLE_DVR_PARTS
from headend.v1.renderer_pb2 import Peer, StreamConfig
from tests.archive.rig import KEY, frames, running
from tests.support.ports import free_port

_SIGNING = signing_key(b"the cluster's secret")


def link(scope=Scope.ARCHIVE, stream="cam", valid=timedelta(hours=2)):
    return sign(Link(stream, datetime.now(UTC) + valid, scope), _SIGNING)


@asynccontextmanager
async def viewed(disk, *, former=(), **peers):
    """A machine with viewer routes for `cam`, which is on its `disk` and on the peers at these URLs."""
    disk.mkdir(exist_ok=True)
    stream = StreamConfig(
        name="cam",
        role=ROLE_DVR_PARTS,
        serve_archive=True,
        archive_key=KEY,
        link_keys=[_SIGNING.public],
        archive_peers=[Peer(streamer=name, archive_url=url) for name, url in peers.items()],
        former_archives=former,
    )
    made = []

    def routes(archives):
        made.append(viewing := Viewing(archives))
        viewing.configure(Update(Config({"cam": stream}), frozenset({"cam"}), frozenset()))
        desired = {"cam": desired_stream_from_proto(stream, None)}
        add_playback(viewing, desired, shutil.which("ffmpeg"), children, disk.parent)
        return []

    with closing(Children()) as children:
        async with running(disk, stream, routes=routes) as machine, aiohttp.ClientSession() as session:
            try:
                yield Viewer(session, machine)
            finally:
                await made[0].reader.close()


@asynccontextmanager
async def as_released(url):
    """The URL of a server that offers only those of a machine's routes that the first release has."""

    async def relay(request):
        async with aiohttp.request("GET", url + request.path_qs, headers=request.headers) as answer:
            return web.Response(status=answer.status, body=await answer.read())

    app, port = web.Application(), free_port()
    app.add_routes([web.get("/v1/spans", relay), web.get("/v1/video", relay)])
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        await runner.cleanup()


class Viewer:
    def __init__(self, session, machine):
        self.session, self.machine = session, machine

    def address(self, file, start, end=None, token=None):
        times = {name: to_text(time) for name, time in (("from", start), ("to", end)) if time}
        query = {"stream": "cam", **times, "token": link() if token is None else token}
        return f"{self.machine.url}/v1/view/{file}?{urlencode(query)}"

    async def get(self, address, **headers):
        async with self.session.get(address, headers=headers) as answer:
            answer.data = await answer.read()
            return answer

    async def body(self, address):
        answer = await self.get(address)
        assert answer.status == 200, answer.data
        return answer.data

    async def playlist(self, *range_, token=None):
        address = self.address("archive.m3u8", *range_, token=token)
        text = (await self.body(address)).decode()
        m3u8.parse(text, strict=True)
        playlist = m3u8.loads(text, uri=address)
        assert all(round(segment.duration) <= playlist.target_duration for segment in playlist.segments)
        assert all(segment.program_date_time and segment.init_section for segment in playlist.segments)
        return playlist

    async def saved(self, segments, path):
        """Writes segments that follow one header as a file."""
        addresses = [segments[0].init_section.absolute_uri, *(segment.absolute_uri for segment in segments)]
        path.write_bytes(b"".join([await self.body(address) for address in addresses]))
        return path

    async def frames(self, segments, folder):
        """The numbers of the frames of each run of segments between discontinuities."""
        runs = []
        for segment in segments:
            if segment.discontinuity or not runs:
                runs.append([])
            runs[-1].append(segment)
        return [frames(await self.saved(run, folder / "run.mp4")) for run in runs]
