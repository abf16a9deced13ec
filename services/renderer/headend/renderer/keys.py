"""The keys of one stream, derived from the cluster's secret, so every replica gives the same and none is stored."""

import hmac
from base64 import urlsafe_b64encode
from enum import Enum
from functools import lru_cache

_KEY_BYTES = 18  # a multiple of 3, so the text needs no padding


class Purpose(bytes, Enum):
    PEER = b"peer"
    ARCHIVE = b"archive"
    PUBLISH = b"publish"


def derive_key(secret: bytes, purpose: Purpose, stream: str) -> str:
    """URL-safe text. Without a secret there is no key, because anybody could work it out."""
    if not secret:
        return ""
    return urlsafe_b64encode(signature(secret, purpose + b" " + stream.encode())[:_KEY_BYTES]).decode()


def signature(secret: bytes, message: bytes) -> bytes:
    """Not `hmac.digest`, which lets go of the GIL: beside a busy thread, each call would wait milliseconds for it."""
    mac = _keyed(secret).copy()
    mac.update(message)
    return mac.digest()


@lru_cache(maxsize=1)
def _keyed(secret: bytes) -> hmac.HMAC:
    return hmac.new(secret, digestmod="sha256")
