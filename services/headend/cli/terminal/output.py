"""Prints lines, tables and JSON. Control characters in text from users and servers never reach the terminal."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from headend.model.wording import counted

Row = dict[str, Any]

# Control characters, line separators, and the marks that reverse the text after them.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def print_json(value: Row) -> None:
    print(json.dumps(value), flush=True)


def print_write(revision: int, line: str, as_json: bool) -> None:
    """Prints the result of a write: `line`, or with --json the revision."""
    if as_json:
        print_json({"revision": revision})
    else:
        print(line + revision_note(revision))


def revision_note(revision: int) -> str:
    """Returns what follows a write's result on a terminal. A script's text stays as it is, since it has --json."""
    return f" (revision {revision})" if sys.stdout.isatty() else ""


def printable(text: str) -> str:
    """Replaces the characters that would break a line or control the terminal with spaces."""
    return text if text.isprintable() else _CONTROL_CHARACTERS.sub(" ", text)


def say(line: str) -> None:
    """Prints one line of results, made safe for the terminal."""
    print(printable(line), flush=True)


def warn(message: str) -> None:
    """Prints a message on standard error, after the results that are already written."""
    sys.stdout.flush()
    print("headend:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def share(used: float, limit: float | None) -> str:
    """Formats a use and its limit as `used/limit`, or the use alone if there is no limit."""
    return "/".join(f"{number:,.1f}".removesuffix(".0") for number in (used, limit) if number is not None)


def print_rows(noun: str, rows: Sequence[Row]) -> None:
    """Prints the number of rows, then a table whose columns are their keys."""
    print(counted(len(rows), noun))
    if rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints plain columns. No cell is cut or wrapped, so grep finds whole rows, and 100,000 rows print quickly."""
    lines = [[title.upper() for title in heading], *rows]
    columns = [_padded(column) for column in zip(*lines, strict=True)]
    print("\n".join(f"  {'  '.join(line)}".rstrip() for line in zip(*columns, strict=True)))


def _padded(column: Sequence[str]) -> list[str]:
    cells = list(map(printable, column))
    if all(map(str.isascii, cells)):
        width = max(map(len, cells))
        return [cell.ljust(width) for cell in cells]
    from rich.cells import cell_len

    width = max(map(cell_len, cells))
    return [cell + " " * (width - cell_len(cell)) for cell in cells]
