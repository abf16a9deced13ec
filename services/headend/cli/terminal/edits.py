"""Edits of settings, in words."""

from collections.abc import Sequence
from typing import Any

from headend.cli.terminal.output import Row, print_table
from headend.model.wording import counted


def print_edits(rows: Sequence[Row], most: int | None = None) -> None:
    print(counted(len(rows), "edit"))
    if rows:
        cells = [[row["action"], row["kind"], row["name"], settings_in_words(row) or "-"] for row in rows[:most]]
        print_table(["action", "kind", "name", "settings"], cells)
    if most is not None and len(rows) > most:
        print(f"  and {len(rows) - most:,} more; --json lists them all")


def settings_in_words(edit: Row) -> str:
    return "; ".join(
        f"{each['field']}: a secret changed"
        if each["before"] == each["after"]
        else f"{each['field']}: {_value(each['before'])} -> {_value(each['after'])}"
        for each in edit["settings"]
    )


def _value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return f"({', '.join(f'{key} {item}' for key, item in value.items() if item is not None)})"
    return ",".join(value) or "none" if isinstance(value, list) else "none" if value in (None, "") else str(value)
