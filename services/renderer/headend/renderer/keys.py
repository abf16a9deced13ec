"""The keys of one stream, derived from the cluster's secret, so every replica gives the same and none is stored."""

import hmac
from base64 import urlsafe_b64encode
from enum import Enum

_KEY_BYTES = 18  # a multiple of 3, so the text needs no padding


class Purpose(bytes, Enum):
    PEER = b"peer"
    ARCHIVE = b"archive"
    PUBLISH = b"publish"


def derive_key(secret: bytes, purpose: Purpose, stream: str) -> str:
    """URL-safe text. Without a secret there is no key, because anybody could work it out."""
    if not secret:
        return ""
    return urlsafe_b64encode(hmac.digest(secret, purpose + b" " + stream.encode(), "sha256")[:_KEY_BYTES]).decode()
