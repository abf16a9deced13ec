"""Assignments, changes and unmet demands as commands print them. A table shows the same rows as the JSON."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from headend.model.layout import Reason
from headend.model.wording import counted

Row = dict[str, Any]

_CHECK_ORDER = {reason.value: index for index, reason in enumerate(Reason)}
# Control characters, line separators, and the marks that reverse the text after them.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def assignment_row(stream: str, streamer: str, role: str) -> Row:
    return {"stream": stream, "streamer": streamer, "role": role}


def change_row(action: str, stream: str, streamer: str, role: str, cause: str) -> Row:
    return {"action": action, "stream": stream, "streamer": streamer, "role": role, "cause": cause}


def unmet_row(stream: str, role: str, streamer: str, missing: int, reasons: Mapping[Any, int]) -> Row:
    ordered = sorted(reasons.items(), key=lambda item: _CHECK_ORDER.get(item[0], len(_CHECK_ORDER)))
    machine = {"streamer": streamer} if streamer else {}
    return {"stream": stream, "role": role, **machine, "missing": missing, "reasons": dict(ordered)}


def print_json(value: Row) -> None:
    print(json.dumps(value), flush=True)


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


def print_warnings(rows: Sequence[Row], most: int = 20) -> None:
    """At most `most` of each kind, so that many stopped streams cannot hide one deleted archive."""
    for kind in dict.fromkeys(row["kind"] for row in rows):
        messages = [row["message"] for row in rows if row["kind"] == kind]
        for message in messages[:most]:
            say(f"warning: {message}")
        if len(messages) > most:
            say(f"warning: and {len(messages) - most:,} more of the kind {kind}; --json lists them all")


def print_preview(preview: Row) -> None:
    """The warnings come last, where a long list of changes does not scroll them away."""
    print_rows("change", preview["changes"])
    print()
    print_unmet(preview["unmet"])
    if preview["warnings"]:
        print()
        print_warnings(preview["warnings"])


def print_unmet(rows: Sequence[Row], most: int | None = None) -> None:
    if most is not None and len(rows) > most:
        print(f"the first {most} unmet demands; `headend layout` lists them all")
    else:
        print(counted(len(rows), "unmet demand"))
    if rows:
        cells = [[row["stream"], row["role"], str(row["missing"]), why_unmet(row)] for row in rows[:most]]
        print_table(["stream", "role", "missing", "streamers turned down"], cells)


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


def why_unmet(row: Row) -> str:
    if "streamer" in row:
        return f"{row['streamer']}: {', '.join(row['reasons'])}"
    return (
        ", ".join(f"{count} {reason}" for reason, count in row["reasons"].items())
        or "none: the cluster has no streamers"
    )
