"""The text of a token: making one, reading one as people save it, and the hash by which it is known."""

import hashlib
import re
import secrets
from enum import StrEnum

JOIN_PREFIX = "headend_join_"
SHORTEST, LONGEST = 16, 512
LONGEST_JWT = 7_000  # it must fit in the 8 KiB of a header, and of gRPC's metadata

_MADE = re.compile(r"headend_[a-z]+_[0-9a-f]{32}")
_JWT = re.compile(r"e[wy][\w-]+\.[\w-]+\.[\w-]*", re.ASCII)
_TEXT = re.compile(r"[!-~]*")


class TokenRole(StrEnum):
    """The kinds of token. `headend.access.rules` says what each may call."""

    ADMIN = "admin"
    READ_ONLY = "read-only"
    STREAMER = "streamer"
    JOIN = "join"
    OPERATOR = "operator"
    ORCHESTRATOR = "orchestrator"
    VIEWER = "viewer"


def with_article(role: TokenRole) -> str:
    return f"{'an' if role[0] in 'aeiou' else 'a'} {role}"


def new_token(role: str) -> str:
    """Make a random token.

    The role in its text grants nothing: it tells people, secret scanners and the agent what they hold.
    """
    return f"headend_{role.replace('-', '')}_{secrets.token_hex(24)}"


def is_api_token(text: str) -> bool:
    """Tell whether the text holds what `new_token` makes, so that even a revoked one is not passed on."""
    return bool(_MADE.search(text))


def is_jwt(text: str) -> bool:
    """Tell whether the text has the form of a JSON Web Token, which is what an OpenID Connect provider gives."""
    return bool(_JWT.fullmatch(text))


def valid_token(text: str) -> str:
    """Return the token without surrounding space, or raise a ValueError that holds no part of the text."""
    token = text.strip()
    if not _TEXT.fullmatch(token):
        raise ValueError("must be one word of ASCII letters, digits and punctuation")
    longest = LONGEST_JWT if is_jwt(token) else LONGEST
    if not SHORTEST <= len(token) <= longest:
        raise ValueError(f"must be {SHORTEST} to {longest:,} characters long")
    return token


def digest(token: str) -> bytes:
    """Hash a token. It is random, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def token_id(hashed: bytes) -> str:
    return hashed[:8].hex()
