"""Serializes the fields of a `StreamConfig` one by one, which costs a fraction of building the message.

A message is the concatenation of its fields. Joined in the order of their numbers, they give the very bytes that the
library would, which matters because a config's version is a hash of them.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from google.protobuf.message import Message

from headend.renderer.addresses import PeerAddress
from headend.v1.layout_pb2 import Role
from headend.v1.renderer_pb2 import Peer, StreamConfig, WatchConfigResponse

_LENGTH_DELIMITED = 2  # the wire type of text, bytes and messages
_SHORT = 128  # a smaller length takes one byte
_LONGEST_KEPT = 2_048


def _varint(number: int) -> bytes:
    return bytes([number]) if number < _SHORT else bytes([number % _SHORT + _SHORT]) + _varint(number // _SHORT)


class Field(dict[int, bytes]):
    """Makes a field, or one element of it, from UTF-8 text or from a serialized message.

    It also maps the length of a value to the bytes that go before it, for the fields that every entry has.
    """

    def __init__(self, name: str, kind: type[Message] = StreamConfig) -> None:
        field = kind.DESCRIPTOR.fields_by_name[name]
        self._tag = _varint(field.number << 3 | _LENGTH_DELIMITED)
        if not (field.has_presence or field.is_repeated):
            self[0] = b""  # empty text is left out

    def __missing__(self, length: int) -> bytes:
        prefix = self._tag + _varint(length)
        if length <= _LONGEST_KEPT:
            self[length] = prefix
        return prefix

    def of(self, value: bytes) -> bytes:
        return self[len(value)] + value

    def of_all(self, elements: Iterable[bytes]) -> bytes:
        return b"".join(map(self.of, elements))


ENTRY = Field("streams", WatchConfigResponse)
NAME = Field("name")
SOURCE = Field("sources")
TRANSCODE = Field("transcode")
INGEST = Field("ingest")
RETENTION = Field("retention")
ARCHIVE_PEER = Field("archive_peers")
PLAY_TOKEN = Field("play_token")
PUBLISH_KEY = Field("publish_key")
PEER_KEY = Field("peer_key")
ARCHIVE_KEY = Field("archive_key")
SOURCE_OPTIONS = Field("source_options")
HEALING = Field("healing")
LINK_KEY = Field("link_keys")
STANDBY = Field("standby")
OTHER_ARCHIVE_KEY = Field("other_archive_keys")
OTHER_PUBLISH_KEY = Field("other_publish_keys")

ROLES = {role: StreamConfig(role=role).SerializeToString() for role in Role.values()}
ON_DEMAND = StreamConfig(on_demand=True).SerializeToString()
RECORD = StreamConfig(record=True).SerializeToString()
SERVE_ARCHIVE = StreamConfig(serve_archive=True).SerializeToString()
STANDBY_WANTED = StreamConfig(standby_wanted=True).SerializeToString()
RECORD_WHEN_STANDING_IN = StreamConfig(record_when_standing_in=True).SerializeToString()


class PeerFields(NamedTuple):
    """Holds each field in which an entry may name one machine. An edge's come without its HLS address, and with it."""

    message: bytes  # the `Peer` within `archive_peer`
    archive_peer: bytes
    ingest: bytes
    standby: bytes
    ingest_of_edge: tuple[bytes, bytes]
    standby_of_edge: tuple[bytes, bytes]


@lru_cache(maxsize=16_384)
def peer_fields(streamer: str, address: PeerAddress, hls_url: str) -> PeerFields:
    peer = Peer(streamer=streamer, url=address.url, rtsp_url=address.rtsp_url)
    live = peer.SerializeToString()
    peer.archive_url = address.archive_url
    whole = peer.SerializeToString()
    peer.hls_url = hls_url
    with_hls = peer.SerializeToString()
    return PeerFields(
        whole,
        ARCHIVE_PEER.of(whole),
        INGEST.of(live),
        STANDBY.of(live),
        (INGEST.of(whole), INGEST.of(with_hls)),
        (STANDBY.of(whole), STANDBY.of(with_hls)),
    )
