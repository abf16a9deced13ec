"""Assignments, changes and unmet demands as commands print them. A table shows the same rows as the JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from headend.cli.terminal.differences import print_setting_differences
from headend.cli.terminal.output import Row, print_json, print_table, say
from headend.model.layout import Action, Reason
from headend.model.wording import counted, first_few

_CHECK_ORDER = {reason.value: index for index, reason in enumerate(Reason)}


def assignment_row(stream: str, streamer: str, role: str) -> Row:
    return {"stream": stream, "streamer": streamer, "role": role}


def change_row(action: str, stream: str, streamer: str, role: str, cause: str) -> Row:
    return {"action": action, "stream": stream, "streamer": streamer, "role": role, "cause": cause}


def unmet_row(stream: str, role: str, streamer: str, missing: int, reasons: Mapping[Any, int]) -> Row:
    ordered = sorted(reasons.items(), key=lambda item: _CHECK_ORDER.get(item[0], len(_CHECK_ORDER)))
    machine = {"streamer": streamer} if streamer else {}
    return {"stream": stream, "role": role, **machine, "missing": missing, "reasons": dict(ordered)}


def print_warnings(rows: Sequence[Row], most: int = 20) -> None:
    """Prints at most `most` warnings of each kind, so that many stopped streams cannot hide one deleted archive."""
    for kind in dict.fromkeys(row["kind"] for row in rows):
        messages = [row["message"] for row in rows if row["kind"] == kind]
        for message in messages[:most]:
            say(f"warning: {message}")
        if len(messages) > most:
            say(f"warning: and {len(messages) - most:,} more of the kind {kind}; --json lists them all")


def print_preview(preview: Row) -> None:
    """Prints a preview. The warnings come last, where a long list of changes does not scroll them away."""
    if "differences" in preview:
        print_setting_differences(preview["differences"])
        print()
    _print_changes(preview["changes"])
    if later := preview["later_changes"]:
        print(f"\nLater, by {preview['later_time']}, when the hold after an earlier relief has ended:")
        _print_changes(later)
    if ongoing := preview["ongoing_changes"]:
        print(f"\nDrains that are under way have {counted(_moves_in(ongoing), 'move')} to make in any case.")
    if staying := preview["staying_roles"]:
        print(f"\n{counted(len(staying), 'role')} would stay, with nowhere to go")
        cells = [[row["stream"], row["role"], row["streamer"], _turned_down(row)] for row in staying]
        print_table(["stream", "role", "on", "streamers turned down"], cells)
    if archives := preview["staying_archives"]:
        print(f"\nOnly `drain --with-archive` would move the recordings of {first_few(archives)}.")
    print()
    print_unmet(preview["unmet"])
    if preview["warnings"]:
        print()
        print_warnings(preview["warnings"])


def _print_changes(rows: Sequence[Row]) -> None:
    """Prints changes. A move is two of them, so the heading counts the moves too."""
    moves = _moves_in(rows)
    print(counted(len(rows), "change") + (f" ({counted(moves, 'move')})" if moves else ""))
    if rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


def _moves_in(rows: Sequence[Row]) -> int:
    removed, added = (
        Counter((row["stream"], row["role"]) for row in rows if row["action"] == action)
        for action in (Action.REMOVE, Action.ADD)
    )
    return (removed & added).total()


def print_dry_run(preview: Row, *, as_json: bool) -> None:
    if as_json:
        print_json(preview)
    else:
        print_preview(preview)
        print("\nNothing was changed.")


def print_unmet(rows: Sequence[Row], most: int | None = None) -> None:
    if most is not None and len(rows) > most:
        print(f"the first {most} unmet demands; `headend layout` lists them all")
    else:
        print(counted(len(rows), "unmet demand"))
    if rows:
        cells = [[row["stream"], row["role"], str(row["missing"]), why_unmet(row)] for row in rows[:most]]
        print_table(["stream", "role", "missing", "streamers turned down"], cells)


def why_unmet(row: Row) -> str:
    if "streamer" in row:
        return f"{row['streamer']}: {', '.join(row['reasons'])}"
    return _turned_down(row)


def _turned_down(row: Row) -> str:
    return (
        ", ".join(f"{count} {reason}" for reason, count in row["reasons"].items())
        or "none: the cluster has no streamers"
    )
