"""How large a receive buffer a UDP source gets. A keyframe comes in one burst, and what does not fit is lost."""

import logging
import socket
from contextlib import suppress
from functools import cache

log = logging.getLogger(__name__)

WANTED_BYTES = 4 * 2**20


@cache
def granted_bytes() -> int:
    """Return as much of `WANTED_BYTES` as the kernel allows, and warn once if that is less.

    MediaMTX exits when it is told to ask for more than it gets.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        with suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WANTED_BYTES)
        granted = probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux reports twice what it granted
    if granted < WANTED_BYTES:
        advice = f"raise the limit with `sysctl -w net.core.rmem_max={WANTED_BYTES}` and restart the agent"
        log.warning("UDP buffers are limited to %d KiB, so UDP sources may lose packets: %s", granted // 1024, advice)
    return min(granted, WANTED_BYTES)
