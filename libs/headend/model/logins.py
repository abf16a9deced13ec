"""The host and the login of a source's URL. No message repeats any part of a URL."""

import re
from typing import NamedTuple
from urllib.parse import quote

from headend.model.urls import DATAGRAM_SCHEMES

# The login ends at the last '@' before the path.
_URL = re.compile(r"(\w+)://(?:([^/?#]*)@)?(\[[^\]]*\]|[^:/?#]*)(:[0-9]+)?(.*)", re.DOTALL)


class SourceParts(NamedTuple):
    """A source's URL in parts, each as it is written there. A part that is absent is empty, and a password None."""

    scheme: str
    user: str
    password: str | None
    host: str
    port: str
    rest: str

    @property
    def has_login(self) -> bool:
        """Whether it names a user. What stands before the '@' of a multicast source is its sender."""
        return bool(self.user) and self.scheme.lower() not in DATAGRAM_SCHEMES

    def url(self) -> str:
        login = self.user if self.password is None else f"{self.user}:{self.password}"
        return f"{self.scheme}://{login}{'@' if login else ''}{self.host}{self.port}{self.rest}"


def source_parts(url: str) -> SourceParts:
    if (parts := _URL.fullmatch(url.strip())) is None:
        return SourceParts("", "", None, "", "", url)
    scheme, login, host, port, rest = parts.groups("")
    user, colon, password = login.partition(":")
    return SourceParts(scheme, user, password if colon else None, host, port, rest)


def source_hosts(url: str) -> tuple[str, ...]:
    """Returns the names under which a filter finds a source: its host in lower case, and that with its port."""
    parts = source_parts(url)
    # With an '@' after it, what looks like the host and the port may be a user and half a password.
    port = "" if "@" in parts.rest else parts.port
    host = parts.host.lower()
    return (host, host.strip("[]"), host + port) if host else ()


def encoded_password(password: str) -> str:
    """Writes a password, as the camera knows it, in the form that a URL needs."""
    return quote(password, safe="!$&'()*+,;=")
