"""Lays a sheet over the streams of a cluster. What an entry does not give stays as it is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from headend.clusterfile.editing import Settings, edited
from headend.clusterfile.sheets.entries import Entry, Flaw, Sheet
from headend.clusterfile.sheets.naming import Identity, identity, names_for
from headend.model.errors import InvalidError, Violation
from headend.model.stream import Stream

GROUP_PREFIX = "group-"

_BLANK = Stream("unnamed")
_NO_SOURCE = "is required for a new stream. If the sheet has it, name its column `url`, or use --column HEADING=source"


class Outcome(NamedTuple):
    place: int
    before: Stream | None
    after: Stream


@dataclass(frozen=True, slots=True)
class Imported:
    """`repeats` are the places of entries that say again what an earlier one said."""

    outcomes: Sequence[Outcome]
    flaws: Sequence[Flaw]
    repeats: Sequence[int]


def merge(sheet: Sheet, streams: Mapping[str, Stream], shared: Settings, prefix: str = "") -> Imported:
    """`shared` are settings for every entry that does not give them itself."""
    edited(_BLANK, shared)  # a fault in these is told once, and not for every entry
    flaws, repeats = list(sheet.flaws), []
    entries: dict[str | Identity, Entry] = {}
    for entry in sheet.entries:
        entry = replace(entry, name=entry.name and prefix + entry.name, settings=_with_shared(entry.settings, shared))
        try:
            key = entry.name or _identity(entry.settings)
        except InvalidError as error:
            flaws += _flaws(entry, error)
            continue
        if (first := entries.setdefault(key, entry)) is entry:
            continue
        if first.settings == entry.settings:
            entries[key] = replace(first, groups=first.groups + entry.groups)
            repeats.append(entry.place)
        else:
            same = "name" if entry.name else "title and address"
            flaws.append(Flaw(entry.place, "", f"has the {same} of {sheet.unit} {first.place}, with other settings"))

    given = {key for key in entries if isinstance(key, str)}
    names = names_for({key for key in entries if isinstance(key, Identity)}, streams, given, prefix)
    outcomes = []
    for key, entry in entries.items():
        name = key if isinstance(key, str) else names[key]
        before = streams.get(name)
        try:
            outcomes.append(Outcome(entry.place, before, _laid_over(before, name, entry)))
        except InvalidError as error:
            flaws += _flaws(entry, error)
    return Imported(outcomes, sorted(flaws, key=lambda flaw: flaw.place), repeats)


def _with_shared(own: Settings, shared: Settings) -> Settings:
    switched_off = tuple(f"{field}." for field in ("dvr", "transcode") if own.get(field) == "no")
    return {**{path: value for path, value in shared.items() if not path.startswith(switched_off)}, **own}


def _identity(settings: Settings) -> Identity:
    telling = {field: settings[field] for field in ("title", "sources", "namespace") if field in settings}
    return identity(edited(_BLANK, telling), with_namespace="namespace" in settings)


def _laid_over(before: Stream | None, name: str, entry: Entry) -> Stream:
    if before is None and not entry.settings.get("sources"):
        raise InvalidError([Violation("source", _NO_SOURCE)])
    settings = dict(entry.settings)
    if groups := {GROUP_PREFIX + "-".join(words) for each in entry.groups if (words := _words(each))}:
        labels = settings.get("labels", before.labels if before else ())
        kept = [label for label in labels if label in groups or not label.startswith(GROUP_PREFIX)]
        settings["labels"] = (*kept, *sorted(groups))
    return edited(before or Stream(name), settings)


def _words(group: str) -> list[str]:
    return re.findall(r"[^\s,|\u200b\u200e\u200f\u202a-\u202e]+", group)


def _flaws(entry: Entry, error: InvalidError) -> list[Flaw]:
    return [Flaw(entry.place, field.replace("sources[0]", "source"), message) for field, message in error.violations]
