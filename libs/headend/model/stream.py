"""A stream's settings, as an operator declares them."""

from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from typing import final

from headend.model.values import value_class

PUBLISH_SOURCE = "publish://"
PUSH_NEEDS_CONVERSION = "push_needs_conversion"  # the code of the warning that sends an encoder to `NAME/_in`


class Device(StrEnum):
    """Names the hardware that transcodes."""

    CPU = "cpu"
    GPU = "gpu"


class VideoCodec(StrEnum):
    """Names the codec that a transcode puts out."""

    H264 = "h264"
    H265 = "h265"


class RtspTransport(StrEnum):
    """Names how an RTSP source sends its packets."""

    TCP = "tcp"
    UDP = "udp"


class WhenFull(StrEnum):
    """Names what happens to a stream's recordings when their disk is full."""

    KEEP = "keep"
    OVERWRITE = "overwrite"


class Preemption(StrEnum):
    """Names what may give way when a stream's ingest has no place under the stream or network limits."""

    NONE = "none"
    MOVE = "move"
    STOP = "stop"


@dataclass(frozen=True, slots=True)
class SourceOptions:
    """How the ingest reads a stream's sources. Its repr leaves out the headers, which an origin may treat as keys."""

    user_agent: str = field(default="", repr=False)
    referer: str = field(default="", repr=False)
    rtsp_transport: RtspTransport | None = None  # None is TCP, and UDP if the source refuses that
    program: int | None = None  # the service ID in an MPEG-TS of several programmes
    tls_fingerprint: str = ""  # SHA-256, as 64 lower-case hex digits


@dataclass(frozen=True, slots=True)
class Channel:
    """How a channel list shows a stream. The number is text because of numbers such as 7.1."""

    id: str = ""
    number: str = ""
    logo_url: str = ""
    group: str = ""


NO_SOURCE_OPTIONS = SourceOptions()
NO_CHANNEL = Channel()


@dataclass(frozen=True, slots=True)
class Rendition:
    """One of the sizes to which a stream is transcoded."""

    height: int
    video_kbps: int


@dataclass(frozen=True, slots=True)
class Transcode:
    """How the ingest re-encodes. A setting left as None follows the source."""

    device: Device = Device.CPU
    video_codec: VideoCodec = VideoCodec.H264
    video_kbps: int | None = None
    width: int | None = None
    height: int | None = None
    fps: int | None = None
    audio_kbps: int | None = None
    renditions: tuple[Rendition, ...] = ()  # the first is the one that is recorded


@dataclass(frozen=True, slots=True)
class Dvr:
    """Says how long a stream's recordings are kept, and on how many further streamers."""

    retention: timedelta = timedelta(days=7)
    backups: int = 0
    when_full: WhenFull = WhenFull.KEEP


@final
@value_class
class Stream:
    """Holds a stream's settings. Its repr leaves out the sources, the token and the key, so that no log shows them."""

    name: str
    title: str = ""
    namespace: str = ""
    labels: tuple[str, ...] = ()
    sources: tuple[str, ...] = field(default=(), repr=False)
    disabled: bool = False
    priority: int = 0
    transcode: Transcode | None = None
    dvr: Dvr | None = None
    bitrate_kbps: int = 4000
    cpu_percent: float | None = None
    play_token: str = field(default="", repr=False)
    publish_key: str = field(default="", repr=False)
    source_options: SourceOptions = NO_SOURCE_OPTIONS
    channel: Channel = NO_CHANNEL
    private: bool = False
    standby: bool = False
    preemption: Preemption = Preemption.NONE

    @property
    def expected_cpu_percent(self) -> float:
        """The share of a machine that the ingest should cost: as declared, or else a default."""
        if self.cpu_percent is not None:
            return self.cpu_percent
        if self.transcode is None:
            return 0.1
        return (10.0 if self.transcode.device is Device.CPU else 0.1) * (len(self.transcode.renditions) or 1)
