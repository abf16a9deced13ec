"""A CSV sheet of cameras. Rows are counted as a spreadsheet shows them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote

from headend.clusterfile.editing import split_labels
from headend.clusterfile.errors import ClusterFileError, file_error
from headend.clusterfile.sheets.entries import Entry, EntryProblem, Sheet
from headend.clusterfile.sheets.headings import FIELDS, USUAL_HEADINGS, folded, nearest_field
from headend.clusterfile.values import boolean, integer
from headend.model.errors import InvalidError, Violation, quoted
from headend.model.names import valid_stream_name

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_ROWS_ABOVE_HEADINGS = 50
_UNITS = {"retention_days": "d", "retention_hours": "h"}
_SWITCHES = ("enabled", "disabled", "dvr", "transcode")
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


def parse_table(text: str, file: str, columns: Mapping[str, str]) -> Sheet:
    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        text, separators = text[declared.end() :], declared[1]
    headings = _find_headings(text, file, separators, columns)
    _check_headings(headings, file, columns)
    entries, problems = [], []
    for number, cells in islice(_rows(text, file, headings.separator), headings.row, None):
        is_comment = cells and cells[0].startswith("#") and not any(cells[1:])
        if not any(cells) or is_comment or cells == headings.cells:
            continue
        try:
            entries.append(_entry(number, cells, headings))
        except InvalidError as error:
            problems += [EntryProblem(number, *violation) for violation in error.violations]
    unread = [cell for cell, field in zip(headings.cells, headings.fields, strict=True) if cell and not field]
    chosen = set(map(folded, columns))
    return Sheet(file, "row", entries, problems, [_unread(cell) for cell in unread if folded(cell) not in chosen])


def _rows(text: str, file: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    number = 0
    try:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for number, cells in enumerate(reader, 1):
            # A quote that is never closed takes in the rows below, and their passwords would become a title.
            if any(re.search(rf"\n.*{re.escape(separator)}.*://", cell) for cell in cells if "\n" in cell):
                raise file_error(file, 'has a quote (") that is not closed', f"row {number}")
            yield number, [cell.strip() for cell in cells]
    except csv.Error:
        raise file_error(file, 'has a quote (") that is not closed, or a huge cell', f"row {number + 1}") from None


def _find_headings(text: str, file: str, separators: str, columns: Mapping[str, str]) -> _Headings:
    """Finds the row above the first URL, and the separator, that give the most known headings."""
    known = USUAL_HEADINGS | {folded(heading): field for heading, field in columns.items()}
    candidates = []
    for separator in separators:
        with suppress(ClusterFileError):
            for number, cells in islice(_rows(text, file, separator), _ROWS_ABOVE_HEADINGS):
                if any(re.match(r"(?:rtsp|rtmp|srt|udp|publish)s?://", cell) for cell in cells):
                    break
                fields = [known.get(folded(cell), "") for cell in cells]
                if {"source", "name", "title"}.intersection(fields):
                    candidates.append(_Headings(number, separator, cells, fields))
    if not candidates:
        raise file_error(file, _NO_HEADINGS)
    return max(candidates, key=lambda found: len(set(found.fields) - {""}))


def _check_headings(headings: _Headings, file: str, columns: Mapping[str, str]) -> None:
    place = f"row {headings.row}"
    for heading, field in columns.items():
        if field and field not in FIELDS:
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
    guess = nearest_field(heading)
    return f"the column {quoted(heading)} is not read" + (f"; if it is the {guess}, name it so" if guess else "")


def _entry(number: int, cells: Sequence[str], headings: _Headings) -> Entry:
    width = max(index for index, cell in enumerate(headings.cells, 1) if cell)
    if any(cells[width:]):
        raise _invalid("", f"has more cells than headings: put quotes around text that holds {headings.separator!r}")
    given = {field: cell for field, cell in zip(headings.fields, cells, strict=False) if field and cell}
    name, groups = given.pop("name", ""), tuple(given.pop("group", "").split(";"))
    # With no column for titles, "Name" holds whatever people call the camera.
    if name and "title" not in headings.fields and not _is_name(name):
        given["title"], name = name, ""
    for field in given.keys() & _SWITCHES:
        given[field] = _switch(field, given[field])
    if "enabled" in given:
        given["disabled"] = "no" if given.pop("enabled") == "yes" else "yes"
    for field in given.keys() & _UNITS:
        given["dvr.retention"] = _with_unit(field, given.pop(field))
    if given.get("dvr") == "no":
        given = {field: cell for field, cell in given.items() if not field.startswith("dvr.")}
    user, password = given.pop("username", ""), given.pop("password", "")
    urls = [url.strip() for field in ("source", "backup_source") for url in given.pop(field, "").split("\n") if url]
    if (user or password) and not urls:
        raise _invalid("source", "is needed beside a username or a password")
    lists = {
        "sources": tuple(_with_login(url, user, password) for url in urls),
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


def _with_login(url: str, user: str, password: str) -> str:
    if not (user or password) or url.lower().startswith("publish:"):
        return url
    if re.match(r"\w+://[^/]*@", url):
        raise _invalid("source", "has a login of its own, and so has the row: remove one of them")
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _invalid(field: str, message: str) -> InvalidError:
    return InvalidError([Violation(field, message)])
