"""Applies a sheet to the streams of a cluster. A setting that an entry does not give keeps its value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from headend.clusterfile.editing import Settings, edited
from headend.clusterfile.sheets.entries import Entry, EntryProblem, Sheet
from headend.clusterfile.sheets.naming import Identity, identity, names_for
from headend.model.errors import InvalidError, Violation
from headend.model.stream import Stream

GROUP_PREFIX = "group-"

_BLANK = Stream("unnamed")
_NO_SOURCE = "is required for a new stream. If the sheet has it, name its column `url`, or use --column HEADING=source"


class Outcome(NamedTuple):
    """One entry's stream before and after the import. `before` is None for a new stream."""

    place: int
    before: Stream | None
    after: Stream


@dataclass(frozen=True, slots=True)
class Imported:
    """The result of a merge. `repeats` are the rows or lines of entries that duplicate an earlier one."""

    outcomes: Sequence[Outcome]
    problems: Sequence[EntryProblem]
    repeats: Sequence[int]


def merge(sheet: Sheet, streams: Mapping[str, Stream], shared: Settings, prefix: str = "") -> Imported:
    """Applies each entry to its stream, or to a new one. `shared` are defaults for the settings that an entry lacks."""
    edited(_BLANK, shared)  # a problem in these is told once, and not for every entry
    problems, repeats = list(sheet.problems), []
    entries: dict[str | Identity, Entry] = {}
    for entry in sheet.entries:
        entry = replace(entry, name=entry.name and prefix + entry.name, settings=_with_shared(entry.settings, shared))
        try:
            key = entry.name or _identity(entry.settings)
        except InvalidError as error:
            problems += _problems(entry, error)
            continue
        if (first := entries.setdefault(key, entry)) is entry:
            continue
        if first.settings == entry.settings:
            entries[key] = replace(first, groups=first.groups + entry.groups)
            repeats.append(entry.place)
        else:
            same = "name" if entry.name else "title and address"
            problems.append(
                EntryProblem(entry.place, "", f"has the {same} of {sheet.unit} {first.place}, with other settings")
            )

    given = {key for key in entries if isinstance(key, str)}
    names = names_for({key for key in entries if isinstance(key, Identity)}, streams, given, prefix)
    outcomes = []
    for key, entry in entries.items():
        name = key if isinstance(key, str) else names[key]
        before = streams.get(name)
        try:
            outcomes.append(Outcome(entry.place, before, _apply_entry(before, name, entry)))
        except InvalidError as error:
            problems += _problems(entry, error)
    return Imported(outcomes, sorted(problems, key=lambda problem: problem.place), repeats)


def _with_shared(own: Settings, shared: Settings) -> Settings:
    switched_off = tuple(f"{field}." for field in ("dvr", "transcode") if own.get(field) == "no")
    return {**{path: value for path, value in shared.items() if not path.startswith(switched_off)}, **own}


def _identity(settings: Settings) -> Identity:
    identifying = {field: settings[field] for field in ("title", "sources", "namespace") if field in settings}
    return identity(edited(_BLANK, identifying), with_namespace="namespace" in settings)


def _apply_entry(before: Stream | None, name: str, entry: Entry) -> Stream:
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


def _problems(entry: Entry, error: InvalidError) -> list[EntryProblem]:
    return [
        EntryProblem(entry.place, field.replace("sources[0]", "source"), message) for field, message in error.violations
    ]
