"""The keys of streams and of links.

Each is derived from the cluster's secret and a version, so every replica gives the same and none is stored.
"""

from binascii import b2a_base64
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from hashlib import blake2b
from typing import Literal

from headend.links import SigningKey, signing_key
from headend.v1.events_pb2 import ClusterRecord
from headend.v1.keys_pb2 import KeyVersions, StreamKeyVersions
from headend.v1.renderer_pb2 import StreamConfig
from headend.v1.stream_pb2 import Stream

_KEY_BYTES = 18  # a multiple of 3, so the text needs no padding
_URL_SAFE = bytes.maketrans(b"+/", b"-_")

_Versions = tuple[int, ...]  # the one that is given out, and then the others that are accepted


class Purpose(bytes, Enum):
    """Says what a key opens. Each purpose gives another key, so that holding one grants no other."""

    PEER = b"peer"
    ARCHIVE = b"archive"
    PUBLISH = b"publish"
    PLAY = b"play"


_ROTATED_IN: dict[Purpose, Literal["archive", "publish"]] = {Purpose.ARCHIVE: "archive", Purpose.PUBLISH: "publish"}


class Keys:
    """Derives the cluster's keys. Without a secret there are none, because anybody could work them out."""

    def __init__(
        self, secret: bytes = b"", versions_of: Callable[[str], StreamKeyVersions] = lambda _: StreamKeyVersions()
    ) -> None:
        self.secret, self._mac = secret, _keyed(secret)
        self._link: _Versions = (0,)
        self._versions_of = versions_of

    def take_cluster(self, record: ClusterRecord) -> bool:
        """Tells whether any key has changed."""
        before = self.secret, self._link
        self.secret, self._link = record.secret, _versions(record.link_key)
        self._mac = _keyed(self.secret)
        return (self.secret, self._link) != before

    def of(self, purpose: Purpose, name: str) -> str:
        """Returns the key that is given out and presented, as URL-safe text."""
        return self.accepted(purpose, name.encode(), self._versions_of(name))[0].decode()

    def others(self, purpose: Purpose, name: str) -> list[str]:
        """Returns the keys that are accepted too, during a rotation."""
        return [key.decode() for key in self.accepted(purpose, name.encode(), self._versions_of(name))[1:]]

    def accepted(self, purpose: Purpose, name: bytes, versions: StreamKeyVersions) -> list[bytes]:
        """Returns the key that is given out and then the others, for a caller that has the stream's versions."""
        field = _ROTATED_IN.get(purpose)
        if field and versions.HasField(field) and (rotated := getattr(versions, field)).ByteSize():
            return [self.derive(purpose, name, version) for version in _versions(rotated)]
        return [self.derive(purpose, name, versions.first)]

    def derive(self, purpose: Purpose, name: bytes, version: int) -> bytes:
        if not self.secret:
            return b""
        mac = self._mac.copy()  # as `signature` does, without the call
        mac.update(b"%b %b %d" % (purpose, name, version) if version else purpose + b" " + name)  # no name has a space
        return b2a_base64(mac.digest()[:_KEY_BYTES], newline=False).translate(_URL_SAFE)

    def serve_archive(self, config: StreamConfig) -> None:
        """Has a streamer serve the archive that the config names, to whoever has one of its keys."""
        key, *others = self.accepted(Purpose.ARCHIVE, config.name.encode(), self._versions_of(config.name))
        config.serve_archive, config.archive_key = True, key.decode()
        config.other_archive_keys[:] = map(bytes.decode, others)

    def publish_key(self, stream: Stream) -> str:
        return stream.publish_key or self.of(Purpose.PUBLISH, stream.name)

    def other_publish_keys(self, stream: Stream) -> list[str]:
        return [] if stream.publish_key else self.others(Purpose.PUBLISH, stream.name)

    def play_token(self, stream: Stream) -> str:
        """Returns what opens live video besides a link. A private stream always has one, which no viewer is told."""
        return stream.play_token or (self.of(Purpose.PLAY, stream.name) if stream.private else "")

    def signing_key(self) -> SigningKey:
        """Returns the key that signs links. Raises ValueError without a secret."""
        return signing_key(self.secret, self._link[0])

    @property
    def link_keys(self) -> tuple[bytes, ...]:
        """The public keys that check links."""
        return _public_keys(self.secret, self._link)


def _versions(versions: KeyVersions) -> _Versions:
    coming = [versions.next] if versions.next else []
    return tuple(dict.fromkeys([versions.current, *coming, *(each.version for each in versions.expiring)]))


@lru_cache(maxsize=1)
def _public_keys(secret: bytes, versions: _Versions) -> tuple[bytes, ...]:
    return tuple(signing_key(secret, version).public for version in versions if secret)


def signature(secret: bytes, message: bytes) -> bytes:
    """Keyed BLAKE2b, which is a MAC as it stands (RFC 7693), at a third of the cost of an HMAC."""
    mac = _keyed(secret).copy()
    mac.update(message)
    return mac.digest()


@lru_cache(maxsize=1)
def _keyed(secret: bytes) -> blake2b:
    return blake2b(key=blake2b(secret).digest(), digest_size=32)  # hashed, because a key has at most 64 bytes
