"""The settings that a write would change, as commands print them."""

from collections.abc import Sequence
from typing import Any

from headend.cli.terminal.output import Row, print_table
from headend.model.wording import counted


def print_setting_differences(rows: Sequence[Row], most: int | None = None) -> None:
    print(f"{counted(len(rows), 'difference')} in settings")
    if shown := rows[:most]:
        print_table(["action", "kind", "name", "setting", "before", "after"], list(map(_cells, shown)))
    if len(rows) > len(shown):
        print(f"  and {len(rows) - len(shown):,} more; --dry-run lists them all")


def _cells(row: Row) -> list[str]:
    after = _in_words(row["after"]) + (f" (another {' and '.join(row['hidden'])})" if row["hidden"] else "")
    return [row["action"], row["kind"], row["name"], row["field"] or "-", _in_words(row["before"]), after]


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={_in_words(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return ",".join(map(_in_words, value)) or "-"
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value in (None, "") else str(value)
