"""Turns the claims of a verified token into a caller: a name, a role and, for a viewer, its streams."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from headend.access.callers import Caller
from headend.access.oidc.settings import OidcSettings
from headend.model.patterns import valid_stream_pattern
from headend.rpc.refusal import denied
from headend.rpc.tokens import TokenRole

ID_PREFIX = "oidc:"

# Of several roles, a caller gets the first.
_PRECEDENCE = (TokenRole.ADMIN, TokenRole.OPERATOR, TokenRole.READ_ONLY, TokenRole.ORCHESTRATOR, TokenRole.VIEWER)
_NAME_CLAIMS = ("email", "preferred_username", "sub")
_LONGEST_TEXT = 200

Claims = Mapping[str, Any]


def caller_of(claims: Claims, settings: OidcSettings, expire_time: datetime) -> Caller:
    """Return the caller, or raise PERMISSION_DENIED if the settings give it no role."""
    names = (name for claim in (settings.name_claim, *_NAME_CLAIMS) for name in _values(claims, claim))
    name, claim = printable(next(names, "")), settings.role_claim
    values = _values(claims, claim)
    if not values:
        raise denied(f"{name} has no role in Headend: the token has no claim {claim!r}, or it is empty")
    # At many providers, people may type in any address.
    if claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise denied(f"{name} has no role in Headend: the provider has not verified that address")
    grants = [settings.roles[value] for value in values if value in settings.roles]
    if not grants:
        listed = printable(", ".join(values))
        raise denied(f"{name} has no role in Headend: no value of the claim {claim!r} is mapped to one ({listed})")
    role = min((TokenRole(grant.role) for grant in grants), key=_PRECEDENCE.index)
    streams: list[str] = []
    if role is TokenRole.VIEWER:
        streams = [pattern for grant in grants for pattern in grant.streams] + _own_streams(claims, settings, name)
        if not streams:
            raise denied(f"{name} is a viewer of no streams: the token has no claim {settings.streams_claim!r}")
    token_id = ID_PREFIX + printable(claims["sub"], 255)
    patterns = tuple(dict.fromkeys(streams))
    return Caller(role, token_id, name=name, streams=patterns, expire_time=expire_time, renewable=True)


def printable(value: object, longest: int = _LONGEST_TEXT) -> str:
    """Make a value from outside fit for a message, a log or a database."""
    return "".join(each if each.isprintable() else "?" for each in str(value)[:longest])


def _own_streams(claims: Claims, settings: OidcSettings, name: str) -> list[str]:
    try:
        return [valid_stream_pattern(each) for each in _values(claims, settings.streams_claim)]
    except ValueError as error:
        raise denied(f"the claim {settings.streams_claim!r} of {name} is not valid: each value {error}") from None


def _values(claims: Claims, claim: str) -> list[str]:
    """Return a claim's text, or the texts in its list. Dots lead into objects, unless a claim has that very name."""
    found: object = claims
    for key in [claim] if claim in claims else claim.split("."):
        found = found.get(key) if key and isinstance(found, Mapping) else None
    return [each for each in (found if isinstance(found, list) else [found]) if each and isinstance(each, str)]
