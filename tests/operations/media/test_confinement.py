"""Media files that name other files or URLs. Each is first shown to lead an unconfined ffprobe there."""

import asyncio
import os
import struct
import subprocess
from contextlib import suppress

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.operations.media.footage import encoding, file_of, film
from tests.support.operations import fail, run
from tests.support.programs import require

pytestmark = pytest.mark.asyncio(loop_scope="session")

LURES = {
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{0}\n#EXT-X-ENDLIST\n",
    "list.ffconcat": "ffconcat version 1.0\nfile '{0}'\n",
    "list.mpd": """<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"
        type="static" mediaPresentationDuration="PT1S"><Period><AdaptationSet mimeType="video/mp4">
        <Representation id="0" bandwidth="1"><BaseURL>{0}</BaseURL></Representation></AdaptationSet></Period></MPD>""",
}


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def site(tmp_path_factory):
    private = film(tmp_path_factory.mktemp("private") / "private.mp4", 1, "-movflags", "+faststart")

    async def serve(request):
        site.visits.append(request.path)
        return web.FileResponse(private)

    app = web.Application()
    app.router.add_get("/{name}", serve)
    async with TestServer(app, host="127.0.0.1") as site:
        site.visits, site.file = [], private
        yield site


async def unconfined(file, *options):
    command = [require("ffprobe"), "-v", "quiet", *options, "-show_entries", "stream=width", "-of", "csv", file]
    return (await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=30)).stdout


def plant(server, name, content):
    file_of(server, uri := f"store://local/lures/{name}").parent.mkdir(parents=True, exist_ok=True)
    file_of(server, uri).write_bytes(content)
    return uri


def requests_for(uri):
    return {
        "blob.analysis.create": {"blobUri": uri},
        "encode.create": encoding("H264SingleBitrateSD", "lured", uri),
        "mediaservices.locator.create": {"containerUri": uri, "streamingPolicyName": "clearStreamingOnly"},
    }


@pytest.mark.parametrize("name", LURES)
@pytest.mark.parametrize("target", ["file", "url"])
async def test_a_list_of_other_media_is_refused_unread(server, site, name, target):
    content = LURES[name].format(site.file if target == "file" else site.make_url("/private.mp4")).encode()
    own_name, disguised = plant(server, name, content), plant(server, "film.mp4", content)
    lax = ["-protocol_whitelist", "file,http,tcp", *(["-safe", "0"] if name.endswith("concat") else [])]
    assert "320" in await unconfined(file_of(server, own_name), *lax)
    assert bool(site.visits) == (target == "url")
    site.visits.clear()

    await fail(server, "blob.analysis.create", "bad_media", blobUri=own_name)
    for kind, data in requests_for(disguised).items():
        assert "cannot be read as media" in await fail(server, kind, "bad_media", **data)
    assert site.visits == []


async def test_a_concat_list_cannot_read_the_input_beside_it(server, site):
    """ffmpeg's own defaults allow this one."""
    real = plant(server, "input-0", site.file.read_bytes())
    lure = plant(server, "beside", LURES["list.ffconcat"].format("input-0").encode())
    assert "320" in await unconfined(file_of(server, lure))
    message = await fail(server, "encode.create", "bad_media", **encoding("H264SingleBitrateSD", "lured", real, lure))
    assert "other files that name further files" in message


def with_reference(movie, path):
    """Turns the data reference of a QuickTime file, whose `moov` comes last, into an alias for `path`."""
    name = os.fsencode(path)
    name += b"\0" * (len(name) % 2)
    record = bytes(4 + 10 + 28 + 12 + 64 + 16) + struct.pack(">hh16xHH", 0, 0, 2, len(name)) + name + b"\xff\xff\0\0"
    alias, at = struct.pack(">I4s", len(record) + 8, b"alis") + record, movie.index(b"dref") + 12
    changed = bytearray(movie[:at] + alias + movie[at + 12 :])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        start = changed.index(box) - 4
        struct.pack_into(">I", changed, start, struct.unpack_from(">I", changed, start)[0] + len(alias) - 12)
    return bytes(changed)


async def test_a_quicktime_files_reference_to_another_file_is_not_opened(server, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    uri = plant(server, "reference.mov", with_reference(film(tmp_path / "a.mov", 1, sound=False).read_bytes(), pipe))

    async def opens_the_pipe(work):
        task, opened = asyncio.ensure_future(work), False
        while not (await asyncio.wait([task], timeout=0.01))[0]:
            with suppress(OSError):  # a reader waits at the pipe until this succeeds, and it fails with no reader
                os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
                opened = True
        await task
        return opened

    assert await opens_the_pipe(unconfined(file_of(server, uri), "-enable_drefs", "1", "-use_absolute_path", "1"))
    for kind, data in requests_for(uri).items():
        assert not await opens_the_pipe(run(server, kind, **data))
