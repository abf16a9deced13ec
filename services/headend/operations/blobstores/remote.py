"""Reads a file from a URL, such as a signed one, on a server that an admin has allowed.

No message holds the URL's query, since that is where a signature is.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from yarl import URL

from headend.operations.blobstores.blobs import CHUNK_BYTES
from headend.operations.errors import Code, OperationError

_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=60)
_PLAIN_URL = re.compile(r"https?://[a-z0-9.:\[\]_-]+([/?][!-~]*)?", re.IGNORECASE | re.ASCII)
_CODES = {401: Code.FORBIDDEN, 403: Code.FORBIDDEN, 404: Code.NOT_FOUND, 410: Code.NOT_FOUND, 409: Code.CONFLICT}

Origin = tuple[str, str, int | None]


class Download(NamedTuple):
    """A file's content as it comes. The type is empty, and the size 0, if the server does not say."""

    chunks: AsyncIterator[bytes]
    content_type: str
    size: int


def origin_of(url: str) -> Origin | None:
    """Returns the scheme, host and port, or None unless it is a plain HTTP URL with no user."""
    try:
        parts = URL(url, encoded=True) if _PLAIN_URL.fullmatch(url) else None
        return (parts.scheme.lower(), parts.raw_host.lower(), parts.port) if parts and parts.raw_host else None
    except ValueError:
        return None


def without_query(url: str) -> str:
    return re.split("[?#]", url, maxsplit=1)[0]


@asynccontextmanager
async def open_url(url: str) -> AsyncIterator[Download]:
    """Starts to read a URL whose origin the caller has checked. Raises OperationError.

    A redirect is not followed, since it could lead to a server that is not allowed.
    """
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, auto_decompress=False) as session,
            session.get(URL(url, encoded=True), allow_redirects=False, headers={"Accept-Encoding": "identity"}) as got,
        ):
            _check(got, without_query(url))
            content_type = "" if got.content_type.endswith("/octet-stream") else got.content_type
            yield Download(got.content.iter_chunked(CHUNK_BYTES), content_type, got.content_length or 0)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise OperationError(Code.UNAVAILABLE, f"cannot read {without_query(url)} ({type(error).__name__})") from None


def _check(answer: aiohttp.ClientResponse, name: str) -> None:
    if 300 <= (status := answer.status) < 400:
        raise OperationError(Code.FORBIDDEN, f"{name} redirects, which is not followed: give the final URL")
    if status != 200:
        code = Code.UNAVAILABLE if status >= 500 or status in (408, 429) else _CODES.get(status, Code.INVALID_DATA)
        raise OperationError(code, f"{name} answered with the status {status}")
    if answer.content_length is None and "chunked" not in answer.headers.get("Transfer-Encoding", "").lower():
        raise OperationError(Code.UNSUPPORTED, f"{name} gives no length, so a broken transfer would look whole")
    if answer.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise OperationError(Code.UNSUPPORTED, f"{name} is sent with a Content-Encoding, which a copy would lose")
