"""Sources and streamers' addresses. Each function returns the value to store, or raises ValueError.

A source may hold a password anywhere, so no message repeats any part of a URL.
"""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from urllib.parse import parse_qsl, unquote

from headend.model import bounds
from headend.model.names import HIDDEN, require_length, require_one_line
from headend.model.stream import PUBLISH_SOURCE

ADDRESS_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "srt", "http", "https")
DATAGRAM_SCHEMES = ("udp", "rtp")
SOURCE_SCHEMES = (*ADDRESS_SCHEMES, *DATAGRAM_SCHEMES)

# urllib.parse takes several times as long, and its errors quote the URL. The credentials end at the last '@'.
_AFTER_SCHEME = re.compile(
    r"(?P<credentials>[^/?#]*@)?(?P<host>[\w.-]*|\[[^\]]*\])(?::(?P<port>[0-9]{1,5}))?(?P<rest>[/?].*)?"
)
_IP_ADDRESS = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[.*\]")
_LATER_HOST = re.compile(r"@(?P<host>[\w.-]+|\[[\w:.%]+\])(?::(?P<port>[0-9]{1,5}))?(?=[/?]|$)")
_PARAMETER = re.compile(r"[?&][\w-]+=")
_USUAL_USERS = frozenset({"admin", "administrator", "root", "user", "viewer", "operator", "guest", "onvif"})
_USUAL_PORTS = frozenset({"80", "322", "443", "554", "1935", "8080", "8554", "8888"})
_ESCAPING = ": in a password, write '/' as %2F, '?' as %3F and '#' as %23"
_ESCAPING_AT = "If the host is right, write the '@' after it as %40"
_DATAGRAM_PREFIXES = tuple(f"{scheme}://" for scheme in DATAGRAM_SCHEMES)
_CREDENTIALS = re.compile(r"(?<=://)[^/?#]*@")
_ANOTHER_URL = re.compile(rf"[\s,;](?:{'|'.join(SOURCE_SCHEMES)}|publish)://", re.IGNORECASE)

