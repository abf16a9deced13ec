"""Signs a browser in at the OpenID Connect provider, by authorization code with PKCE, and renews and ends that.

The browser's tab holds all state: the verifier while it is at the provider, and the tokens afterwards. So any replica
of the console can take any step. The console makes the calls to the provider, which then need not allow for CORS, and
a client secret never reaches a browser.
"""

import asyncio
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import grpc
from authlib.oauth2 import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from yarl import URL

from headend.access.oidc.claims import printable
from headend.access.oidc.provider import Provider
from headend.access.oidc.verifier import Verifier, refused
from headend.console.page_request import Json
from headend.rpc.refusal import RefusalError, exhausted, invalid, unavailable

MAX_OPEN_EXCHANGES = 64  # anyone may ask for one, and each is a call to the provider

_REVOKE_SECONDS = 3


class SignIn:
    """The steps of a sign-in. Each takes what the page sent, and the address of the console as the browser sees it."""

    def __init__(self, provider: Provider, client_secret: str = "") -> None:
        self.provider = provider
        self._settings = provider.settings
        self._verifier = Verifier(provider)
        self._client_secret = client_secret
        self._exchanges = asyncio.Semaphore(MAX_OPEN_EXCHANGES)

    async def begin(self, sent: Json, home: str) -> Json:
        """Returns where the browser is to go, and what it must remember until it is back."""
        endpoint = (await self.provider.discovery(reachable=True)).authorization_endpoint
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        url = prepare_grant_uri(
            _offered(endpoint, "authorization_endpoint"),
            self._settings.client_id,
            "code",
            redirect_uri=home,
            scope=" ".join(dict.fromkeys(("openid", *self._settings.scopes))),
            state=state,
            nonce=nonce,
            code_challenge=create_s256_code_challenge(verifier),
            code_challenge_method="S256",
            prompt="login" if sent.get("ask_again") else None,
        )
        return {"url": url, "state": state, "nonce": nonce, "verifier": verifier}

    async def finish(self, sent: Json, home: str) -> Json:
        """Exchanges the code that the browser brought back for its tokens."""
        code, verifier, nonce = (_text(sent, key) for key in ("code", "verifier", "nonce"))
        form = prepare_token_request("authorization_code", redirect_uri=home, code=code, code_verifier=verifier)
        return await self._tokens(form, nonce)

    async def renew(self, sent: Json, home: str) -> Json:
        """Gets a new ID token, which has the roles that the provider gives now."""
        refresh_token = _text(sent, "refresh_token")
        tokens = await self._tokens(prepare_token_request("refresh_token", refresh_token=refresh_token))
        return tokens | {"refresh_token": tokens["refresh_token"] or refresh_token}

    async def end(self, sent: Json, home: str) -> Json:
        """Revokes the refresh token, and returns where the browser ends its session at the provider, if anywhere."""
        token, discovery = _text(sent, "token"), await self.provider.discovery(reachable=True)
        if discovery.revocation_endpoint and sent.get("refresh_token"):
            form = urlencode({"token": _text(sent, "refresh_token"), "token_type_hint": "refresh_token"})
            with suppress(TimeoutError):
                async with asyncio.timeout(_REVOKE_SECONDS):
                    await self._post(discovery.revocation_endpoint, form)
        if not discovery.end_session_endpoint:
            return {"url": ""}
        query = {"id_token_hint": token, "client_id": self._settings.client_id, "post_logout_redirect_uri": home}
        return {"url": str(URL(discovery.end_session_endpoint).update_query(query))}

    async def _tokens(self, form: str, nonce: str | None = None) -> Json:
        endpoint = _offered((await self.provider.discovery()).token_endpoint, "token_endpoint")
        status, answer = await self._post(endpoint, form)
        if status in (400, 401, 403) and "error" in answer:
            why = printable(answer.get("error_description") or answer["error"])
            raise refused(f"the sign-in provider refused: {why}")
        if status != 200:
            raise unavailable(f"the sign-in provider answers with status {status}")
        if not isinstance(token := answer.get("id_token"), str):
            raise refused("the sign-in provider gave no ID token")
        await self._verifier.wait_for_key(token)
        _, claims = self._verifier.verify(token)
        client = self._settings.client_id
        audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
        if client not in audiences or claims.get("azp", client) != client or nonce not in (None, claims.get("nonce")):
            raise refused("the provider's ID token belongs to another sign-in")
        # A length of time, since the browser's clock may be wrong.
        seconds = claims["exp"] - datetime.now(UTC).timestamp()
        return {"token": token, "refresh_token": answer.get("refresh_token", ""), "seconds": seconds}

    async def _post(self, url: str, form: str) -> tuple[int, dict[str, Any]]:
        methods = (await self.provider.discovery()).token_endpoint_auth_methods_supported
        method = "client_secret_basic" if "client_secret_basic" in methods else "client_secret_post"
        client = ClientAuth(self._settings.client_id, self._client_secret, method if self._client_secret else "none")
        url, headers, body = client.prepare("POST", url, {"Content-Type": "application/x-www-form-urlencoded"}, form)
        if self._exchanges.locked():
            raise exhausted(f"too many sign-ins at once: the limit is {MAX_OPEN_EXCHANGES}")
        async with self._exchanges:
            return await self.provider.request("POST", url, headers, body)


def _text(sent: Json, key: str) -> str:
    if isinstance(text := sent.get(key), str) and text and text.isascii():
        return text
    raise invalid(key, "must be ASCII text")


def _offered(endpoint: str | None, name: str) -> str:
    if not endpoint:
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"the provider signs in no browsers: it has no {name}")
    return endpoint
