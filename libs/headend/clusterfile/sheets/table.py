"""A CSV sheet of cameras. Rows are counted as a spreadsheet shows them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import compress, islice
from operator import itemgetter
from typing import NamedTuple

from headend.clusterfile.editing import split_labels
from headend.clusterfile.errors import ClusterFileError, file_error
from headend.clusterfile.sheets.entries import Entry, EntryProblem, Sheet
from headend.clusterfile.sheets.headings import ADDRESS_PARTS, FIELDS, folded, nearest_field, source_rank, usual_field
from headend.clusterfile.sheets.name_template import NameTemplate
from headend.clusterfile.sheets.row_sources import take_sources
from headend.clusterfile.values import boolean, integer
from headend.model.errors import InvalidError, Violation, quoted
from headend.model.names import valid_stream_name

MAX_COLUMNS = 16_384  # as many as a spreadsheet has

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_ROWS_ABOVE_HEADINGS = 50
_UNITS = {"retention_days": "d", "retention_hours": "h", "retention_minutes": "m", "retention_seconds": "s"}
_UNREAD_NAMED = 50
_URL = re.compile(r"(?:rtsp|rtmp|rtp|srt|udp|publish)s?://")
_SECRETS = ("password", "play_token", "publish_key")
_SWITCHES = ("enabled", "disabled", "private", "standby", "dvr", "transcode")
_TICKS = {"1": "yes", "y": "yes", "x": "yes", "0": "no", "n": "no"}
_NO_HEADINGS = (
    "has no row of headings: it needs one such as `title,url`."
    " Tell what other headings mean with --column HEADING=FIELD, as in --column Adresse=source"
)


class _Headings(NamedTuple):
    """A sheet's row of headings, with the field that each column gives."""

    row: int
    separator: str
    cells: list[str]
    fields: list[str]  # empty for a column that is not read


class _TooWideError(Exception):
    """A row has more columns than the limit. Its argument is the row's number."""


def parse_table(text: str, file: str, columns: Mapping[str, str], template: NameTemplate | None = None) -> Sheet:
    try:
        return _parse(text, file, columns, template)
    except _TooWideError as error:
        advice = "delete the empty columns at the right, and save it again"
        raise file_error(
            file, f"has more columns than the limit of {MAX_COLUMNS:,}: {advice}", f"row {error}"
        ) from None


def _parse(text: str, file: str, columns: Mapping[str, str], template: NameTemplate | None) -> Sheet:
    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        text, separators = text[declared.end() :], declared[1]
    in_names = template.headings if template else []
    headings = _find_headings(text, file, separators, columns, set(map(folded, in_names)))
    _check_headings(headings, file, columns)
    reader = _RowReader(headings, template, {heading: _name_column(headings, file, heading) for heading in in_names})
    entries, problems = [], []
    for number, cells in islice(_rows(text, file, headings.separator), headings.row, None):
        is_comment = len(cells) == 1 and cells[0].startswith("#")
        if not cells or is_comment or cells == headings.cells:
            continue
        try:
            entries.append(reader.entry(number, cells))
        except InvalidError as error:
            problems += [EntryProblem(number, *violation) for violation in error.violations]
    chosen = set(map(folded, (*columns, *in_names)))
    pairs = zip(headings.cells, headings.fields, strict=True)
    unread = [cell for cell, field in pairs if cell and not field and folded(cell) not in chosen]
    notes = list(map(_unread, unread[:_UNREAD_NAMED]))
    if len(unread) > _UNREAD_NAMED:
        notes.append(f"{len(unread) - _UNREAD_NAMED:,} more columns are not read")
    return Sheet(file, "row", entries, problems, notes)


def _rows(text: str, file: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's number, and its cells up to the last that holds something."""
    number = 0

    def lines() -> Iterator[str]:
        for line in io.StringIO(text):
            if line.count(separator) >= MAX_COLUMNS:  # before the reader makes a cell of each
                raise _TooWideError(number + 1)
            yield line

    try:
        for number, cells in enumerate(csv.reader(lines(), delimiter=separator, skipinitialspace=True), 1):
            if len(cells) > MAX_COLUMNS:
                raise _TooWideError(number)
            # A spreadsheet can end every row in thousands of empty cells, which are not worth a step of Python each.
            del cells[next(compress(range(len(cells), 0, -1), reversed(cells)), 0) :]
            # A quote that is never closed takes in the rows below, and their passwords would become a title.
            below = (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:])
            if "\n" in "".join(cells) and any("://" in line.partition(separator)[2] for line in below):
                raise file_error(file, 'has a quote (") that is not closed', f"row {number}")
            stripped = list(map(str.strip, cells))
            while stripped and not stripped[-1]:
                stripped.pop()
            yield number, stripped
    except csv.Error:
        raise file_error(file, 'has a quote (") that is not closed, or a huge cell', f"row {number + 1}") from None


def _find_headings(text: str, file: str, separators: str, columns: Mapping[str, str], in_names: Set[str]) -> _Headings:
    """Finds the row above the first URL, and the separator, that give the most known headings."""
    chosen = {folded(heading): field for heading, field in columns.items()}
    candidates, too_wide = [], None
    for separator in separators:
        try:
            for number, cells in islice(_rows(text, file, separator), _ROWS_ABOVE_HEADINGS):
                if any(map(_URL.match, cells)):
                    break
                keys = [cell and folded(cell) for cell in cells]
                fields = _fields(keys, chosen)
                if any(field in ("name", "title", "host") or source_rank(field) for field in fields):
                    known = len(set(fields) - {""}) + len(in_names & set(keys))
                    candidates.append((known, _Headings(number, separator, cells, fields)))
        except ClusterFileError:
            continue
        except _TooWideError as error:
            too_wide = error
    if not candidates:
        raise too_wide or file_error(file, _NO_HEADINGS)
    return max(candidates, key=itemgetter(0))[1]


