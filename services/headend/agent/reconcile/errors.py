"""The errors that MediaMTX reports, as values. Code decides on an error's kind, and only shows its text."""

from dataclasses import dataclass
from enum import Enum, auto


class ErrorKind(Enum):
    """What failed."""

    SOURCE = auto()  # a path's source
    RECORDING = auto()  # a path's recorder
    CONFIG = auto()  # MediaMTX rejects its config file, or one path in it
    SERVER = auto()  # MediaMTX as a whole, which then exits
    CRASH = auto()  # MediaMTX panicked


@dataclass(frozen=True, slots=True)
class MediaError:
    """One failure of MediaMTX or of one of its paths."""

    kind: ErrorKind
    text: str
    time: float = 0.0  # when it was logged, on the monotonic clock
