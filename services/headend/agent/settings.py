"""How an agent was started, and the ports that follow from it."""

from dataclasses import dataclass
from pathlib import Path

from headend.client import Target

LOOPBACK = "127.0.0.1"
EVERY_INTERFACE = {"0.0.0.0": LOOPBACK, "::": "::1"}  # and an address at which such a listener is reached


class StartError(Exception):
    """The agent cannot start. The message says what to change."""


@dataclass(frozen=True, slots=True)
class Ports:
    """The agent's ports, which count up from `--base-port` in this order."""

    rtsp: int
    hls: int
    rtmp: int
    srt: int
    archive: int
    api: int  # on loopback, like the next
    access: int
    webrtc: int  # WHEP over TCP, and its media over UDP
    hls_muxer: int  # on loopback: MediaMTX's HLS, which the agent serves at `hls`


@dataclass(frozen=True, slots=True)
class Settings:
    """The values of the flags of `headend agent`."""

    name: str
    inventories: tuple[Target, ...]
    renderers: tuple[Target, ...]
    data: Path
    archives: tuple[Path, ...]
    base_port: int
    host: str
    advertise: str
    copy_kbps: int = 50_000

    @property
    def ports(self) -> Ports:
        return Ports(*range(self.base_port, self.base_port + 9))

    @property
    def own_rtsp(self) -> str:
        """Where this machine's programs reach its RTSP server."""
        return address(EVERY_INTERFACE.get(self.host, self.host), self.ports.rtsp)


def address(host: str, port: int) -> str:
    """Join a host and a port, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
