"""URLs as people type them, turned into URLs that MediaMTX accepts, and kept out of messages.

MediaMTX exits when one URL in its file is not valid, so every character that it could object to is escaped here.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from urllib.parse import quote, unquote

from headend.model.names import HIDDEN
from headend.model.stream import PUBLISH_SOURCE, SourceOptions
from headend.model.urls import DATAGRAM_SCHEMES, datagram_source, valid_source

_URL = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<credentials>[^/?#]*)@)?(?P<host>\[[^\]]*\]|[^:/?]*)(?P<port>:\d+)?(?P<rest>.*)"
)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_URL_IN_TEXT = re.compile(r"""([a-z+]+://)(?:[^\s/?"]*@)?([^\s/?"]*)(?:[^\s"]*[^\s":])?""")
_SHORTEST_SECRET = 4  # hiding anything shorter would give it away by the holes that it leaves


def media_source(source: str) -> str:
    """Return the URL to give MediaMTX for a source, or "" for a push.

    Raises ValueError, whose text holds no part of the URL.
    """
    source = valid_source(source)
    parts = _URL.fullmatch(source)
    if source == PUBLISH_SOURCE or parts is None:
        return ""
    scheme, host, port = parts["scheme"], _ascii_host(parts["host"]), parts["port"] or ""
    # In RTMP a '#' sets off the stream key, and in HTTP a fragment. In an SRT stream id it is text.
    rest = _escaped(parts["rest"], "/?:@!$&'()*+,;=[]" + ("#" if scheme.startswith(("rtmp", "http")) else ""))
    rest = re.sub(r"\$(?=MTX_|G\d)", "%24", rest)  # MediaMTX would put something else in their place
    if scheme in DATAGRAM_SCHEMES:
        interface = datagram_source(source).interface
        return f"udp+mpegts://{host}{port}{f'?interface={interface}' if interface else ''}"
    if not host:
        raise ValueError(f"needs a host: for an encoder that pushes over SRT, use {PUBLISH_SOURCE}")
    user, _, password = (parts["credentials"] or "").partition(":")
    if bool(user) != bool(password) and not scheme.startswith("rtsp"):
        raise ValueError("needs both a user and a password, or neither")
    credentials = f"{_escaped(user)}:{_escaped(password)}@" if user or password else ""
    return f"{scheme}://{credentials}{host}{port}{rest}"


def needs_ffmpeg(source: str, options: SourceOptions) -> bool:
    """Return whether a source's URL or options ask for something that MediaMTX cannot do."""
    scheme = valid_source(source).partition("://")[0]
    if scheme in DATAGRAM_SCHEMES:
        # MediaMTX can filter by sender, but its join names none, so a router would not forward the group.
        place = datagram_source(source)
        return scheme == "rtp" or bool(place.sources or options.program) or is_address(place.interface)
    return scheme.startswith("http") and bool(options.user_agent or options.referer or options.program)


def is_address(text: str) -> bool:
    """Return whether `text` is an IP address, as opposed to a name."""
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def peer_source(ingest_url: str, stream: str, key: str) -> str:
    """Return the URL at which to pull a stream from its ingest. Raises ValueError if that has no RTSP address."""
    scheme, _, address = ingest_url.rstrip("/").partition("://")
    if scheme not in ("rtsp", "rtsps"):
        raise ValueError("has no RTSP address yet")
    credentials = f"peer:{quote(key, safe='')}@" if key else ""
    return media_source(f"{scheme}://{credentials}{address}/{stream}")


def redact_secrets(text: str, urls: Iterable[str] = ()) -> str:
    """Cuts every URL down to its host and port, and hides what may be secret in `urls` wherever else it shows."""
    text = _URL_IN_TEXT.sub(r"\1\2", text)
    for parts in filter(None, map(_URL.fullmatch, urls)):
        password, (path, _, query) = (parts["credentials"] or "").partition(":")[2], parts["rest"].partition("?")
        values = [pair.partition("=")[2] or pair for pair in query.split("&")]
        secrets = {form for secret in (password, path, *values) for form in (secret, unquote(secret))}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, HIDDEN)
    return text


def _escaped(text: str, kept: str = "") -> str:
    """Percent-encode `text`, except for `kept`. `%40` stays an escape, and a `%` that starts none stands for itself."""
    return quote(_LONE_PERCENT.sub("%25", text), safe=kept + "%")


def _ascii_host(host: str) -> str:
    if host.startswith("["):
        address, _, zone = host[1:-1].partition("%")
        zone = zone.removeprefix("25")
        if re.fullmatch(r"[A-Za-z0-9_.-]*", zone):
            return f"[{IPv6Address(address)}{zone and '%25'}{zone}]"
    else:
        with suppress(UnicodeError):
            if re.fullmatch(r"[A-Za-z0-9_.-]*", name := host.encode("idna").decode()):
                return name
    raise ValueError("has no valid host")
