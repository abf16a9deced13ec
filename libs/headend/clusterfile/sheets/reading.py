"""From a path to the entries of a sheet or a playlist."""

import io
import json
import re
import sys
from collections.abc import Mapping
from contextlib import nullcontext

from headend.clusterfile.errors import file_error
from headend.clusterfile.sheets.entries import Sheet
from headend.clusterfile.sheets.name_template import NameTemplate
from headend.clusterfile.sheets.playlist import parse_playlist
from headend.clusterfile.sheets.table import parse_table

MAX_SHEET_BYTES = 64 * 2**20
MAX_SHEET_LINES = 1_000_000

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PLAYLIST = re.compile(r"\s*#EXT(?:M3U|INF)", re.IGNORECASE)
_ENCODING_ADVICE = (
    "Save it as UTF-8, or give its encoding: --encoding cp1252 (Western Windows), cp1251 (Cyrillic), gbk, cp932..."
)


def read_sheet(path: str, encoding: str | None, columns: Mapping[str, str], name_pattern: str | None = None) -> Sheet:
    """Reads a sheet or a playlist, or standard input for `-`. Raises ClusterFileError if all of it is unusable."""
    name = "<stdin>" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = file.read(MAX_SHEET_BYTES + 1)
    except OSError as error:
        raise file_error(name, f"cannot be read: {error.strerror}") from None
    return parse_sheet(data, name, encoding, columns, name_pattern)


def parse_sheet(
    data: bytes,
    name: str,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    name_pattern: str | None = None,
) -> Sheet:
    """Parses the bytes of a sheet or a playlist.

    `columns` maps unusual headings to fields, and `name_pattern` makes names of headings, as `{Shop}/{Camera}` does.
    """
    template = None if name_pattern is None else NameTemplate(name_pattern)
    if len(data) > MAX_SHEET_BYTES:
        raise file_error(name, f"is larger than the limit of {MAX_SHEET_BYTES >> 20} MiB")
    if data.startswith(_WORKBOOKS):
        raise file_error(name, "is a workbook or an archive: in the spreadsheet, use Save As and choose CSV UTF-8")
    text = _text(data, name, encoding)
    if text.count("\n") > MAX_SHEET_LINES:
        raise file_error(name, f"has more lines than the limit of {MAX_SHEET_LINES:,}")
    if not text.strip():
        raise file_error(name, "is empty")
    is_playlist = _PLAYLIST.match(text) or name.lower().endswith((".m3u", ".m3u8"))
    sheet = parse_playlist(text, name, template) if is_playlist else parse_table(text, name, columns or {}, template)
    if not sheet.entries and not sheet.problems:
        raise file_error(name, "lists no cameras or channels")
    return sheet


def _text(data: bytes, name: str, encoding: str | None) -> str:
    encoding = encoding or json.detect_encoding(data)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except LookupError:
        raise file_error(name, f"there is no text encoding named {encoding!r}. {_ENCODING_ADVICE}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise file_error(name, f"is not {error.encoding.upper()} text. {_ENCODING_ADVICE}", f"line {line}") from None
    except UnicodeError:
        raise file_error(name, f"is not {encoding} text. {_ENCODING_ADVICE}") from None
    if "\0" in text:
        raise file_error(name, f"is not {encoding.upper()} text. {_ENCODING_ADVICE}")
    # Files that were joined end to end have a byte-order mark at each join.
    return text.replace("\ufeff", "").removesuffix("\x1a")
