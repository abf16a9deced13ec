"""Fetches from an HTTP source, with its password, headers and pinned certificate."""

import os
import socket
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import aiohttp
from yarl import URL

from headend.agent.remux.manifests import SNIFF_BYTES, SourceError
from headend.model.stream import SourceOptions

_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=10)
_USER_AGENT = "Headend"
_REFUSALS = {
    401: "the source refused the password",
    403: "the source refused the request: it may want a user_agent or a referer in source_options",
    404: "the source has nothing at this path",
}


class HttpSource:
    """One source's HTTP client. The password goes only to the scheme, host and port that it was given for."""

    def __init__(self, session: aiohttp.ClientSession, url: str, options: SourceOptions) -> None:
        typed = URL(url, encoded=True)
        self.url = str(typed.with_user(None).with_fragment(None))
        self._session, self._origin = session, typed.origin()
        self._user, self._password = typed.user or "", typed.password or ""
        self._digest: aiohttp.DigestAuthMiddleware | None = None
        self._headers = {"User-Agent": options.user_agent or _USER_AGENT, "Accept-Encoding": "identity"}
        if options.referer:
            self._headers["Referer"] = options.referer
        pin = options.tls_fingerprint
        self._tls: aiohttp.Fingerprint | bool = aiohttp.Fingerprint(bytes.fromhex(pin)) if pin else True

    async def get(self, url: str, headers: Mapping[str, str] | None = None) -> aiohttp.ClientResponse:
        """Follow redirects, and return the answer for the caller to close. Raises SourceError unless it succeeded."""
        with explained():
            response = await self._session.get(
                URL(url, encoded=True),
                headers={**self._headers, **(headers or {})},
                ssl=self._tls,
                middlewares=(self._authenticate,),
            )
        if response.status not in (200, 206):
            response.close()
            raise SourceError(
                f"{_REFUSALS.get(response.status, 'the source answered with an error')} (HTTP {response.status})"
            )
        return response

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if not self._user or request.url.origin() != self._origin:
            return await send(request)
        if self._digest is None:
            request.headers["Authorization"] = f"Basic {b64encode(f'{self._user}:{self._password}'.encode()).decode()}"
            response = await send(request)
            if response.status != 401 or not response.headers.get("WWW-Authenticate", "").lower().startswith("digest"):
                return response
            response.close()
            del request.headers["Authorization"]
            self._digest = aiohttp.DigestAuthMiddleware(self._user, self._password)
        return await self._digest(request, send)


@asynccontextmanager
async def http_source(url: str, options: SourceOptions) -> AsyncIterator[HttpSource]:
    cookies = aiohttp.CookieJar(unsafe=True)  # which only means that a host may be an IP address
    async with aiohttp.ClientSession(timeout=_TIMEOUT, cookie_jar=cookies) as session:
        yield HttpSource(session, url, options)


async def read_up_to(response: aiohttp.ClientResponse, size: int = SNIFF_BYTES) -> bytes:
    """Read `size` bytes, or fewer if the answer ends first. Raises SourceError."""
    data = bytearray()
    with explained():
        while len(data) < size and (chunk := await response.content.read(size - len(data))):
            data += chunk
    return bytes(data)


@contextmanager
def explained() -> Iterator[None]:
    """Turn the client's errors, whose texts hold URLs, into a SourceError."""
    try:
        yield
    except aiohttp.ServerFingerprintMismatch as error:
        raise SourceError(f"its certificate does not match tls_fingerprint: it has {error.got.hex()}") from None
    except aiohttp.ClientConnectorCertificateError:
        raise SourceError("its certificate is not trusted: to accept it, set source_options.tls_fingerprint") from None
    except aiohttp.ClientSSLError:
        raise SourceError("the TLS handshake failed") from None
    except aiohttp.ClientConnectorError as error:
        unknown = isinstance(error.os_error, socket.gaierror)
        why = "its name is not known" if unknown else os.strerror(error.errno) if error.errno else "no address answers"
        raise SourceError(f"cannot reach the source: {why.lower()}") from None
    except TimeoutError:
        raise SourceError("the source has sent nothing for 10 s") from None
    except (aiohttp.TooManyRedirects, aiohttp.RedirectClientError):
        raise SourceError("its redirects lead to no HTTP stream") from None
    except (aiohttp.ClientError, ValueError):
        raise SourceError("the source broke off its answer, or does not speak HTTP") from None
