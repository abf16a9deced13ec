"""Applies a sheet to the streams of a cluster. A setting that an entry does not give keeps its value."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from headend.clusterfile.editing import Settings, edited
from headend.clusterfile.sheets.entries import Entry, EntryProblem, Sheet
from headend.clusterfile.sheets.naming import Identity, Traits, identity, names_for, traits
from headend.clusterfile.sheets.video_sites import video_site
from headend.model import bounds
from headend.model.errors import InvalidError, Violation
from headend.model.stream import PUBLISH_SOURCE, Stream
from headend.model.wording import first_few

GROUP_PREFIX = "group-"

_BLANK = Stream("unnamed")
_DETAILS = ("channel.", "source_options.")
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
    notes: Sequence[str]  # warnings about entries that are imported all the same


def merge(
    sheet: Sheet,
    streams: Mapping[str, Stream],
    shared: Settings,
    prefix: str = "",
    create_times: Mapping[str, int] | None = None,
) -> Imported:
    """Applies each entry to its stream, or to a new one.

    `shared` are defaults for the settings that an entry lacks. `create_times` tell which streams were made together.
    """
    edited(_BLANK, shared)  # a problem in these is told once, and not for every entry
    problems, repeats = list(sheet.problems), []
    listings: dict[str | Identity, list[Entry]] = {}  # an entry, and its repeats
    for entry in sheet.entries:
        if prefix or shared:
            entry = replace(
                entry, name=entry.name and prefix + entry.name, settings=_with_shared(entry.settings, shared)
            )
        try:
            key = entry.name or _identity(entry.settings)
        except InvalidError as error:
            problems += _problems(entry, error)
            continue
        if (first := (listing := listings.setdefault(key, [entry]))[0]) is entry:
            continue
        if _essentials(first) == _essentials(entry):
            listing.append(entry)
            repeats.append(entry.place)
        else:
            same = "name" if entry.name else "title and address"
            problems.append(
                EntryProblem(entry.place, "", f"has the {same} of {sheet.unit} {first.place}, with other settings")
            )

    given = {key for key in listings if isinstance(key, str)}
    wanted = {key: _traits(listing) for key, listing in listings.items() if isinstance(key, Identity)}
    names = names_for(wanted, streams, given, prefix, create_times or {})
    outcomes = []
    for key, listing in listings.items():
        name = key if isinstance(key, str) else names[key]
        before = streams.get(name)
        entry = _as_one(listing, before)
        try:
            outcomes.append(Outcome(entry.place, before, _apply_entry(before, name, entry)))
        except InvalidError as error:
            problems += _problems(entry, error)
    listed = {*given, *names.values()}
    unlisted = [stream for name, stream in streams.items() if name.startswith(prefix) and name not in listed]
    notes = [*_site_notes(outcomes, sheet.unit), *_lookalike_notes(outcomes, unlisted, given, sheet.unit)]
    return Imported(outcomes, sorted(problems, key=lambda problem: problem.place), repeats, notes)


def _essentials(entry: Entry) -> Settings:
    """Returns the settings in which a repeat must agree. A playlist lists one channel under several groups."""
    return {path: value for path, value in entry.settings.items() if not path.startswith(_DETAILS)}


def _as_one(listing: Sequence[Entry], before: Stream | None) -> Entry:
    """Joins an entry and its repeats. Where they differ the stream's own value wins, so their order changes nothing."""
    if len(listing) == 1:
        return listing[0]
    settings: dict[str, str | tuple[str, ...]] = {}
    for entry in listing:
        for path, value in entry.settings.items():
            group, _, field = path.partition(".")
            is_stored = path.startswith(_DETAILS) and value == str(getattr(getattr(before, group, None), field, ""))
            if is_stored or path not in settings:
                settings[path] = value
    return replace(listing[0], settings=settings, groups=tuple(group for entry in listing for group in entry.groups))


def _traits(listing: Sequence[Entry]) -> Traits:
    entry = _as_one(listing, None)
    labels = (*entry.settings.get("labels", ()), *_group_labels(entry))
    return traits(str(entry.settings.get("channel.id", "")), labels, entry.settings.get("sources", ()))


def _site_notes(outcomes: Sequence[Outcome], unit: str) -> list[str]:
    places = defaultdict(list)
    for place, _, after in outcomes:
        for site in dict.fromkeys(filter(None, map(video_site, after.sources))):
            places[site].append(str(place))
    advice = "is a web page and not a stream, so it will not play"
    return [f"a link to {site} {advice}: {unit} {first_few(its)}" for site, its in places.items()]


def _lookalike_notes(outcomes: Sequence[Outcome], unlisted: Sequence[Stream], given: Set[str], unit: str) -> list[str]:
    """Warns of new streams that may be second copies of streams that the file does not list."""
    alike = defaultdict(list)
    for stream in unlisted:
        title, address, namespace = identity(stream)
        alike["title", title, namespace].append(stream.name)
        alike["address", address, namespace].append(stream.name)
    notes: list[str] = []
    for place, before, after in outcomes if unlisted else ():
        if before is not None:
            continue
        title, address, namespace = identity(after)
        for what, value in (("address", address), ("title", "" if after.name in given else title)):
            if value not in ("", PUBLISH_SOURCE) and (others := alike.get((what, value, namespace))):
                if len(notes) == bounds.MAX_REPORTED_VIOLATIONS:
                    return [*notes, "and more new streams like these"]
                advice = "To update a stream instead, give its name in a `name` column"
                notes.append(f"{unit} {place} makes {after.name}, with the {what} of {first_few(others)}. {advice}")
                break
    return notes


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
    if groups := _group_labels(entry):
        labels = settings.get("labels", before.labels if before else ())
        kept = [label for label in labels if label in groups or not label.startswith(GROUP_PREFIX)]
        settings["labels"] = (*kept, *sorted(groups))
    return edited(before or Stream(name), settings)


def _group_labels(entry: Entry) -> set[str]:
    return {GROUP_PREFIX + "-".join(words) for each in entry.groups if each and (words := _words(each))}


def _words(group: str) -> list[str]:
    return re.findall(r"[^\s,|\u200b\u200e\u200f\u202a-\u202e]+", group)


def _problems(entry: Entry, error: InvalidError) -> list[EntryProblem]:
    return [
        EntryProblem(entry.place, field.replace("sources[0]", "source"), message) for field, message in error.violations
    ]