def _fields(keys: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
    """Returns the field of each folded heading.

    Many sheets list a camera's IP address or a shop's street only for people to read. So the parts of an address are
    read only where they make one, or where --column says so.
    """
    fields = [chosen[key] if key in chosen else usual_field(key) for key in keys]
    if fields.count("host") > 1:
        fields = ["" if key == "address" and key not in chosen else f for key, f in zip(keys, fields, strict=True)]
    parts = [field for field in fields if field in ADDRESS_PARTS]
    has_urls = any(map(source_rank, fields))
    is_address = "host" in parts and (len(parts) > 1 or "host" in chosen.values())
    if is_address and not (has_urls and len(set(parts)) < len(parts)):
        return fields
    return ["" if f in ADDRESS_PARTS and key not in chosen else f for key, f in zip(keys, fields, strict=True)]


def _name_column(headings: _Headings, file: str, heading: str) -> int:
    """Returns the index of a column that --name has in braces."""
    place, key = f"row {headings.row}", folded(heading)
    found = [index for index, cell in enumerate(headings.cells) if cell and folded(cell) == key]
    if len(found) != 1:
        count = "more than one" if found else "no"
        raise file_error(file, f"has {count} heading {quoted(heading)}, which --name names", place)
    if (field := headings.fields[found[0]]) in _SECRETS or source_rank(field):
        raise file_error(file, f"{quoted(heading)} may hold a secret, which --name would show to everyone", place)
    return found[0]


def _check_headings(headings: _Headings, file: str, columns: Mapping[str, str]) -> None:
    place = f"row {headings.row}"
    for heading, field in columns.items():
        if field and field not in FIELDS and not source_rank(field):
            raise file_error(file, f"{quoted(field)} is not one of {', '.join(FIELDS)}", "--column")
        if folded(heading) not in map(folded, headings.cells):
            raise file_error(file, f"has no heading {quoted(heading)}, which --column names", place)
    seen: dict[str, str] = {}
    for cell, field in zip(headings.cells, headings.fields, strict=True):
        setting = "dvr.retention" if field in _UNITS else "disabled" if field == "enabled" else field
        if setting in seen:
            both = f"{quoted(seen[setting])} and {quoted(cell)} both give the {setting}"
            raise file_error(file, f"{both}: rename one, or leave it out with --column HEADING=", place)
        if setting:
            seen[setting] = cell


def _unread(heading: str) -> str:
    guess, note = nearest_field(heading), f"the column {quoted(heading)} is not read"
    if guess in ADDRESS_PARTS:
        return f"{note}; if it is the {guess} of the source, say so with --column HEADING={guess}"
    return note + (f"; if it is the {guess}, name it so" if guess else "")


class _RowReader:
    """Turns rows into entries. What follows from the headings is worked out once, so a row costs only its own size."""

    def __init__(self, headings: _Headings, template: NameTemplate | None, name_columns: Mapping[str, int]) -> None:
        self._headings, self._template, self._name_columns = headings, template, name_columns
        self._has_titles = "title" in headings.fields
        self._has_url_column = any(rank <= (1, 1) for rank in map(source_rank, headings.fields) if rank)

    def entry(self, number: int, cells: Sequence[str]) -> Entry:
        headings = self._headings
        if len(cells) > len(headings.cells):
            advice = f"put quotes around text that holds {headings.separator!r}"
            raise _invalid("", f"has more cells than headings: {advice}")
        given = {field: cell for field, cell in zip(headings.fields, cells, strict=False) if field and cell}
        name, groups = given.pop("name", ""), tuple(given.pop("group", "").split(";"))
        # With no column for titles, "Name" holds whatever people call the camera.
        if name and not self._has_titles and (self._template or not _is_name(name)):
            given["title"], name = name, ""
        if self._template:
            values = {heading: cells[index] for heading, index in self._name_columns.items() if index < len(cells)}
            name = self._template.name(lambda heading: values.get(heading, ""))
        for field in given.keys() & _SWITCHES:
            given[field] = _switch(field, given[field])
        if "enabled" in given:
            given["disabled"] = "no" if given.pop("enabled") == "yes" else "yes"
        for field in given.keys() & _UNITS:
            given["dvr.retention"] = _with_unit(field, given.pop(field))
        if given.get("dvr") == "no":
            given = {field: cell for field, cell in given.items() if not field.startswith("dvr.")}
        lists = {
            "sources": take_sources(given, has_url_column=self._has_url_column),
            "labels": split_labels(given.pop("labels", "")),
        }
        return Entry(number, name, {**given, **{field: items for field, items in lists.items() if items}}, groups)


def _is_name(text: str) -> bool:
    try:
        return bool(valid_stream_name(text))
    except ValueError:
        return False


def _switch(field: str, cell: str) -> str:
    try:
        return "yes" if boolean(_TICKS.get(cell.lower(), cell)) else "no"
    except ValueError as error:
        raise _invalid(field, str(error)) from None


def _with_unit(field: str, cell: str) -> str:
    try:
        return f"{integer(cell)}{_UNITS[field]}" if cell[-1].isdigit() else cell
    except ValueError as error:
        raise _invalid(field, str(error)) from None


def _invalid(field: str, message: str) -> InvalidError:
    return InvalidError([Violation(field, message)])