# Most sources have this form, in which no check can find a fault and nothing needs changing.
_PLAIN_SOURCE = re.compile(
    r"(?:rtsps?|rtmps?|https?)://(?:[-\w.~%!$&+=:]++@)?[-\w.]++(?::(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}))?"
    r"(?:[/?][-\w.~%!$&+=:/?]*+)?",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class DatagramSource:
    """Says where the packets of a `udp://` or `rtp://` source arrive. An IPv6 address has no brackets."""

    scheme: str
    group: str  # a multicast group, an address or name of this machine, or "" for all of its addresses
    port: int
    sources: tuple[str, ...] = ()  # the only senders to take packets from; none means any
    interface: str = ""  # the name or the address of the interface on which to join the group

    @property
    def is_multicast(self) -> bool:
        try:
            return ip_address(self.group).is_multicast
        except ValueError:
            return False


def valid_source(url: str) -> str:
    scheme, tail = _split(url)
    if scheme == "publish":
        if tail:
            raise ValueError(f"nothing may follow {PUBLISH_SOURCE}: an encoder pushes to the stream's name")
        return PUBLISH_SOURCE
    if scheme not in SOURCE_SCHEMES:
        raise ValueError(f"must be {PUBLISH_SOURCE} or a URL that starts with {_listed(SOURCE_SCHEMES)}")
    if "://" in tail and _ANOTHER_URL.search(tail):
        raise ValueError("holds two URLs: give each its own entry in the list")
    if HIDDEN in tail and (tail == HIDDEN or tail.startswith(f"{HIDDEN}@") or tail.endswith(f"/{HIDDEN}")):
        raise ValueError(f"has {HIDDEN} where a read-only answer hid a part of it: give the real URL")
    parts = _parts(tail)
    if scheme in (*DATAGRAM_SCHEMES, "srt"):
        # These may listen, which needs no host, and none has a default port.
        if not parts["port"]:
            raise ValueError(f"needs a port, as in {scheme}://host:9000{_advice(parts['rest'])}")
    elif not parts["host"]:
        raise ValueError(f"needs a host{_advice(parts['rest'])}")
    return f"{scheme}://{tail}"


def valid_new_source(url: str) -> str:
    """Checks a source as it is entered. A stored one need only pass `valid_source`, so that its stream stays usable."""
    if len(url) <= bounds.MAX_URL_LENGTH and _PLAIN_SOURCE.fullmatch(url):
        return url
    source = valid_source(url)
    if source.startswith(_DATAGRAM_PREFIXES):
        datagram_source(source)
    elif "@" in source and _has_split_login(source):
        raise ValueError(f"seems to have a part of its login where the host belongs{_ESCAPING}. {_ESCAPING_AT}")
    return source


def _has_split_login(source: str) -> bool:
    """Tells whether a '/' or a '?' in a password has left the real host further on, behind an '@'.

    Paths and queries hold '@' too, as in `/live_1@356/master.m3u8` and `?user=me@example.com`. So the more the URL's
    own host looks like a host, the more the text behind the '@' has to.
    """
    scheme, tail = _split(source)
    parts = _parts(tail)
    host, start = parts["host"], parts.start("rest")
    if start < 0 or host.lower() == "localhost" or _IP_ADDRESS.fullmatch(host):
        return False
    parameter = _PARAMETER.search(tail)
    for later in _LATER_HOST.finditer(tail, max(start, tail.find(":")) if ":" in tail else len(tail)):
        in_query = parameter is not None and parameter.end() <= later.start()
        has_dot = "." in later["host"]
        certain = bool(later["port"] or _IP_ADDRESS.fullmatch(later["host"]))
        likely = certain or (has_dot and tail.startswith("/", later.end()))
        if host.lower() in _USUAL_USERS:
            split = True
        elif "." in host:
            split = not in_query and (certain or (likely and scheme.startswith("rtsp")))
        elif in_query or parts["port"] in _USUAL_PORTS:
            split = likely
        else:
            split = likely or has_dot or (later.end() < len(tail) and not later["host"].isdigit())
        if split:
            return True
    return False


def datagram_source(url: str) -> DatagramSource:
    """Takes a `udp://` or `rtp://` source apart, as VLC, ffmpeg or MediaMTX would write it.

    A sender stands before an '@', or in `?sources=` or `?source=`. The interface is in `?interface=` or `?localaddr=`,
    or follows an IPv6 group as its zone. Other parameters tune those programs, and are ignored.
    """
    scheme, tail = _split(valid_source(url))
    if scheme not in DATAGRAM_SCHEMES:
        raise ValueError(f"must be a URL that starts with {_listed(DATAGRAM_SCHEMES)}")
    parts = _parts(tail)
    group, _, zone = parts["host"].strip("[]").partition("%")
    interface, senders = unquote(zone.removeprefix("25")), [(parts["credentials"] or "").removesuffix("@")]
    for key, value in parse_qsl((parts["rest"] or "").partition("?")[2]):
        if key.lower() in ("source", "sources"):
            senders += value.split(",")
        elif key.lower() in ("interface", "localaddr"):
            interface = value.strip()
    if not re.fullmatch(r"[A-Za-z0-9_.:-]*", interface):
        raise ValueError("has an interface that is neither a name nor an address")
    sources = tuple(dict.fromkeys(_sender(each.strip()) for each in senders if each.strip()))
    return DatagramSource(scheme, group, int(parts["port"]), sources, interface)


def _sender(text: str) -> str:
    """Returns the address of a sender, which VLC lets a port follow."""
    with_port = re.fullmatch(r"(\[[^\]]*\]|[^:]*):[0-9]+", text)
    try:
        address = ip_address((with_port[1] if with_port else text).strip("[]"))
    except ValueError:
        raise ValueError("has a sender that is no IP address: write it as in udp://10.0.0.5@232.1.1.1:5000") from None
    if address.is_multicast:
        raise ValueError("has a group as its sender: the sender comes first, as in udp://10.0.0.5@232.1.1.1:5000")
    return str(address)


def valid_address(url: str) -> str:
    """Checks a streamer's base URL, to which a stream's name is appended. Empty means that there is none."""
    if not url:
        return ""
    scheme, tail = _split(url)
    if scheme not in ADDRESS_SCHEMES:
        raise ValueError(f"must be a URL that starts with {_listed(ADDRESS_SCHEMES)}")
    parts = _parts(tail)
    if not parts["host"]:
        raise ValueError("needs a host")
    if parts["credentials"]:
        raise ValueError("must not hold a user or a password, because peers and viewers are given this address")
    if re.search(r"[?#\s]", parts["rest"] or ""):
        raise ValueError("must not hold a space, '?' or '#', because a stream's name is appended to it")
    return f"{scheme}://{tail}"


def redacted_source(url: str) -> str:
    """Hides all but a source's scheme, host and port. Cameras take passwords in the path and the query too."""
    scheme, _, tail = url.partition("://")
    if url == PUBLISH_SOURCE:
        return url
    parts = _AFTER_SCHEME.fullmatch(tail)
    # With an '@' after it, what looks like the host and the port may be a user and half a password.
    if scheme not in SOURCE_SCHEMES or parts is None or "@" in (parts["rest"] or ""):
        return f"{scheme}://***" if scheme in SOURCE_SCHEMES else "***"
    credentials = "***@" if parts["credentials"] else ""
    port = f":{parts['port']}" if parts["port"] else ""
    return f"{scheme}://{credentials}{parts['host']}{port}{'/***' if parts['rest'] else ''}"


def redacted_referer(referer: str) -> str:
    """Hides the login and the query of a referer, which may hold a session. The page that it names is no secret."""
    page, mark, _ = _CREDENTIALS.sub(f"{HIDDEN}@", referer, count=1).partition("?")
    return f"{page}?{HIDDEN}" if mark else page


def without_credentials(url: str) -> str:
    return _CREDENTIALS.sub("", url, count=1)


def _split(url: str) -> tuple[str, str]:
    require_length(url, bounds.MAX_URL_LENGTH)
    url = url.strip()
    require_one_line(url)
    scheme, separator, tail = url.partition("://")
    return scheme.lower() if separator else "", tail


def _parts(tail: str) -> re.Match[str]:
    parts = _AFTER_SCHEME.fullmatch(tail)
    if parts is None:
        raise ValueError(f"has no valid host and port{_advice(tail)}")
    host, port = parts.group("host", "port")
    if port and not 0 < int(port) < 65536:
        raise ValueError(f"has a port outside 1 to 65535{_advice(parts['rest'])}")
    if host.startswith("["):
        try:
            IPv6Address(host[1:-1])
        except ValueError:
            raise ValueError(f"has no IPv6 address between its brackets{_advice(parts['rest'])}") from None
    return parts


def _advice(text: str | None) -> str:
    return _ESCAPING if text and "@" in text else ""


def _listed(schemes: tuple[str, ...]) -> str:
    return ", ".join(f"{scheme}://" for scheme in schemes[:-1]) + f" or {schemes[-1]}://"
