"""The keys of one stream, derived from the cluster's secret, so every replica gives the same and none is stored."""

from base64 import urlsafe_b64encode
from enum import Enum
from functools import lru_cache
from hashlib import blake2b

from headend.links import signing_key
from headend.v1.stream_pb2 import Stream

_KEY_BYTES = 18  # a multiple of 3, so the text needs no padding


class Purpose(bytes, Enum):
    """Says what a key opens. Each purpose gives another key, so that holding one grants no other."""

    PEER = b"peer"
    ARCHIVE = b"archive"
    PUBLISH = b"publish"
    PLAY = b"play"


def derive_key(secret: bytes, purpose: Purpose, stream: str) -> str:
    """Returns a key as URL-safe text. Without a secret there is no key, because anybody could work it out."""
    if not secret:
        return ""
    return urlsafe_b64encode(signature(secret, purpose + b" " + stream.encode())[:_KEY_BYTES]).decode()


def play_token(stream: Stream, secret: bytes) -> str:
    """Returns what opens live video besides a link. A private stream always has one, which no viewer is told."""
    return stream.play_token or (derive_key(secret, Purpose.PLAY, stream.name) if stream.private else "")


@lru_cache(maxsize=1)
def link_keys(secret: bytes) -> tuple[bytes, ...]:
    """Returns the public keys that check links."""
    return (signing_key(secret).public,) if secret else ()


def signature(secret: bytes, message: bytes) -> bytes:
    """Keyed BLAKE2b, which is a MAC as it stands (RFC 7693), at a third of the cost of an HMAC."""
    mac = _keyed(secret).copy()
    mac.update(message)
    return mac.digest()


@lru_cache(maxsize=1)
def _keyed(secret: bytes) -> blake2b:
    return blake2b(key=blake2b(secret).digest(), digest_size=32)  # hashed, because a key has at most 64 bytes
