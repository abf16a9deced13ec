"""What a playlist tells players about one URL, in the notations of VLC, Kodi and other IPTV players."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

_AFTER_URL = re.compile(r"\|(?=[\w-]+=)")
_NEXT_HEADER = re.compile(r"[&|](?=[\w-]+=)")
_KODI_HEADERS = ("inputstream.adaptive.stream_headers", "inputstream.adaptive.manifest_headers")

OPTION_TAGS = ("#EXTVLCOPT", "#KODIPROP", "#EXTHTTP")
# The settings that options and attributes stand for.
OPTION_SETTINGS = {
    **dict.fromkeys(("user-agent", "http-user-agent"), "source_options.user_agent"),
    **dict.fromkeys(("referer", "referrer", "http-referer", "http-referrer"), "source_options.referer"),
    "program": "source_options.program",
    "rtsp_transport": "source_options.rtsp_transport",
}


def tag_options(tag: str, text: str) -> Iterator[tuple[str, str]]:
    """Yields the names, in lower case, and the values of the options on a line with one of OPTION_TAGS."""
    if tag == "#EXTHTTP":
        try:
            headers = dict(json.loads(text))
        except (ValueError, TypeError, RecursionError):
            headers = {tag: ""}
        yield from ((str(name).lower(), value) for name, value in headers.items() if isinstance(value, str))
        return
    name, _, value = text.partition("=")
    name = name.strip().lstrip(":-").lower()
    if name in _KODI_HEADERS:
        yield from _headers(value)
    elif name == "rtsp-tcp" and value.strip().lower() in ("", "1", "true"):
        yield "rtsp_transport", "tcp"
    else:
        yield name, _unquoted(value)


def split_url(line: str) -> tuple[str, list[tuple[str, str]]]:
    """Parts `URL|User-Agent=x&Referer=y` into the URL and its options."""
    url, *headers = _AFTER_URL.split(line, maxsplit=1)
    return url.strip(), [option for text in headers for option in _headers(text)]


def _headers(text: str) -> Iterator[tuple[str, str]]:
    """Yields headers that are written like a query. A '+' stays, as user agents hold it."""
    pairs: list[list[str]] = []
    for pair in _NEXT_HEADER.split(text.strip()):
        # A referer's own query is seldom escaped. Its parameters are told from headers by their names.
        name, in_query = pair.partition("=")[0].lower(), pairs and "?" in pairs[-1][0]
        if in_query and name not in (*OPTION_SETTINGS, "origin", "cookie", "authorization") and "-" not in name:
            pairs[-1].append(pair)
        else:
            pairs.append([pair])
    for pieces in pairs:
        name, _, value = "&".join(pieces).partition("=")
        yield name.lower(), _unquoted(unquote(value))


def _unquoted(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
