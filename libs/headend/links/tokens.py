"""A link as a JWT. docs/viewing.md gives the claims, because portals sign their own. No error quotes a token.

PyJWT is imported at the first token: it loads every cipher's module, some megabytes in a process that may see no link.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from functools import lru_cache
from hashlib import sha256

from headend.links.keys import ALGORITHM, SigningKey, key_id, verifying_key
from headend.links.ranges import Range, written

MAX_TOKEN_LENGTH = 2_048
NOT_SIGNED = "the link is not valid: its token is incomplete, or was not signed with this cluster's key"
OTHER_STREAM = "the link is for another stream"
# An SRT stream id has 512 bytes for the name and the token, so the token of a longer name holds the name's digest.
_LONGEST_PLAIN_NAME = 100
_REMEMBERED_TOKENS = 32_768  # an HLS player sends its token every second, and a signature takes 0.1 ms to check
_CLAIMS_UNCHECKED = ("exp", "nbf", "iat", "aud", "iss", "sub", "jti")  # by PyJWT: the time is an argument here


class LinkError(ValueError):
    """Reports that a token is no valid link, in a sentence for the viewer."""


class Scope(Enum):
    """Says what a link opens, unless that is one `Range`."""

    LIVE = "live"
    ARCHIVE = "archive"  # live video and all of the archive


@dataclass(frozen=True, slots=True)
class Link:
    """Says what a token opens, and until when."""

    stream: str
    expires: datetime
    scope: Scope | Range = Scope.LIVE

    def opens(self, wanted: Scope | Range) -> bool:
        if isinstance(self.scope, Range):
            return isinstance(wanted, Range) and self.scope.covers(wanted)
        return self.scope is Scope.ARCHIVE or wanted is Scope.LIVE


def sign(link: Link, key: SigningKey) -> str:
    """Returns the link's token."""
    import jwt

    subject = link.stream if len(link.stream) <= _LONGEST_PLAIN_NAME else _digest(link.stream)
    claims: dict[str, object] = {"sub": subject, "exp": _seconds(link.expires)}
    if isinstance(link.scope, Range):
        if link.scope.end is None:
            raise ValueError("the range of a link needs an end")
        claims |= {"scope": "range", "from": _seconds(link.scope.start), "to": _seconds(link.scope.end)}
    elif link.scope is not Scope.LIVE:
        claims["scope"] = link.scope.value
    return jwt.encode(claims, key.private, ALGORITHM, headers={"kid": key_id(key.public), "typ": None})


def verify(token: str, stream: str, keys: Sequence[bytes], now: datetime) -> Link:
    """Returns what a token opens of `stream`. Raises LinkError unless one of the public `keys` signed it for now."""
    if len(token) > MAX_TOKEN_LENGTH:
        raise LinkError(f"the link is not valid: its token is longer than {MAX_TOKEN_LENGTH:,} characters")
    link, not_before = _read(token, stream, tuple(keys))
    if now >= link.expires:
        raise LinkError(f"the link expired at {written(link.expires)}: ask for a new one")
    if not_before is not None and now < not_before:
        raise LinkError(f"the link is not valid before {written(not_before)}")
    return link


def could_be_for(token: str, stream: str) -> bool:
    """Tells, without checking its signature, whether a token names `stream`. That is cheap for each of many streams."""
    subject = _unverified_subject(token) if len(token) <= MAX_TOKEN_LENGTH else ""
    return subject == stream or (subject.startswith("sha256:") and subject == _digest(stream))


@lru_cache(maxsize=1)
def _unverified_subject(token: str) -> str:
    import jwt

    try:
        return str(jwt.decode(token, options={"verify_signature": False}).get("sub", ""))
    except (jwt.PyJWTError, ValueError, RecursionError):
        return ""


@lru_cache(maxsize=_REMEMBERED_TOKENS)  # an error is not remembered, so strangers cannot push viewers out
def _read(token: str, stream: str, keys: tuple[bytes, ...]) -> tuple[Link, datetime | None]:
    claims = _signed_claims(token, keys)
    if "sub" not in claims:
        raise LinkError("the link is not valid: it needs the claim sub, with the stream's name")
    if claims["sub"] not in (stream, _digest(stream)):
        raise LinkError(OTHER_STREAM)
    return Link(stream, _time(claims, "exp"), _scope(claims)), _time(claims, "nbf") if "nbf" in claims else None


def _signed_claims(token: str, keys: Sequence[bytes]) -> Mapping[str, object]:
    import jwt

    options = {f"verify_{claim}": False for claim in _CLAIMS_UNCHECKED}
    try:
        named = jwt.get_unverified_header(token).get("kid")
        for key in (key for key in keys if named in (None, key_id(key))):
            with suppress(jwt.InvalidSignatureError):
                return jwt.decode(token, verifying_key(key), [ALGORITHM], options)  # type: ignore[arg-type]
    except (jwt.PyJWTError, ValueError, RecursionError):
        pass
    raise LinkError(NOT_SIGNED)


def _scope(claims: Mapping[str, object]) -> Scope | Range:
    scope, has_range = claims.get("scope"), "from" in claims or "to" in claims
    if scope == "range" or (scope is None and has_range):
        return Range(_time(claims, "from"), _time(claims, "to"))
    if has_range:  # to ignore them would open more than the signer meant
        raise LinkError("the link is not valid: the claims from and to go only with the scope range")
    if scope not in (None, "live", "archive"):
        raise LinkError("the link is not valid: its scope must be live, archive or range")
    return Scope(scope or "live")


def _time(claims: Mapping[str, object], claim: str) -> datetime:
    value = claims.get(claim)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 10**11:
        raise LinkError(f"the link is not valid: it needs the claim {claim}, as a number of Unix seconds")
    return datetime.fromtimestamp(value, UTC)


def _seconds(time: datetime) -> float:
    return time.timestamp() if time.microsecond else int(time.timestamp())


def _digest(stream: str) -> str:
    return f"sha256:{sha256(stream.encode()).hexdigest()}"  # no name has a colon
