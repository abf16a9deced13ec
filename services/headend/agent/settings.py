"""How an agent was started, and the ports that follow from it."""

from dataclasses import dataclass, field, replace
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
    access: int  # also the switch's RTSP
    webrtc: int  # WHEP over TCP, and its media over UDP
    hls_muxer: int  # on loopback: MediaMTX's HLS, which the agent serves at `hls`
    own_rtsp: int  # on loopback, and only with TLS: plain RTSP for this machine's programs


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
    media_cert: Path | None = None
    media_key: Path | None = None
    media_ca: Path | None = None
    srt_passphrase: str = field(default="", repr=False)
    webrtc: bool = True  # False when its port is taken
    other_muxer_port: int = 0  # in place of `Ports.hls_muxer`, when that is taken

    @property
    def tls(self) -> bool:
        return self.media_cert is not None

    @property
    def certificate_copy(self) -> Path:
        """The file from which MediaMTX reads the certificate and its key."""
        return self.data / "mediamtx" / "certificate.pem"

    def url(self, scheme: str, port: int) -> str:
        """Return where others reach a port, with the scheme's secure form if the machine has TLS."""
        return f"{scheme}{'s' if self.tls else ''}://{address(self.advertise, port)}"

    @property
    def ports(self) -> Ports:
        ports = Ports(*range(self.base_port, self.base_port + 10))
        return replace(ports, hls_muxer=self.other_muxer_port or ports.hls_muxer)

    @property
    def own_rtsp(self) -> str:
        """Where this machine's programs reach its RTSP server, without TLS."""
        if self.tls:
            return address(LOOPBACK, self.ports.own_rtsp)
        return address(EVERY_INTERFACE.get(self.host, self.host), self.ports.rtsp)


def address(host: str, port: int) -> str:
    """Join a host and a port, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
