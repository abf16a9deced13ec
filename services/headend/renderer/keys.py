"""The keys of streams and of links.

Each is derived from the cluster's secret and a version, so every replica gives the same and none is stored.
"""

from base64 import urlsafe_b64encode
from enum import Enum
from functools import lru_cache
from hashlib import blake2b

from headend.links import SigningKey, signing_key
from headend.v1.events_pb2 import ClusterRecord, StreamRecord
from headend.v1.keys_pb2 import KeyVersions
from headend.v1.renderer_pb2 import StreamConfig
from headend.v1.stream_pb2 import Stream

_KEY_BYTES = 18  # a multiple of 3, so the text needs no padding

_Versions = tuple[int, ...]  # the one that is given out, and then the others that are accepted


class Purpose(bytes, Enum):
    """Says what a key opens. Each purpose gives another key, so that holding one grants no other."""

    PEER = b"peer"
    ARCHIVE = b"archive"
    PUBLISH = b"publish"
    PLAY = b"play"


class Keys:
    """Derives the cluster's keys. Without a secret there are none, because anybody could work them out."""

    def __init__(self, secret: bytes = b"") -> None:
        self.secret = secret
        self._link: _Versions = (0,)
        self._first: dict[str, int] = {}  # by stream, unless it is 0
        self._rotated: dict[str, dict[Purpose, _Versions]] = {}

    def take_cluster(self, record: ClusterRecord) -> bool:
        """Tells whether any key has changed."""
        before = self.secret, self._link
        self.secret, self._link = record.secret, _versions(record.link_key)
        return (self.secret, self._link) != before

    def take_stream(self, name: str, record: StreamRecord | None) -> None:
        if record is None or not record.HasField("key_versions"):
            self._first.pop(name, None)
            self._rotated.pop(name, None)
            return
        versions = record.key_versions
        self._first[name] = _shared(versions.first)
        if versions.HasField("archive") or versions.HasField("publish"):
            rotated = ((Purpose.ARCHIVE, versions.archive), (Purpose.PUBLISH, versions.publish))
            self._rotated[name] = {purpose: _versions(each) for purpose, each in rotated if each.ByteSize()}
        elif self._rotated:
            self._rotated.pop(name, None)

    def of(self, purpose: Purpose, name: str) -> str:
        """Returns the key that is given out and presented, as URL-safe text."""
        rotated = self._rotated.get(name)
        version = rotated[purpose][0] if rotated and purpose in rotated else self._first.get(name, 0)
        return self._derive(purpose, name, version)

    def others(self, purpose: Purpose, name: str) -> list[str]:
        """Returns the keys that are accepted too, during a rotation."""
        if not (rotated := self._rotated.get(name)):
            return []
        return [self._derive(purpose, name, version) for version in rotated.get(purpose, ())[1:]]

    def serve_archive(self, config: StreamConfig) -> None:
        """Has a streamer serve the archive that the config names, to whoever has one of its keys."""
        config.serve_archive, config.archive_key = True, self.of(Purpose.ARCHIVE, config.name)
        if self._rotated:
            config.other_archive_keys[:] = self.others(Purpose.ARCHIVE, config.name)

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

    def _derive(self, purpose: Purpose, name: str, version: int) -> str:
        if not self.secret:
            return ""
        message = purpose + b" " + (f"{name} {version}" if version else name).encode()  # no name has a space
        return urlsafe_b64encode(signature(self.secret, message)[:_KEY_BYTES]).decode()


def _versions(versions: KeyVersions) -> _Versions:
    coming = [versions.next] if versions.next else []
    return tuple(dict.fromkeys([versions.current, *coming, *(each.version for each in versions.expiring)]))


@lru_cache(maxsize=64)
def _shared(version: int) -> int:
    """The streams of one apply have the same version, and need not each hold a number."""
    return version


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
