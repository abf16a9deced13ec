"""The settings that decide placement and that an older client does not know.

Such a client reads a stream or a streamer and writes it back whole, without them. So a write that leaves one of them
absent keeps the stored value, and a client that means the default says so with `stated`.
"""

from typing import TypeVar

from headend.v1.stream_pb2 import PREEMPTION_NONE, Stream
from headend.v1.streamer_pb2 import Streamer

M = TypeVar("M", Stream, Streamer)


def unstated(message: Stream | Streamer) -> tuple[str, ...]:
    """Returns the names of those settings that the message leaves absent."""
    if isinstance(message, Streamer):
        return () if message.HasField("zone") else ("zone",)
    if message.HasField("standby"):
        return () if message.preemption else ("preemption",)
    return ("standby",) if message.preemption else ("standby", "preemption")


def stated(message: M) -> M:
    """Writes the default of each of those settings that is absent, and returns the message."""
    if isinstance(message, Streamer):
        message.zone = message.zone
    else:
        message.standby, message.preemption = message.standby, message.preemption or PREEMPTION_NONE
    return message
