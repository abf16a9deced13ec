"""The values that the reconciler exchanges with the components: wanted paths, observations and plans.

No segment of a stream's name starts with `_`, so a private path can never be another stream's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from headend.agent.reconcile.conversions import Conversion, ConversionReport
from headend.agent.reconcile.desired import Recording
from headend.agent.reconcile.errors import Cause, MediaError

NO_FRAME_SECONDS = 10.0  # video that has given no frame for this long has stopped
TESTED_PREFIX = "_test-"  # begins the name under which a source that is not saved runs while it is tested
# A query for RTSP. A client sends its key only when it is refused, so on an open stream it would pass for a viewer.
NOT_A_VIEWER = "reader=streamer"


def input_path(stream: str) -> str:
    """Return the private path from which ffmpeg reads a source that MediaMTX takes."""
    return f"{stream}/_in"


def alternate_path(stream: str) -> str:
    """Return the private path that a recorder alternates with the stream's own, to pull from two ingests at once."""
    return f"{stream}/_alt"


def stream_of(path: str) -> str:
    """Return the stream to which a path belongs."""
    return path.partition("/_")[0]


@dataclass(frozen=True, slots=True)
class MediaPath:
    """The settings of one MediaMTX path."""

    source: str = field(default="", repr=False)  # empty for a path that is pushed to
    on_demand: bool = False
    recording: Recording | None = None
    attempt: int = 0  # another number makes MediaMTX restart the path
    rtsp_over_udp: bool = False  # like the next, it changes only together with `attempt`
    tls_fingerprint: str = ""
    from_peer: bool = field(default=False, compare=False)  # the source is another streamer


@dataclass(frozen=True, slots=True)
class Video:
    """What has been seen of a path's video since its source last connected. Times are on the monotonic clock.

    On a path that has only sound, the frames are those of the sound.
    """

    frame_time: float | None = None  # when a frame was last seen, or None before the first
    # For how long no frame has come. Only time in which one would have been seen counts, so decide on this and not on
    # the age of `frame_time`, which also grows while the agent is paused.
    silent_seconds: float = 0.0
    leaps: tuple[float, ...] = ()  # when its time stamps last leapt ahead or back, oldest first
    width: int = 0  # this and the rest are 0 until they are known
    height: int = 0
    frame_rate: float = 0.0
    keyframe_seconds: float = 0.0
    awaits_disk: bool = False  # the path records, and no frame has reached the disk yet
    written_time: float | None = None  # when a frame was last seen on the disk
    unwritten_seconds: float = 0.0  # for how long none has reached it, counted like `silent_seconds`

    @property
    def stalled(self) -> bool:
        """Whether frames have stopped, or have not begun in the time that they may take."""
        return self.silent_seconds >= NO_FRAME_SECONDS

    @property
    def flowing(self) -> bool:
        """Whether frames arrive."""
        return self.frame_time is not None and not self.stalled


@dataclass(frozen=True, slots=True)
class ObservedPath:
    """A path as MediaMTX runs it."""

    path: MediaPath
    ready: bool = False  # the source has answered, which does not mean that it gives video
    inbound_bytes: int = 0
    error: MediaError | None = None  # why its source last failed, unless video has come since
    tracks: tuple[str, ...] = ()  # the codecs, by MediaMTX's names: "H264", "MPEG-4 Audio", "G711", "Generic"…
    video: Video = Video()
    # What MediaMTX has lately warned of, and the errors of the HLS muxer. A skipped track stays while the source does.
    warnings: tuple[MediaError, ...] = ()
    connection: str = ""  # differs each time that the path becomes ready
    readers: int = 0

    def warns_of(self, cause: Cause) -> bool:
        return any(warning.cause is cause for warning in self.warnings)


@dataclass(frozen=True, slots=True)
class ProbeResult:
    """An ingest's answer to whether it has a stream's video."""

    time: float  # when it was asked
    error: str = ""


@dataclass(frozen=True, slots=True)
class SwitchReport:
    """What the switch has seen of a stream's ingest and standby."""

    taken: str = ""  # the streamer that it takes, or took last
    errors: Mapping[str, str] = field(default_factory=dict)  # why a pull last failed, by streamer
    mismatch: str = ""  # why a recent turn needed a new connection


@dataclass(frozen=True, slots=True)
class Observations:
    """Everything that the components saw in one pass."""

    paths: Mapping[str, ObservedPath] = field(default_factory=dict)
    probes: Mapping[str, ProbeResult] = field(default_factory=dict, repr=False)  # by URL
    written: frozenset[str] = frozenset()  # of the paths asked about, those that have begun a segment
    viewers: Mapping[str, float] = field(default_factory=dict)  # when one was last let in, by stream
    viewer_counts: Mapping[str, int] = field(default_factory=dict)  # by stream
    encoders: Mapping[str, float] = field(default_factory=dict)  # when one last came with the right key, by stream
    conversions: Mapping[str, ConversionReport] = field(default_factory=dict)  # by stream
    recording_errors: Mapping[str, MediaError] = field(default_factory=dict)  # by path
    archive_errors: Mapping[str, str] = field(default_factory=dict)  # by stream
    copy_warnings: Mapping[str, str] = field(default_factory=dict)  # why a copy is incomplete, by stream
    switch_url: str = ""  # where MediaMTX pulls the streams that have a standby
    switches: Mapping[str, SwitchReport] = field(default_factory=dict)  # by stream
    silent_ingests: frozenset[str] = frozenset()  # the streams in which this machine, their standby, must stand in
    server_error: str = ""  # why MediaMTX is not running
    config_error: str = ""  # why MediaMTX cannot be given the paths of the last plan
    save_error: str = ""  # why the config cannot be saved for the next start

    def of(self, name: str, path: MediaPath) -> ObservedPath:
        """Return the state of a path. What was seen of an earlier source under the same name does not count."""
        observed = self.paths.get(name)
        same = observed is not None and (observed.path.source, observed.path.attempt) == (path.source, path.attempt)
        return observed if observed is not None and same else ObservedPath(path)


class State(StrEnum):
    """How a stream is doing on this machine."""

    STARTING = "starting"
    LIVE = "live"
    IDLE = "idle"
    FAILING = "failing"


@dataclass(frozen=True, slots=True)
class StreamPlan:
    """What one stream needs now, and how it is doing."""

    state: State
    error: str = ""
    paths: Mapping[str, MediaPath] = field(default_factory=dict)
    inbound_bytes: int = 0
    ingest: str = ""
    conversion: Conversion | None = None
    probe: str = field(default="", repr=False)  # a URL to ask about
    awaits_segment: str = ""  # a path to watch for its first segment
    warnings: tuple[str, ...] = ()  # what is lost on the way in, each with the setting that cures it
    wants_input_path: bool = False  # its encoder should push to the input path, for ffmpeg to convert
    remuxed: bool = False  # ffmpeg copies the video on its way in
    output: str = ""  # the path that has the stream's video, if that is not the stream's own
    converted_sound_tracks: int = 0  # how many sound tracks ffmpeg turns into AAC while it copies the video
