"""What a real ffmpeg is given for an HTTP source, and what it is kept from."""

import contextlib
import hashlib
import ssl
from base64 import b64encode

import aiohttp
import psutil
import pytest
import trustme
from aiohttp import web

from headend.agent.reconcile.conversions import Conversion
from headend.agent.remux import proxy
from headend.agent.remux.inputs import opened
from headend.agent.remux.loopback_access import LoopbackAccess
from headend.agent.remux.manifests import Content
from headend.agent.remux.processes import Converter
from headend.model.stream import SourceOptions
from headend.programs.children import Children
from headend.tasks.supervision import background
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.sources import AAC, AC3, H264, Sources
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    with Sources(tmp_path_factory.mktemp("remux")) as sources:
        yield sources


def playlist(segment):
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{segment}\n#EXT-X-ENDLIST\n"


@contextlib.asynccontextmanager
async def origin(segment_file, segment="segment?part=1", tls=None, asked=lambda request: None):
    """Serves a playlist of one segment behind a redirect, and gives its HOST:PORT."""

    async def handle(request):
        asked(request)
        if request.path == "/start":
            return web.Response(status=302, headers={"Location": "/live/index"})
        body = segment_file.read_bytes() if request.path == "/live/segment" else playlist(segment).encode()
        return web.Response(body=body)

    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def first_report(url, **options):
    """Plain HLS is only reported. Anything else is published to a port on which nothing listens, and so fails."""
    conversion = Conversion(url, SourceOptions(**options), unless_plain=True)
    with contextlib.closing(Children()) as children:
        access = LoopbackAccess(f"127.0.0.1:{free_port()}", "cam", set())
        converter = Converter(str(require("ffmpeg")), children, conversion, access, lambda: None)
        async with background(converter.run()):
            await eventually(lambda: converter.report.error or converter.report.plain)
            return converter.report


async def test_the_password_and_headers_reach_the_origin_and_no_command_line(sources):
    headers, commands = [], []

    def note(request):
        headers.append(tuple(request.headers.get(name) for name in ("Authorization", "User-Agent", "Referer")))
        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                commands.extend(child.cmdline())

    async with origin(sources.files.get(f"{H264} {AAC}", "ts"), asked=note) as host:
        url = f"http://admin:open%40sesame@{host}/start?key=hush"
        assert (await first_report(url, user_agent="VLC/3", referer="http://site/")).plain
    assert set(headers) == {(f"Basic {b64encode(b'admin:open@sesame').decode()}", "VLC/3", "http://site/")}
    assert proxy.ENTRY_URL in commands
    assert not [word for word in commands if "sesame" in word or "hush" in word]


async def test_hls_with_sound_that_mediamtx_would_drop_is_not_left_to_it(sources):
    async with origin(sources.files.get(f"{H264} {AC3}", "ts")) as host:
        assert "Connection refused" in (await first_report(f"http://{host}/start")).error


@pytest.mark.parametrize("checked", [True, False], ids=["by the agent", "by ffmpeg's lists alone"])
async def test_a_playlist_cannot_make_ffmpeg_open_a_local_file(sources, checked, monkeypatch):
    if not checked:
        monkeypatch.setitem(proxy._REWRITERS, Content.HLS, lambda body, *_: body)
    local = sources.files.get(f"{H264} {AAC}", "ts")
    async with origin(local, local.as_uri()) as host:
        report = await first_report(f"http://{host}/start")
    assert ("not an HTTP URL" if checked else "not on whitelist") in report.error


async def test_a_certificate_is_accepted_only_if_it_is_the_pinned_one(sources):
    certificate, tls = trustme.CA().issue_cert("127.0.0.1"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(tls)
    pin = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())).hexdigest()
    async with origin(sources.files.get(f"{H264} {AAC}", "ts"), tls=tls) as host:
        url = f"https://{host}/start"
        assert "not trusted" in (await first_report(url)).error
        assert "does not match" in (await first_report(url, tls_fingerprint="ab" * 32)).error
        assert (await first_report(url, tls_fingerprint=pin)).plain


async def test_the_proxy_serves_nobody_without_its_key(sources):
    async with origin(None) as host, opened(Conversion(f"http://{host}/start"), "") as source:
        with_key = source.environment["http_proxy"]
        async with aiohttp.ClientSession() as session:
            for address, status in ((f"http://{with_key.partition('@')[2]}", 407), (with_key, 200)):
                async with session.get(f"http://{host}/start", proxy=address) as response:
                    assert response.status == status
