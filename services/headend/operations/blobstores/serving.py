"""Blobs over HTTP. They share the console's origin, so a browser must never run one as a page."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web

from headend.operations.blobstores.blobs import Blob
from headend.operations.errors import Code, OperationError

log = logging.getLogger(__name__)

SANDBOX_HEADERS = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'"}
# The URL is the whole permission and no cookie counts, so a page on any origin may read what it names.
ANY_ORIGIN = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "Content-Range, Date, ETag"}

_CHUNK_BYTES = 2**20  # what a slow reader holds of our memory
_STATUSES = {Code.NOT_FOUND: 404, Code.INVALID_DATA: 404, Code.FORBIDDEN: 403, Code.CONFLICT: 409}
_SCRIPT = re.compile("(java|ecma|j|live)script", re.IGNORECASE)


def refusal(error: OperationError, headers: Mapping[str, str] | None = None) -> web.Response:
    """Returns an error's HTTP response.

    It leaves out the message, which would name stores and paths to someone who has no token.
    """
    if (status := _STATUSES.get(error.code, 503)) == 503:
        log.warning("cannot serve a blob: %r", str(error))
    sent = {**(headers or {}), **SANDBOX_HEADERS, "Cache-Control": "no-store"}
    sent.pop("Content-Type", None)
    return web.Response(status=status, text=f"{error.code.word}\n", headers=sent)


async def allow_any_origin(request: web.Request) -> web.Response:
    """Answers a browser's preflight request."""
    allowed = {"Access-Control-Allow-Methods": "GET", "Access-Control-Allow-Headers": "*"}
    return web.Response(status=204, headers={**ANY_ORIGIN, **allowed, "Access-Control-Max-Age": "86400"})


async def serve_blob(request: web.Request, blob: Blob, headers: Mapping[str, str] | None = None) -> web.StreamResponse:
    """Answers a GET or a HEAD, with one range at most. `headers` may set Content-Type, Cache-Control and others."""
    try:
        info = await blob.readable()
    except OperationError as error:
        return refusal(error, headers)
    etag = '"{}"'.format(info.version.strip('"'))
    # The console's own policy trusts scripts from its origin.
    content_type = "text/plain" if _SCRIPT.search(info.properties.content_type) else info.properties.content_type
    usual = {"Content-Type": content_type, "Cache-Control": "private, no-cache", "Accept-Ranges": "bytes", "ETag": etag}
    response = web.StreamResponse(headers={**usual, **(headers or {}), **SANDBOX_HEADERS})
    if request.headers.get("If-None-Match") == etag:
        return web.Response(status=304, headers=response.headers)
    start, stop = 0, info.size
    if "Range" in request.headers and request.headers.get("If-Range", etag) == etag:
        with suppress(ValueError):  # a range that is not understood is ignored, as HTTP allows
            start, stop, _ = request.http_range.indices(info.size)
            if start >= stop:
                unsatisfied = {"Content-Range": f"bytes */{info.size}", "Cache-Control": "no-store"}
                return web.Response(status=416, headers={**response.headers, **unsatisfied})
            response.set_status(206)
            response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{info.size}"
    response.content_length = stop - start
    with suppress(ConnectionError):
        await response.prepare(request)
        try:
            if request.method != "HEAD":
                async for chunk in blob.read(start, stop, info=info, chunk_bytes=_CHUNK_BYTES):
                    await response.write(chunk)
        except OperationError as error:
            log.warning("stopped serving a blob: %r", str(error))
            response.force_close()  # short of its Content-Length, which tells the reader
    return response
