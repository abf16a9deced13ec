"""The words in which the core and MediaMTX meet: paths that are wanted, and paths that are seen.

No segment of a stream's name starts with `_`, so a private path can never be another stream's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from headend.agent.reconcile.desired import Recording


def input_path(stream: str) -> str:
    """Where the video of a transcoded stream waits for ffmpeg."""
    return f"{stream}/_in"


def spare_path(stream: str) -> str:
    """Takes turns with the stream's own path as a recorder goes from one ingest to the next."""
    return f"{stream}/_alt"


def stream_of(path: str) -> str:
    return path.partition("/_")[0]


@dataclass(frozen=True, slots=True)
class MediaPath:
    source: str = field(default="", repr=False)  # empty for a path that is pushed to
    on_demand: bool = False
    recording: Recording | None = None
    attempt: int = 0  # another number makes MediaMTX start the path afresh


@dataclass(frozen=True, slots=True)
class Seen:
    """A path as MediaMTX runs it."""

    path: MediaPath
    ready: bool = False
    inbound_bytes: int = 0
    error: str = ""  # why its source last failed, unless video has come since
    error_time: float = 0.0


@dataclass(frozen=True, slots=True)
class Probe:
    """An ingest's answer to whether it has a stream's video."""

    time: float  # when it was asked
    error: str = ""


@dataclass(frozen=True, slots=True)
class Observations:
    paths: Mapping[str, Seen] = field(default_factory=dict)
    probes: Mapping[str, Probe] = field(default_factory=dict, repr=False)  # by URL
    written: frozenset[str] = frozenset()  # of the paths asked about, those that have begun a segment
    viewers: Mapping[str, float] = field(default_factory=dict)  # when one was last let in, by stream
    encoders: Mapping[str, float] = field(default_factory=dict)  # when one last came with the right key, by stream
    transcoder_errors: Mapping[str, str] = field(default_factory=dict)  # by stream
    recording_errors: Mapping[str, str] = field(default_factory=dict)  # by path
    archive_errors: Mapping[str, str] = field(default_factory=dict)  # by stream
    server_error: str = ""  # why MediaMTX is not running

    def of(self, name: str, path: MediaPath) -> Seen:
        """What is seen of an earlier source under the same name says nothing about this one."""
        seen = self.paths.get(name)
        same = seen is not None and (seen.path.source, seen.path.attempt) == (path.source, path.attempt)
        return seen if seen is not None and same else Seen(path)


class State(StrEnum):
    STARTING = "starting"
    LIVE = "live"
    IDLE = "idle"
    FAILING = "failing"


@dataclass(frozen=True, slots=True)
class Step:
    """What one stream needs now, and how it is doing."""

    state: State
    error: str = ""
    paths: Mapping[str, MediaPath] = field(default_factory=dict)
    inbound_bytes: int = 0
    ingest: str = ""
    transcoding: bool = False
    probe: str = field(default="", repr=False)  # a URL to ask about
    awaits_segment: str = ""  # a path to watch for its first segment
