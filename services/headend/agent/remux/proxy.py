"""The HTTP proxy on loopback through which one ffmpeg reads an HLS or DASH source.

ffmpeg asks for `ENTRY_URL`, so the source's URL is not on its command line. It speaks only plain HTTP, and the proxy
adds TLS, because ffmpeg cannot pin a certificate and, depending on its version, checks none.
"""

import secrets
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

from headend.agent.remux.http_source import HttpSource, explained, read_up_to
from headend.agent.remux.manifests import Content, SourceError, rewrite_mpd, rewrite_playlist, sniff
from headend.agent.settings import LOOPBACK, address

ENTRY_URL = "http://source.invalid:80/index"
MAX_MANIFEST_BYTES = 4 * 2**20
_REWRITERS = {Content.HLS: rewrite_playlist, Content.DASH: rewrite_mpd}


class Proxy:
    """Fetches for ffmpeg. Only a client with the key in `environment` is served."""

    def __init__(self, source: HttpSource) -> None:
        self.error = ""  # why the latest request failed
        self.environment: dict[str, str] = {}
        self._source, self._key = source, secrets.token_hex(16)
        self._tls_hosts: set[str] = set()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, LOOPBACK, 0).start()
            proxy = f"http://ffmpeg:{self._key}@{address(LOOPBACK, runner.addresses[0][1])}"
            self.environment = {"http_proxy": proxy, "no_proxy": ""}
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        expected = b"Basic " + b64encode(f"ffmpeg:{self._key}".encode())
        if not secrets.compare_digest(
            request.headers.get("Proxy-Authorization", "").encode(errors="replace"), expected
        ):
            return web.Response(status=407, headers={"Proxy-Authenticate": 'Basic realm="headend"'})
        url = request.raw_path.partition("#")[0]
        if url == ENTRY_URL:
            url = self._source.url
        elif urlsplit(url).netloc in self._tls_hosts:
            url = "https" + url.removeprefix("http")
        part = request.headers.get("Range", "bytes=0-")
        try:
            async with await self._source.get(url, {} if part == "bytes=0-" else {"Range": part}) as answer:
                return await self._relay(request, answer)
        except SourceError as error:
            self.error = str(error)
            return web.Response(status=502)

    async def _relay(self, request: web.BaseRequest, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        head = await read_up_to(answer)
        if (content := sniff(head)) is not None and (rewrite := _REWRITERS.get(content)):
            body = head + await read_up_to(answer, MAX_MANIFEST_BYTES)
            if len(body) > MAX_MANIFEST_BYTES:
                raise SourceError(f"its playlist or manifest is longer than {MAX_MANIFEST_BYTES // 2**20} MiB")
            return web.Response(body=rewrite(body, str(answer.url), self._locate))
        if request.raw_path == ENTRY_URL:
            raise SourceError("it has stopped sending a playlist or manifest")
        kept = ("Content-Range",) if "Content-Encoding" in answer.headers else ("Content-Range", "Content-Length")
        response = web.StreamResponse(
            status=answer.status, headers={n: answer.headers[n] for n in kept if n in answer.headers}
        )
        response.force_close()  # so that ffmpeg notices a segment that is cut short
        with suppress(ConnectionError, SourceError), explained():
            await response.prepare(request)
            await response.write(head)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            self.error = ""
        return response

    def _locate(self, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme == "http":
            return url
        host = address(parts.hostname or "", parts.port or 443)
        self._tls_hosts.add(host)
        return parts._replace(scheme="http", netloc=host).geturl()
