"""What one process knows of the provider: its addresses and its public keys, and how they are kept up to date."""

import asyncio
import json
import logging
import math
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any

import aiohttp
import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from pydantic import AfterValidator, BaseModel, ValidationError

from headend.access.oidc.claims import printable
from headend.access.oidc.settings import OidcSettings, private_url
from headend.rpc.refusal import RefusalError, unavailable

log = logging.getLogger(__name__)

REFRESH_SECONDS = 60  # so long may a key that the provider has withdrawn still be accepted
KEEP_KEYS_SECONDS = 24 * 3600  # while the provider cannot be reached

_RETRY_SECONDS = 5
_PAUSE_SECONDS = 1  # between fetches, however many tokens name an unknown key
_WAIT_SECONDS = 2  # of a call, for a fetch
_TIMEOUT_SECONDS = 10
_MAX_ANSWER_BYTES = 2**20
_SHORTEST_RSA_BITS = 2048

Endpoint = Annotated[str, AfterValidator(private_url)]


class Discovery(BaseModel):
    """The parts of the provider's discovery document that Headend uses. One for machines alone has no sign-in page."""

    issuer: str
    jwks_uri: Endpoint
    authorization_endpoint: Endpoint | None = None
    token_endpoint: Endpoint | None = None
    revocation_endpoint: Endpoint | None = None
    end_session_endpoint: Endpoint | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


class Provider:
    """Fetches the provider's keys each minute, and at once when a token names one that is new.

    A fetch that fails changes nothing, so the keys outlast an outage. `problem` then says what is wrong.
    """

    def __init__(self, settings: OidcSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self.settings = settings
        self.problem = ""
        self._clock = clock
        self._tls = ssl.create_default_context(cafile=settings.ca_file)
        self._discovery: Discovery | None = None
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = -math.inf
        self._wanted = asyncio.Event()
        self._next_fetch = asyncio.Event()  # set when a fetch ends that has not yet begun

    async def run(self) -> None:
        """Keep the keys up to date until cancelled."""
        while True:
            self._wanted.clear()
            done, self._next_fetch = self._next_fetch, asyncio.Event()
            await self.fetch()
            done.set()
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout((_RETRY_SECONDS if self.problem else REFRESH_SECONDS) - _PAUSE_SECONDS):
                    await self._wanted.wait()

    async def fetch(self) -> None:
        """Read the discovery document and the keys, once."""
        try:
            discovery = await self._discover()
            keys = _signing_keys(await self._get(discovery.jwks_uri))
        except RefusalError as error:
            if self.problem != str(error):
                log.warning("%s", error)
            self.problem = str(error)
            return
        if self.problem:
            log.info("the sign-in provider answers again")
        self._discovery, self._keys, self._fetched_at, self.problem = discovery, keys, self._clock(), ""

    async def wait_for_fetch(self) -> None:
        """Ask for a fetch, and wait a short while for it."""
        self._wanted.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._next_fetch.wait()

    def known_keys(self, key_id: str | None) -> list[jwt.PyJWK]:
        """Return the keys with this id, or all of them for a token that names none."""
        if self._clock() - self._fetched_at > KEEP_KEYS_SECONDS:
            return []
        return [key for key in self._keys if key_id in (None, key.key_id)]

    def require_current_keys(self) -> None:
        """Raise UNAVAILABLE, and ask for a fetch, if the provider may have a key that this process lacks."""
        if self.problem or self._clock() - self._fetched_at > _PAUSE_SECONDS:
            self._wanted.set()
            why = self.problem or "it is asking the sign-in provider for its keys"
            raise unavailable(f"this server cannot check the token yet: {why}")

    async def discovery(self, *, reachable: bool = False) -> Discovery:
        """Return the provider's addresses, or raise UNAVAILABLE. With `reachable`, its last fetch must have worked."""
        if self._discovery is None or (reachable and self.problem):
            await self.wait_for_fetch()
        if self._discovery is None or (reachable and self.problem):
            raise unavailable(self.problem or "the sign-in provider has not answered yet")
        return self._discovery

    async def request(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Return the status of the provider's answer and its JSON object, if any. Raise UNAVAILABLE without one."""
        content = b""
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                aiohttp.ClientSession(headers={"Accept": "application/json"}) as session,
                session.request(
                    method, url, headers=headers, data=body, ssl=self._tls, allow_redirects=False
                ) as answer,
            ):
                async for chunk in answer.content.iter_any():
                    if len(content := content + chunk) > _MAX_ANSWER_BYTES:
                        raise _unusable(f"the answer of {url} is larger than {_MAX_ANSWER_BYTES:,} bytes")
        except aiohttp.ClientConnectorCertificateError:
            raise _unusable(f"the certificate of {url} is not trusted: check its name, or set ca_file") from None
        except (aiohttp.ClientError, OSError, ValueError):
            raise unavailable(f"cannot reach the sign-in provider at {self.settings.issuer}") from None
        try:
            parsed = json.loads(content)
        except (ValueError, RecursionError):
            parsed = None
        return answer.status, parsed if isinstance(parsed, dict) else {}

    async def _get(self, url: str) -> dict[str, Any]:
        status, content = await self.request("GET", url)
        if status != 200 or not content:
            raise _unusable(f"{url} answers with status {status}" + (" and no JSON object" if status == 200 else ""))
        return content

    async def _discover(self) -> Discovery:
        issuer = self.settings.issuer
        content = await self._get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        try:
            discovery = Discovery.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            raise _unusable(f"its {first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None
        if discovery.issuer != issuer:
            raise _unusable(f"it calls itself {printable(discovery.issuer)!r}, but the settings say {issuer!r}")
        return discovery


def _signing_keys(key_set: dict[str, Any]) -> list[jwt.PyJWK]:
    """Return the public keys for signatures. A key of another kind is left out, and spoils no other."""
    if not isinstance(listed := key_set.get("keys"), list):
        raise _unusable("its jwks_uri gives no list of keys")
    keys = []
    for entry in listed:
        if isinstance(entry, dict) and entry.get("use", "sig") == "sig" and entry.get("kty") in ("RSA", "EC", "OKP"):
            with suppress(jwt.PyJWTError, ValueError, TypeError, KeyError, NotImplementedError):
                key = jwt.PyJWK(entry)
                if not isinstance(key.key, RSAPublicKey) or key.key.key_size >= _SHORTEST_RSA_BITS:
                    keys.append(key)
    return keys


def _unusable(why: str) -> RefusalError:
    return unavailable(f"cannot use the sign-in provider: {why}")
