"""A streamer's whole config, and how the renderer's responses lead from one to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from headend.v1.renderer_pb2 import Retention, StreamConfig, WatchConfigResponse


@dataclass(frozen=True, slots=True)
class Config:
    """Everything that one streamer is to run, at one version.

    Its repr leaves out the streams, which hold credentials. Successive configs share `StreamConfig` messages, so never
    change one.
    """

    streams: Mapping[str, StreamConfig] = field(default_factory=dict, repr=False)
    version: str = ""
    revision: int = 0
    cluster_id: str = ""

    def to_bytes(self) -> bytes:
        """Serialize as a `headend.v1.WatchConfigResponse` that holds a whole snapshot, credentials included."""
        return WatchConfigResponse(
            streams=self.streams.values(),
            version=self.version,
            snapshot=True,
            last_chunk=True,
            revision=self.revision,
            cluster_id=self.cluster_id,
        ).SerializeToString()

    @staticmethod
    def from_bytes(saved: bytes) -> "Config":
        """Load what `to_bytes` made. Raises ValueError for anything else, or for bytes that were cut short."""
        try:
            snapshot = WatchConfigResponse.FromString(saved)
        except DecodeError:
            raise ValueError("the saved config is damaged") from None
        if not (snapshot.snapshot and snapshot.last_chunk and snapshot.cluster_id):  # these come last
            raise ValueError("the saved config is incomplete")
        return Config().updated([snapshot]).config

    def updated(self, chunks: Sequence[WatchConfigResponse]) -> "Update":
        """Apply all the chunks of one snapshot or difference."""
        last = chunks[-1]
        sent = {stream.name: stream for chunk in chunks for stream in chunk.streams}
        changed = {name: _copy(stream) for name, stream in sent.items() if self.streams.get(name) != stream}
        if last.snapshot:
            removed = frozenset(self.streams.keys() - sent.keys())
        else:
            removed = frozenset(name for chunk in chunks for name in chunk.removed if name in self.streams)
        streams = {**self.streams, **changed}
        for name in removed:
            del streams[name]
        return Update(Config(streams, last.version, last.revision, last.cluster_id), frozenset(changed), removed)


@dataclass(frozen=True, slots=True)
class Update:
    """A whole config, and how it differs from the one before."""

    config: Config
    changed: frozenset[str]  # the streams that are new, or have other settings
    removed: frozenset[str]  # the streams to stop


def retention_of(stream: StreamConfig) -> Retention:
    """Return the instruction for the part of a stream's archive that lies outside its `holds`."""
    retention = stream.retention
    return retention.outside_holds if retention.HasField("outside_holds") else retention


def _copy(stream: StreamConfig) -> StreamConfig:
    """Copy a stream out of its response, since a reference to a part of a message keeps all of it in memory."""
    copy = StreamConfig()
    copy.CopyFrom(stream)
    return copy
