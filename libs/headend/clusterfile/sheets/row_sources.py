"""The sources of one row of a sheet: whole URLs or their parts, and a login."""

import re
from urllib.parse import quote

from headend.clusterfile.sheets.headings import ADDRESS_PARTS, source_rank
from headend.clusterfile.values import integer
from headend.model.errors import InvalidError, Violation

_HOST = re.compile(
    r"(?:(?P<scheme>\w+)://)?(?P<host>(?:[^/]*@)?(?:\[[^\]]*\]|[^:/?]*))(?::(?P<port>[0-9]{1,5}))?(?P<path>[/?].*)?"
)
_BARE_IPV6 = re.compile(r"[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*")
# Before the '@' of a multicast address stands its sender.
_WITHOUT_LOGIN = ("publish:", "udp:", "rtp:")


def take_sources(given: dict[str, str], *, has_url_column: bool) -> tuple[str, ...]:
    """Removes from a row's cells those that make up its sources, and returns these in order of preference."""
    user, password = given.pop("username", ""), given.pop("password", "")
    parts = {part: given.pop(part) for part in ADDRESS_PARTS if part in given}
    columns = sorted((rank, field) for field in given if (rank := source_rank(field)))
    urls = [url.strip() for _, field in columns for url in given.pop(field).split("\n") if url]
    if "host" in parts:
        urls = [_joined(parts | {"path": url}) if url.startswith("/") else url for url in urls]
        # Beside a column of URLs, a host with no path is only a note about the camera.
        if not has_url_column or ("path" in parts and not any(rank <= (1, 1) for rank, _ in columns)):
            urls.insert(0, _joined(parts))
    elif "path" in parts and not has_url_column:
        raise _invalid("host", "is needed beside a path")
    if (user or password) and not urls:
        raise _invalid("source", "is needed beside a username or a password")
    return tuple(_with_login(url, user, password) for url in urls)


def _joined(parts: dict[str, str]) -> str:
    """Joins a host, a port and a path. The host's cell may hold any of the other parts too."""
    cell, path = parts["host"], parts.get("path", "")
    if not (own := _HOST.fullmatch(f"[{cell}]" if _BARE_IPV6.fullmatch(cell) else cell)):
        raise _invalid("host", "must be a name or an IP address")
    if "://" in path.partition("?")[0]:
        raise _invalid("path", "holds a whole URL: say so with --column HEADING=source")
    try:
        port = str(integer(parts["port"])) if "port" in parts else ""
    except ValueError as error:
        raise _invalid("port", str(error)) from None
    port = _agreed("port", own["port"], port)
    scheme = _agreed("protocol", (own["scheme"] or "").lower(), parts.get("protocol", "").lower().removesuffix("://"))
    path = _agreed("path", (own["path"] or "").removeprefix("/"), path.removeprefix("/"))
    separator = "/" if path and not path.startswith("?") else ""
    return f"{scheme or 'rtsp'}://{own['host']}{port and ':'}{port}{separator}{path}"


def _agreed(part: str, in_host: str | None, in_column: str) -> str:
    if in_host and in_column and in_host != in_column:
        raise _invalid(part, f"differs from the {part} in the host's cell: remove one of them")
    return in_host or in_column


def _with_login(url: str, user: str, password: str) -> str:
    if not (user or password) or url.lower().startswith(_WITHOUT_LOGIN):
        return url
    if re.match(r"\w+://[^/]*@", url):
        raise _invalid("source", "has a login of its own, and so has the row: remove one of them")
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _invalid(field: str, message: str) -> InvalidError:
    return InvalidError([Violation(field, message)])
