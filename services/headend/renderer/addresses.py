"""Where peers and viewers reach a streamer, from what the operator set and what the machine reported."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from headend.model.urls import without_credentials
from headend.v1.streamer_pb2 import Streamer

_RTSP = ("rtsp://", "rtsps://")
_HLS = ("http://", "https://")
_RTMP = ("rtmp://", "rtmps://")
_SRT = ("srt://",)
_PLAIN_PORTS = {"rtsp": 554, "http": 80, "rtmp": 1935}


class PeerAddress(NamedTuple):
    """Holds the URLs at which other streamers reach a machine: its base, its RTSP server and its archive."""

    url: str = ""
    rtsp_url: str = ""
    archive_url: str = ""


class PublicAddress(NamedTuple):
    """Holds the URL to which a stream's name is appended, for each protocol. It is empty if not offered."""

    rtsp: str = ""
    hls: str = ""
    rtmp: str = ""
    srt: str = ""


class ViewAddress(NamedTuple):
    """Holds the base URLs of the viewers' routes and of WebRTC. Each is empty if the agent does not offer it."""

    view: str = ""
    whep: str = ""


def addresses_of(streamer: Streamer) -> tuple[PeerAddress, str, PublicAddress, ViewAddress]:
    """Returns what the four functions below do. It is cached, since most records of a machine change no address."""
    return _addresses(streamer.private_url, streamer.public_url, streamer.status.endpoints.SerializeToString())


@lru_cache(maxsize=8192)
def _addresses(private: str, public: str, endpoints: bytes) -> tuple[PeerAddress, str, PublicAddress, ViewAddress]:
    streamer = Streamer(private_url=private, public_url=public)
    streamer.status.endpoints.MergeFromString(endpoints)
    return peer_address(streamer), peer_hls_url(streamer), public_address(streamer), view_address(streamer)


def peer_address(streamer: Streamer) -> PeerAddress:
    """Returns where peers reach the streamer. What the operator declared wins over what the machine reported."""
    reported = streamer.status.endpoints
    declared = without_credentials(streamer.private_url or streamer.public_url)
    return PeerAddress(
        declared or without_credentials(reported.rtsp_url),
        _secured(declared, reported.rtsp_url)
        if _has_scheme(declared, _RTSP)
        else _on_host_of(declared, reported.rtsp_url),
        _on_host_of(declared, reported.archive_url),
    )


def peer_hls_url(streamer: Streamer) -> str:
    """Returns where edges reach the streamer's HLS port."""
    declared = without_credentials(streamer.private_url or streamer.public_url)
    return _on_host_of(declared, streamer.status.endpoints.hls_url)


def public_address(streamer: Streamer) -> PublicAddress:
    """Returns where viewers reach the streamer: the public URL, else what it reported, else the private URL."""
    public, private, reported = (
        without_credentials(streamer.public_url),
        without_credentials(streamer.private_url),
        streamer.status.endpoints,
    )

    def base(schemes: tuple[str, ...], endpoint: str) -> str:
        if _has_scheme(public, schemes):
            url = _secured(public, endpoint)
        else:
            url = _on_host_of(public, endpoint) or (private if not public and _has_scheme(private, schemes) else "")
        return url.rstrip("/")

    return PublicAddress(
        base(_RTSP, reported.rtsp_url),
        base(_HLS, reported.hls_url),
        base(_RTMP, reported.rtmp_url),
        base(_SRT, reported.srt_url),
    )


def view_address(streamer: Streamer) -> ViewAddress:
    """Returns what the machine reported, on the host of its public URL if it has one."""
    public, reported = without_credentials(streamer.public_url), streamer.status.endpoints
    urls = (_on_host_of(public, endpoint).rstrip("/") for endpoint in (reported.view_url, reported.whep_url))
    return ViewAddress(*(url if _has_scheme(url, _HLS) else "" for url in urls))


def _has_scheme(url: str, schemes: tuple[str, ...]) -> bool:
    return url.lower().startswith(schemes)


def _secured(declared: str, endpoint: str) -> str:
    """Returns a declared plain URL in its secure form if the machine reports TLS, so that turning it on needs no edit.

    An HTTP URL with another port than the machine's is left alone, since it names a proxy or a CDN.
    """
    try:
        parts, reported = urlsplit(declared), urlsplit(endpoint)
        port = parts.port or _PLAIN_PORTS.get(parts.scheme)
        if reported.scheme != f"{parts.scheme}s" or (parts.scheme == "http" and port != reported.port):
            return declared
    except ValueError:
        return declared
    netloc = parts.netloc if parts.port else f"{parts.netloc.rstrip(':')}:{port}"
    return parts._replace(scheme=reported.scheme, netloc=netloc).geturl()


def _on_host_of(declared: str, endpoint: str) -> str:
    """Returns the reported endpoint, with its host replaced by the declared one if there is any."""
    if not (declared and endpoint):
        return without_credentials(endpoint)
    try:
        host, parts = urlsplit(declared).hostname or "", urlsplit(endpoint)
        port = f":{parts.port}" if parts.port else ""
    except ValueError:  # a machine may report any text
        return ""
    return parts._replace(netloc=(f"[{host}]" if ":" in host else host) + port).geturl()
