"""The errors that MediaMTX reports, as values. Code decides on an error's kind and cause, and only shows its text."""

from dataclasses import dataclass
from enum import Enum, auto


class ErrorKind(Enum):
    """What failed."""

    SOURCE = auto()  # a path's source
    RECORDING = auto()  # a path's recorder
    HLS = auto()  # a path's HLS muxer
    READER = auto()  # a viewer or a peer
    CONFIG = auto()  # MediaMTX rejects its config file, or one path in it
    SERVER = auto()  # MediaMTX as a whole, which then exits
    CRASH = auto()  # MediaMTX panicked


class Cause(Enum):
    """Why it failed."""

    OTHER = auto()
    PASSWORD_REFUSED = auto()  # 401
    FORBIDDEN = auto()  # 403
    NOT_FOUND = auto()  # 404
    TRANSPORT_REFUSED = auto()  # RTSP's 461
    BAD_STATUS = auto()  # any other refusal
    UNREACHABLE = auto()  # no such host, no route to it, or nothing listens there
    TIMEOUT = auto()
    CLOSED = auto()  # the other side ended the connection
    CERTIFICATE = auto()
    WRONG_FORMAT = auto()  # it answers, but not in the format that the URL's scheme implies
    UNSUPPORTED_CODEC = auto()  # no track at all can be used
    SKIPPED_TRACK = auto()  # one track is left out
    UNDECODABLE = auto()  # packets that cannot be put together into frames
    PACKETS_LOST = auto()
    OVERSIZED_PACKETS = auto()  # RTP packets that MediaMTX has to split, which it cannot do for every codec
    SLOW_READER = auto()  # frames are dropped because their reader does not keep up
    TIME_STAMPS = auto()  # they go backwards, or drift from the clock
    LATE_SAMPLES = auto()  # the recorder drops what is older than its segment
    TRACK_DISCARDED = auto()  # it goes on doing so, because one track's clock has leapt. Only a restart ends that
    DISK_FULL = auto()


@dataclass(frozen=True, slots=True)
class MediaError:
    """One failure of MediaMTX or of one of its paths, or one of its warnings."""

    kind: ErrorKind
    text: str
    time: float = 0.0  # when it was logged, on the monotonic clock
    cause: Cause = Cause.OTHER
    repeated: bool = False  # a recorder's error that followed another
