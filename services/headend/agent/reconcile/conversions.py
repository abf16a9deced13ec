"""What ffmpeg is to do for a stream, and what came of it."""

from dataclasses import dataclass, field

from headend.model.stream import SourceOptions, Transcode


@dataclass(frozen=True, slots=True)
class Conversion:
    """One job for ffmpeg: it publishes to the stream's own path, with AAC sound and repaired time stamps."""

    source: str = field(default="", repr=False)  # empty to read the stream's input path
    options: SourceOptions = field(default_factory=SourceOptions)
    transcode: Transcode | None = None  # None copies the video
    attempt: int = 0  # another number starts it again
    unless_plain: bool = False  # if MediaMTX can take all of the source, that is only reported
    without_sound: bool = False
    copies_sound: bool = False  # it is all AAC, and comes with the description that RTSP needs and MPEG-TS lacks


@dataclass(frozen=True, slots=True)
class ConversionReport:
    """How a conversion is doing."""

    conversion: Conversion
    error: str = ""  # why it last stopped, unless it has put out video since
    plain: bool = False  # MediaMTX can take all of the source, so ffmpeg does not run
