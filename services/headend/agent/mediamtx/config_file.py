"""MediaMTX's configuration file."""

import json
from collections.abc import Mapping

from headend.agent.reconcile.paths import NOT_A_VIEWER, MediaPath
from headend.agent.settings import EVERY_INTERFACE, LOOPBACK, Settings, address
from headend.agent.udp_buffers import granted_bytes

_LISTENERS_OFF = dict.fromkeys(("api", "rtsp", "rtmp", "hls", "srt", "webrtc", "playback", "metrics", "pprof"), False)
_PATH_DEFAULTS = {
    "overridePublisher": False,
    "rtspTransport": "tcp",
    "recordFormat": "fmp4",
    "recordPartDuration": "500ms",  # what a crash can lose
    "recordDeleteAfter": "0s",  # only the agent deletes
}
_UNLIMITED_READERS = 1_000_000_000
# For each reader. A keyframe is queued all at once, so it must fit: this is 5.9 MB. An empty queue takes 64 KiB.
_QUEUED_PACKETS = 4096


def marker_path(generation: int) -> str:
    """Return the name of an unusable path that marks one config file. Once MediaMTX lists it, it has read the file."""
    return f"_generation/{generation}"


def render_config(settings: Settings, paths: Mapping[str, MediaPath], generation: int) -> bytes:
    """Return the config file with which MediaMTX serves `paths`."""
    host, ports = settings.host, settings.ports
    servers = {
        "writeQueueSize": _QUEUED_PACKETS,
        "udpReadBufferSize": granted_bytes(),
        "authMethod": "http",
        "authHTTPAddress": f"http://{address(LOOPBACK, ports.access)}/",
        "authHTTPExclude": [],
        "api": True,
        "apiAddress": address(LOOPBACK, ports.api),
        "apiAllowOrigins": [],
        "rtsp": True,
        "rtspAddress": address(host, ports.rtsp),
        "rtspTransports": ["tcp"],
        "hls": True,
        "hlsAddress": address(LOOPBACK, ports.hls_muxer),  # without TLS: viewers reach `headend.agent.hls`
        "hlsVariant": "fmp4",  # Apple's players refuse the low-latency one without TLS
        "rtmp": True,
        "rtmpAddress": address(host, ports.rtmp),
        "srt": True,
        "srtAddress": address(host, ports.srt),
    }
    entries = {name: _entry(path) | _srt_passphrases(settings.srt_passphrase, path) for name, path in paths.items()}
    return _encoded(servers | _webrtc(settings) | _tls(settings), {marker_path(generation): {}} | entries)


def _webrtc(settings: Settings) -> dict[str, object]:
    """Return WebRTC's settings. It asks no STUN server: the machine offers the addresses that it was given."""
    listener = address(settings.host, settings.ports.webrtc)
    return {
        "webrtc": settings.webrtc,
        "webrtcAddress": listener,
        "webrtcLocalUDPAddress": listener,
        "webrtcLocalTCPAddress": "",
        "webrtcIPsFromInterfaces": settings.host in EVERY_INTERFACE,
        "webrtcAdditionalHosts": [settings.advertise],
        "webrtcICEServers2": [],
    }


def _tls(settings: Settings) -> dict[str, object]:
    """Return the settings that put TLS on the ports in place of the plain protocols."""
    if not settings.tls:
        return {}
    servers, pair = ("rtsp", "rtmp", "webrtc"), str(settings.certificate_copy)
    return {
        **{f"{server}Server{part}": pair for server in servers for part in ("Cert", "Key")},
        "rtspEncryption": "optional",  # which keeps the plain listener, here on loopback
        "rtspAddress": settings.own_rtsp,
        "rtspsAddress": address(settings.host, settings.ports.rtsp),
        "rtmpEncryption": "strict",
        "rtmpsAddress": address(settings.host, settings.ports.rtmp),
        "webrtcEncryption": True,
    }


def _srt_passphrases(passphrase: str, path: MediaPath) -> dict[str, str]:
    # MediaMTX refuses a passphrase for publishers on a path that pulls.
    fields = ("srtReadPassphrase",) if path.source else ("srtReadPassphrase", "srtPublishPassphrase")
    return dict.fromkeys(fields, passphrase) if passphrase else {}


def render_validation_config(paths: Mapping[str, MediaPath]) -> bytes:
    """Return a config file that only tests whether MediaMTX accepts `paths`: it listens nowhere and pulls nothing."""
    idle = {name: _entry(path) | {"sourceOnDemand": bool(path.source)} for name, path in paths.items()}
    return _encoded({}, idle)


def _encoded(servers: Mapping[str, object], paths: Mapping[str, object]) -> bytes:
    whole = {**_LISTENERS_OFF, **servers, "pathDefaults": _PATH_DEFAULTS, "paths": paths}
    return json.dumps(whole, ensure_ascii=False).encode()


def _entry(path: MediaPath) -> dict[str, object]:
    entry: dict[str, object] = {"source": path.source or "publisher"}
    if path.from_peer:
        entry["source"] = f"{path.source}{'&' if '?' in path.source else '?'}{NOT_A_VIEWER}"
    if path.on_demand:
        entry["sourceOnDemand"] = True
    if path.attempt:
        entry["maxReaders"] = _UNLIMITED_READERS + path.attempt  # a change that restarts the path and does nothing else
    if path.rtsp_over_udp:
        entry["rtspTransport"] = "udp"
    if path.tls_fingerprint:
        entry["sourceFingerprint"] = path.tls_fingerprint
    if path.recording is not None:
        entry["record"] = True
        entry["recordPath"] = f"{path.recording.folder}/%path/%s-%f"
        entry["recordSegmentDuration"] = f"{path.recording.segment_seconds:g}s"
    return entry
