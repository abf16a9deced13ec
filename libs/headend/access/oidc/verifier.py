"""Checks a token of the provider, and says in plain words what is wrong with one that fails."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import grpc
import jwt

from headend.access.callers import Caller
from headend.access.oidc.claims import Claims, caller_of, printable
from headend.access.oidc.provider import Provider
from headend.rpc.refusal import RefusalError
from headend.rpc.tokens import LONGEST_JWT, is_jwt

# A shared secret (HS256) is not among them: whoever could check such a token could make one.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
CLOCK_SKEW_SECONDS = 60  # by which the provider's clock may be ahead

_MALFORMED = (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError)


class Verifier:
    """Turns the provider's tokens into callers."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._settings = provider.settings
        self._audiences = [self._settings.client_id, *self._settings.audiences]

    def names_provider(self, token: str) -> bool:
        """Tell whether the token says that it is from the provider. It may still be refused."""
        with suppress(RefusalError):
            return is_jwt(token) and _unverified(token)[1].get("iss") == self._settings.issuer
        return False

    async def wait_for_key(self, token: str) -> None:
        """Fetch the keys if the token names a new one, so that the first call after a rotation is not refused."""
        with suppress(RefusalError):
            if is_jwt(token) and not self._provider.known_keys(self._header(token).get("kid")):
                await self._provider.wait_for_fetch()

    def identify(self, token: str) -> Caller:
        """Return the token's caller, or raise RefusalError."""
        return self.verify(token)[0]

    def verify(self, token: str) -> tuple[Caller, Claims]:
        header = self._header(token)
        keys = self._provider.known_keys(header.get("kid"))
        if not keys:
            self._provider.require_current_keys()
            raise refused("the token is signed with a key that the provider does not list: sign in again")
        claims = next(filter(None, (self._claims(token, key, header["alg"]) for key in keys)), None)
        if claims is None:
            raise refused("the token's signature is wrong")
        if "events" in claims or not claims["sub"]:  # such as the provider's notice of a sign-out
            raise refused("the token is neither an ID token nor an access token")
        # The skew is not allowed at this end, where open watches stop too.
        if (expire_time := _expiry(claims)) <= datetime.now(UTC):
            raise _expired(claims)
        return caller_of(claims, self._settings, expire_time), claims

    def _header(self, token: str) -> dict[str, Any]:
        """Return the header of a token that is worth looking up a key for."""
        header, claims = _unverified(token)
        algorithm, issuer = header.get("alg"), claims.get("iss")
        if str(algorithm).lower() == "none" or token.endswith("."):
            raise refused("the token is not signed")
        if issuer != self._settings.issuer:
            given = f"is from the issuer {printable(issuer)!r}" if issuer else "names no issuer"
            raise refused(f"the token {given}, and this server trusts {self._settings.issuer!r}")
        if algorithm not in ALGORITHMS:
            raise refused(f"the token is signed with {printable(algorithm, 20)!r}: use one of {', '.join(ALGORITHMS)}")
        return header

    def _claims(self, token: str, key: jwt.PyJWK, algorithm: str) -> Claims | None:
        """Return the checked claims, or None if this key did not sign them."""
        # An RSA key often names no algorithm, and then serves for several.
        if algorithm != key.algorithm_name and not (key.key_type == "RSA" and algorithm[:2] in ("RS", "PS")):
            return None
        try:
            return jwt.decode(
                token,
                key.key,
                [algorithm],
                options={"require": ["exp", "sub", "aud"]},
                audience=self._audiences,
                issuer=self._settings.issuer,
                leeway=CLOCK_SKEW_SECONDS,
            )
        except jwt.InvalidSignatureError:
            return None
        except jwt.ExpiredSignatureError:
            raise _expired(_unverified(token)[1]) from None
        except jwt.ImmatureSignatureError:
            raise refused("the token is not valid yet: compare the clocks of this server and the provider") from None
        except jwt.InvalidAudienceError:
            given, wanted = printable(repr(_unverified(token)[1]["aud"])), " or ".join(map(repr, self._audiences))
            raise refused(f"the token is for the audience {given}, and this server accepts {wanted}") from None
        except jwt.MissingRequiredClaimError as error:
            raise refused(f"the token lacks the claim {error.claim!r}") from None
        except _MALFORMED as error:
            raise refused(f"the token is not valid: {printable(error)}") from None


def refused(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.UNAUTHENTICATED, message)


def _unverified(token: str) -> tuple[dict[str, Any], Claims]:
    if len(token) > LONGEST_JWT:
        raise refused(f"the token is longer than {LONGEST_JWT:,} characters: have the provider list fewer groups in it")
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
    except _MALFORMED:
        raise refused("the token is not a well-formed JSON Web Token") from None
    return parts["header"], parts["payload"]


def _expiry(claims: Claims) -> datetime:
    try:
        return datetime.fromtimestamp(claims["exp"], UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        raise refused("the token is not valid: its claim 'exp' is not a time") from None


def _expired(claims: Claims) -> RefusalError:
    return refused(f"the token expired at {_expiry(claims):%Y-%m-%dT%H:%M:%SZ}: sign in again")
