"""What a machine is to do for one stream."""

from dataclasses import dataclass, field

from headend.model.layout import Role
from headend.model.stream import NO_SOURCE_OPTIONS, SourceOptions, Transcode


@dataclass(frozen=True, slots=True)
class Recording:
    """Where a stream is recorded, and in segments of what length."""

    folder: str
    segment_seconds: float


@dataclass(frozen=True, slots=True)
class DesiredStream:
    """One stream's role and settings on this machine. Its repr leaves out the sources and the keys."""

    name: str
    role: Role
    sources: tuple[str, ...] = field(default=(), repr=False)
    transcode: Transcode | None = None
    ingest: str = ""  # the streamer to pull from
    ingest_url: str = ""
    recording: Recording | None = None
    play_token: str = field(default="", repr=False)
    publish_key: str = field(default="", repr=False)
    peer_key: str = field(default="", repr=False)
    recorded_elsewhere: bool = False  # for an ingest: the stream records, and other machines serve its archive
    config_error: str = ""  # what this machine cannot do of what the config asks
    source_options: SourceOptions = NO_SOURCE_OPTIONS
    ingest_hls_url: str = ""  # for an edge of a stream with renditions: where it fetches their HLS
    link_keys: tuple[bytes, ...] = field(default=(), repr=False)
    standby_wanted: bool = False  # it is pulled through the switch, also while it has no standby
    standby: str = ""  # the other streamer to pull from, with addresses like those of `ingest`
    standby_url: str = ""
    standby_hls_url: str = ""
    other_publish_keys: tuple[str, ...] = field(default=(), repr=False)  # accepted too, during a rotation
    stand_in_recording: Recording | None = None  # for a standby: how it records while the ingest is silent
