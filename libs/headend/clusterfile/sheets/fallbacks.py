"""Joins the entries of one channel, told by its `tvg-id`, into one entry with several sources."""

from collections import defaultdict
from dataclasses import replace

from headend.clusterfile.editing import edited
from headend.clusterfile.sheets.entries import Entry, Sheet
from headend.clusterfile.sheets.video_sites import video_site
from headend.model import bounds
from headend.model.errors import InvalidError
from headend.model.stream import Stream
from headend.model.wording import counted, first_few

# Providers write these for every channel that their guide lacks.
_NO_ID = frozenset({"", "0", "-", "-1", "none", "null", "n/a", "na", "unknown", "dummy", "(no tvg-id)"})
_PROGRAM = "source_options.program"
_BLANK = Stream("unnamed")


def guide_id(text: str) -> str:
    """Returns a channel's ID, or "" for one that many different channels may have."""
    return "" if text.lower() in _NO_ID else text


def with_fallbacks(sheet: Sheet) -> Sheet:
    """Returns the sheet with one entry for each channel, whose sources are in the order of the file.

    A stream has one set of source options, so an entry that needs others stays apart. An invalid entry stays apart
    too, so that it is reported with its own place and does not take its channel with it.
    """
    joined: dict[int, Entry] = {}
    absorbed, apart, excess = set(), [], []
    for entries in _channels(sheet):
        if len(usable := [entry for entry in entries if _is_valid(entry)]) < 2:
            continue
        first, *others = sorted(usable, key=lambda entry: any(map(video_site, entry.settings["sources"])))
        settings, groups = dict(first.settings), list(first.groups)
        for entry in others:
            given = entry.settings
            shared = [path for path in given if path.startswith("source_options.") and path in settings]
            if given.get(_PROGRAM) != settings.get(_PROGRAM) or any(given[path] != settings[path] for path in shared):
                apart.append(entry.place)
                continue
            absorbed.add(entry.place)
            sources = tuple(dict.fromkeys((*settings["sources"], *given["sources"])))
            if len(sources) > bounds.MAX_SOURCES:
                excess.append(entry.place)
                continue
            settings = {**given, **settings, "sources": sources}
            groups += entry.groups
        joined[first.place] = replace(first, settings=settings, groups=tuple(groups))
    reasons = {
        "not a fallback, since it needs other source options than its channel's first entry": apart,
        f"left out, since a stream has at most {bounds.MAX_SOURCES} sources": excess,
    }
    notes = [f"{why}: {sheet.unit} {first_few(list(map(str, sorted(at))))}" for why, at in reasons.items() if at]
    kept = [joined.get(entry.place, entry) for entry in sheet.entries if entry.place not in absorbed]
    return replace(sheet, entries=kept, notes=[*sheet.notes, *notes])


def fallback_advice(sheet: Sheet) -> list[str]:
    """Returns a note if `with_fallbacks` would join anything."""
    count = sum(len({entry.settings["sources"] for entry in entries}) > 1 for entries in _channels(sheet))
    advice = "--fallbacks makes one stream of each, which tries them in turn"
    return [f"several URLs have the same tvg-id for {counted(count, 'channel')}; {advice}"] if count else []


def _channels(sheet: Sheet) -> list[list[Entry]]:
    """Returns the entries of each channel that has several."""
    channels = defaultdict(list)
    for entry in sheet.entries:
        if "sources" in entry.settings and (known := guide_id(str(entry.settings.get("channel.id", "")))):
            channels[known, entry.settings.get("namespace")].append(entry)
    return [entries for entries in channels.values() if len(entries) > 1]


def _is_valid(entry: Entry) -> bool:
    try:
        edited(_BLANK, entry.settings)
    except InvalidError:
        return False
    return True
