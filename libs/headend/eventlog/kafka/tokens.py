"""Where the token for an OAUTHBEARER login comes from. No error shows a token or a secret."""

import asyncio
import base64
import re
import time
from pathlib import Path
from urllib.parse import quote_plus

from aiokafka.abc import AbstractTokenProvider

_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")
_REQUEST_SECONDS = 4
_ASSUMED_LIFE_SECONDS = 60


class NoTokenError(OSError):
    """There is no token to log in with. As an OSError, it is a failure to connect to aiokafka, which tries again."""


class TokenFile(AbstractTokenProvider):  # type: ignore[misc]
    """A file that another program keeps fresh, so it is read for each connection."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def token(self) -> str:
        return await asyncio.to_thread(self.read)

    def read(self) -> str:
        try:
            text = self._path.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise NoTokenError(f"cannot read the token in {self._path}: {error.strerror}") from None
        return _checked(text.strip(), str(self._path))


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """Gets tokens by OAuth's client credentials grant, and uses each for half its life."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str = "") -> None:
        self._url = url
        self._credentials = quote_plus(client_id), quote_plus(secret)
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._lock = asyncio.Lock()
        self._token = ""
        self._renew_at = self._expires_at = 0.0

    async def token(self) -> str:
        async with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token, life = await self._request()
                    self._renew_at, self._expires_at = now + life / 2, now + life
                except NoTokenError:
                    if now >= self._expires_at:
                        raise
                    self._renew_at = (now + self._expires_at) / 2
            return self._token

    async def _request(self) -> tuple[str, float]:
        import aiohttp

        headers = {"Authorization": f"Basic {base64.b64encode(':'.join(self._credentials).encode()).decode()}"}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_REQUEST_SECONDS)) as session,
                session.post(self._url, data=self._form, headers=headers, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    raise NoTokenError(f"the token endpoint answers {response.status}: check the client id and secret")
                grant = await response.json(content_type=None)
            life = float(grant.get("expires_in") or _ASSUMED_LIFE_SECONDS)
            return _checked(grant["access_token"], "the token endpoint's answer"), life
        except (aiohttp.ClientError, TimeoutError) as error:
            raise NoTokenError(f"cannot reach the token endpoint ({type(error).__name__})") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise NoTokenError("the token endpoint's answer holds no bearer token") from None


def _checked(token: str, source: str) -> str:
    if not _BEARER_TOKEN.fullmatch(token):
        raise NoTokenError(f"{source} holds no bearer token")
    return token
