"""An M3U playlist of channels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from headend.clusterfile.errors import file_error
from headend.clusterfile.sheets.entries import Entry, EntryProblem, Sheet
from headend.clusterfile.sheets.headings import folded
from headend.clusterfile.sheets.name_template import NameTemplate
from headend.clusterfile.sheets.player_options import OPTION_SETTINGS, OPTION_TAGS, split_url, tag_options
from headend.model import bounds
from headend.model.errors import InvalidError
from headend.model.names import valid_line

_HLS = re.compile(r"^[^\S\n]*#EXT-X-(?:TARGETDURATION|STREAM-INF|MEDIA-SEQUENCE)", re.MULTILINE | re.IGNORECASE)
# The title follows the first comma that is not within an attribute's quotes.
_ATTRIBUTES = re.compile(r"""(?:=\s*"[^"]*"|='[^'=]*'|[^,])*+""")
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]++)\s*+=(?:\s*+"([^"]*)"|\s*+'([^']*)'|\s++(?=[\w-]++=)|\s*+(\S*))""")
_CHANNEL_SETTINGS = {
    "tvg-id": "channel.id",
    "channel-number": "channel.number",
    "tvg-chno": "channel.number",
    "tvg-logo": "channel.logo_url",
    "group-title": "channel.group",
}
_OPTION_NAME = re.compile(r"#?[\w.-]{1,60}")
_MOST_NOTES = 20
_NO_URL = "has no URL on a line after it"


@dataclass(slots=True)
class _Description:
    """What the lines above a URL have said about it. `line` is that of its #EXTINF."""

    line: int = 0
    title: str = ""
    group: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)  # by setting


class _Notes(dict[str, int]):
    """Holds the first line at which each thing was left out."""

    def add(self, what: str, line: int) -> None:
        if len(self) < _MOST_NOTES:
            self.setdefault(what, line)

    def settings(self, options: Iterable[tuple[str, str]], line: int) -> dict[str, str]:
        """Returns the settings that options stand for, and notes the options that stand for none."""
        settings = {}
        for name, value in options:
            if name not in OPTION_SETTINGS:
                self.add(f"the option {name!r}" if _OPTION_NAME.fullmatch(name) else "an option for players", line)
            elif value:
                settings[OPTION_SETTINGS[name]] = value
        return settings


def parse_playlist(text: str, file: str, template: NameTemplate | None = None) -> Sheet:
    if _HLS.search(text):
        raise file_error(
            file, "is the HLS playlist of one stream, not a list of channels: give its URL as that stream's source"
        )
    entries, problems, notes = [], [], _Notes()
    above, for_all = _Description(), dict[str, str]()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        tag, _, rest = line.partition(":")
        tag = tag.upper()
        if tag.startswith("#EXTM3U"):
            for_all = _attribute_options(_attributes(line))
        elif tag == "#EXTINF":
            if above.line:
                problems.append(EntryProblem(above.line, "#EXTINF", _NO_URL))
                above = _Description()
            _describe(above, rest, number)
        elif tag == "#EXTGRP":
            above.group = above.group or rest.strip()
        elif tag in OPTION_TAGS:
            above.options |= notes.settings(tag_options(tag, rest), number)
        elif line and not line.startswith("#"):
            above.options = for_all | above.options
            try:
                entries.append(_entry(number, line, above, template, notes))
            except InvalidError as error:
                problems += [EntryProblem(number, *violation) for violation in error.violations]
            above = _Description()
    if above.line:
        problems.append(EntryProblem(above.line, "#EXTINF", _NO_URL))
    left_out = [f"line {line}: {what} is left out, here and below" for what, line in notes.items()]
    return Sheet(file, "line", entries, problems, left_out)


def _describe(description: _Description, text: str, line: int) -> None:
    """Takes in an #EXTINF line."""
    head = _ATTRIBUTES.match(text)
    assert head is not None
    attributes = description.attributes = _attributes(head[0])
    description.line = line
    description.title = text[head.end() + 1 :].strip() or attributes.get("tvg-name", "")
    description.group = attributes.get("group-title") or description.group
    description.options = _attribute_options(attributes) | description.options


def _attributes(text: str) -> dict[str, str]:
    return {key.lower(): "".join(values).strip() for key, *values in _ATTRIBUTE.findall(text)}


def _attribute_options(attributes: dict[str, str]) -> dict[str, str]:
    return {OPTION_SETTINGS[key]: value for key, value in attributes.items() if value and key in OPTION_SETTINGS}


def _entry(number: int, line: str, above: _Description, template: NameTemplate | None, notes: _Notes) -> Entry:
    url, options = split_url(line)
    # VLC's way to write a multicast address with no sender.
    settings: dict[str, str | tuple[str, ...]] = {"sources": (re.sub(r"(?i)^(udp|rtp)://@", r"\1://", url),)}
    settings |= above.options | notes.settings(options, number)
    if above.title:
        settings["title"] = above.title
    attributes = above.attributes | {"group-title": above.group}
    for attribute, setting in _CHANNEL_SETTINGS.items():
        most = bounds.MAX_URL_LENGTH if attribute == "tvg-logo" else bounds.MAX_WORD_LENGTH
        try:
            if value := valid_line(attributes.get(attribute, ""), most):
                settings[setting] = value
        except ValueError:  # a channel plays as well without it
            notes.add(f"a {attribute} with a control character or over {most:,} characters", above.line or number)
    name = ""
    if template:
        values = {folded(key): value for key, value in attributes.items()}
        values |= {"title": above.title, "group": above.group}
        name = template.name(lambda heading: values.get(folded(heading), ""))
    return Entry(number, name, settings, tuple(above.group.split(";")))
