"""An M3U playlist of channels."""

import re

from headend.clusterfile.errors import file_error
from headend.clusterfile.sheets.entries import Entry, EntryProblem, Sheet

_HLS = re.compile(r"^\s*#EXT-X-(?:TARGETDURATION|STREAM-INF|MEDIA-SEQUENCE)", re.MULTILINE | re.IGNORECASE)
# The title follows the first comma that is not within an attribute's quotes.
_ATTRIBUTES = re.compile(r"""(?:=\s*"[^"]*"|='[^'=]*'|[^,])*+""")
_ATTRIBUTE = re.compile(r"""(?<![\w-])(tvg-name|group-title)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""", re.IGNORECASE)
_PLAYER_OPTIONS = re.compile(r"\|[\w-]+=.*")
_NO_URL = "has no URL on a line after it"


def parse_playlist(text: str, file: str) -> Sheet:
    if _HLS.search(text):
        raise file_error(
            file, "is the HLS playlist of one stream, not a list of channels: give its URL as that stream's source"
        )
    entries, problems, with_options = [], [], []
    described, title, group = 0, "", ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        tag, _, rest = line.partition(":")
        tag = tag.upper()
        if tag == "#EXTINF":
            if described:
                problems.append(EntryProblem(described, "#EXTINF", _NO_URL))
                group = ""
            title, listed_under = _description(rest)
            described, group = number, listed_under or group
        elif tag == "#EXTGRP":
            group = group or rest
        elif tag in ("#EXTVLCOPT", "#KODIPROP", "#EXTHTTP"):
            with_options.append(number)
        elif line and not line.startswith("#"):
            if (url := _PLAYER_OPTIONS.sub("", line)) != line:
                with_options.append(number)
            # VLC's way to write a multicast address.
            sources = (re.sub(r"(?i)^udp://@", "udp://", url),)
            settings: dict[str, str | tuple[str, ...]] = {"title": title} if title else {}
            entries.append(Entry(number, "", settings | {"sources": sources}, tuple(group.split(";"))))
            described, title, group = 0, "", ""
    if described:
        problems.append(EntryProblem(described, "#EXTINF", _NO_URL))
    notes = [f"line {line}: options for players are left out, here and below" for line in with_options[:1]]
    return Sheet(file, "line", entries, problems, notes)


def _description(text: str) -> tuple[str, str]:
    """Returns the title and the group of an #EXTINF line."""
    head = _ATTRIBUTES.match(text)
    assert head is not None
    attributes = {key.lower(): "".join(values).strip() for key, *values in _ATTRIBUTE.findall(head[0])}
    return text[head.end() + 1 :].strip() or attributes.get("tvg-name", ""), attributes.get("group-title", "")
