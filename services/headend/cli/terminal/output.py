"""Lines, tables and JSON, in which others' text stays text."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from headend.model.wording import counted

Row = dict[str, Any]

# Control characters, line separators, and the marks that reverse the text after them.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def print_json(value: Row) -> None:
    print(json.dumps(value), flush=True)


def print_write(revision: int, line: str, as_json: bool) -> None:
    if as_json:
        print_json({"revision": revision})
    else:
        print(line)


def printable(text: str) -> str:
    """Others' text, which must not break a line or steer the terminal."""
    return text if text.isprintable() else _STEERING.sub(" ", text)


def say(line: str) -> None:
    print(printable(line), flush=True)


def warn(message: str) -> None:
    sys.stdout.flush()
    print("headend:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def share(used: float, limit: float | None) -> str:
    return "/".join(f"{number:,.1f}".removesuffix(".0") for number in (used, limit) if number is not None)


def print_rows(noun: str, rows: Sequence[Row]) -> None:
    print(counted(len(rows), noun))
    if rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Plain columns: no cell is cut or wrapped, so grep finds whole rows, and 100,000 of them print at once."""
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
