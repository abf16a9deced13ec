"""`headend status`: the fleet's health on one screen, with the worst first."""

from collections import Counter
from collections.abc import Awaitable, Sequence
from datetime import timedelta

from headend.cli.exits import CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.terminal.disks import disk_problem_in_words
from headend.cli.terminal.health import standby_counts_in_words, standby_in_words, warning_in_words
from headend.cli.terminal.layout import why_unmet
from headend.cli.terminal.output import Row, print_json, print_table, say, share
from headend.cli.terminal.progress import progress
from headend.model.deletion import MAX_CLOCK_SKEW_SECONDS
from headend.model.duration import format_duration
from headend.model.wording import counted

# With these, the worst case fits 24 lines.
_NOTICES_SHOWN = 3
_STREAMS_SHOWN = 3
_TROUBLES_SHOWN = 6
_STREAMERS_SHOWN = 6

_WORST_FIRST = (
    "duplicate",
    "config_not_applied",
    "archive_failing",
    "disk_problem",
    "clock_skew",
    "signal_lost",
    "offline",
    "overloaded",
    "not_approved",
    "draining",
    "cordoned",
    "online",
)
_MEASURES = (
    ("network_kbps", "network_limit_kbps"),
    ("cpu_percent", "cpu_limit_percent"),
    ("dvr_percent", "dvr_limit_percent"),
)
_COLUMNS = (("streams", "stream_limit"), *_MEASURES)
LOAD_HEADINGS = ("streams", "kbit/s", "cpu %", "archive %", "viewers")


@client_command
async def status(servers: Servers, as_json: AsJson = False) -> None:
    """Show the fleet's health on one screen.

    Problems come first, then streams that wait or fail, then the streamers that most need a look. If inventory or
    placement does not answer, it shows what the other knows, and exits 1.
    """
    import asyncio

    from headend.cli.remote.health import inventory_health, placement_health

    failures: list[CommandError] = []

    async def or_nothing(asking: Awaitable[Row]) -> Row:
        try:
            return await asking
        except CommandError as error:
            failures.append(error)
            return {}

    with progress("asking inventory and placement"):
        inventory, placement = await asyncio.gather(
            or_nothing(inventory_health(servers)), or_nothing(placement_health(servers))
        )
    if inventory or placement:
        (print_json if as_json else print_health)(health_of(inventory, placement))
    if failures:
        raise failures[0]


def health_of(inventory: Row, placement: Row) -> Row:
    """Combines the answers of inventory and placement. The fields of a service that did not answer are None."""
    health = {key: inventory.get(key) for key in ("braking", "problems", "failing", "streamers")}
    health |= {key: placement.get(key) for key in ("streams", "unmet", "warnings", "troubled")}
    if "standbys" in placement:
        health["standbys"] = placement["standbys"]
    if inventory:
        held = placement.get("held", {})
        rows = [
            row | {"streams": held.get(row["streamer"]), "states": states_of(row)} for row in inventory["streamers"]
        ]
        health["streamers"] = sorted(rows, key=_urgency)
    if health["troubled"] is not None:
        # Placement decides which streams fail. A cleanup is no part of a stream's state, and may have no stream.
        failing = [{"stream": each["stream"], **row} for each in health["troubled"] for row in each["failures"]]
        health["failing"] = failing + [row for row in health["failing"] or () if row["role"] == "dvr_cleanup"]
    if health["failing"]:
        health["failing"] = sorted(health["failing"], key=lambda row: (row["role"] != "ingest", row["stream"]))
    return health


def print_health(health: Row) -> None:
    notices = [f"problem: {problem}" for problem in health["problems"] or ()]
    notices += [
        f"problem: {row['streamer']} has not applied its config: {row['config_error']}"
        for row in health["streamers"] or ()
        if row.get("config_error")
    ]
    notices += [_skew_notice(row) for row in health["streamers"] or () if _is_skewed(row)]
    notices += [
        f"problem: {disk_problem_in_words(row['streamer'], problem)}"
        for row in health["streamers"] or ()
        for problem in row.get("disk_problems", ())
    ]
    notices += [f"warning: {warning['message']}" for warning in health["warnings"] or ()]
    for notice in notices[:_NOTICES_SHOWN]:
        say(notice)
    if len(notices) > _NOTICES_SHOWN:
        print(f"and {len(notices) - _NOTICES_SHOWN:,} more; --json lists them")
    warned = [each for each in health["troubled"] or () if each["warnings"]]
    _print_streams(health["streams"], health["unmet"] or [], health["failing"], warned, health.get("standbys"))
    if health["streamers"] is None:
        print("streamers: not known, since inventory did not answer")
    else:
        _print_streamers(health["streamers"])


def _print_streams(
    counts: Row | None, unmet: Sequence[Row], failing: Sequence[Row] | None, warned: Sequence[Row], standbys: Row | None
) -> None:
    wording = {"declared": "declared", "off_air": "off the air", "waiting": "with unmet demands", "handovers": "moving"}
    parts = [f"{counts[key]:,} {words}" for key, words in wording.items()] if counts else ["placement did not answer"]
    if failing is not None:
        parts.append(f"{len({row['stream'] for row in failing}):,} failing")
    if counts and counts.get("short_of_copies"):
        parts.append(f"{counts['short_of_copies']:,} short of copies")
    if warned:
        parts.append(f"{len(warned):,} with warnings")
    if standbys:
        parts.append(standby_counts_in_words(standbys))
    print(f"streams: {', '.join(parts)}")
    cells = [[row["stream"], row["role"], f"unmet ({why_unmet(row)})"] for row in unmet[:_STREAMS_SHOWN]]
    cells += (
        [row["stream"], row["role"], f"fails on {row['streamer']}: {row['error']}"]
        for row in [row for row in failing or () if row["streamer"]][:_STREAMS_SHOWN]  # the others are unmet
    )
    shown = {stream for stream, role, _ in cells if role == "standby"}
    unready = [each for each in standbys["examples"] if each["stream"] not in shown] if standbys else []
    for each in unready[: min(_STREAMS_SHOWN, _TROUBLES_SHOWN - len(cells))]:
        cells.append([each["stream"], "standby", standby_in_words(each)])
    for each in warned[: min(_STREAMS_SHOWN, _TROUBLES_SHOWN - len(cells))]:
        first = each["warnings"][0]
        cells.append([each["stream"], first["role"], f"warning from {first['streamer']}: {warning_in_words(first)}"])
    if cells:
        print_table(["stream", "role", "trouble"], cells)
        print(f"  `headend explain {cells[0][0]}` says why, and `headend layout` lists them all")


def _print_streamers(rows: Sequence[Row]) -> None:
    if not rows:
        print("streamers: none yet; `headend agent` makes a machine one")
        return
    counts = Counter(state for row in rows for state in {row["connection"], *row["states"]})
    order = dict.fromkeys(["online", *_WORST_FIRST, *counts])
    viewers = sum(row.get("viewers") or 0 for row in rows)
    watching = f"; {counted(viewers, 'viewer')}" if viewers else ""
    print(f"streamers: {', '.join(f'{counts[state]:,} {state}' for state in order if counts[state])}{watching}")
    cells = [[row["streamer"], ", ".join(row["states"]), *load_cells(row)] for row in rows[:_STREAMERS_SHOWN]]
    print_table(["streamer", "state", *LOAD_HEADINGS], cells)
    if len(rows) > len(cells):
        print(f"  and {counted(len(rows) - len(cells), 'more streamer')}; `headend streamer list` lists them all")


def load_cells(row: Row) -> list[str]:
    cells = ["-" if row[used] is None else share(row[used], row[limit]) for used, limit in _COLUMNS]
    return [*cells, f"{row['viewers']:,}" if row.get("viewers") else "-"]


def states_of(row: Row) -> list[str]:
    """Lists the states to show for a streamer, beginning with that of its connection."""
    holds = {
        row["connection"]: True,
        "duplicate": row["duplicate"],
        "config_not_applied": row.get("config_error"),
        "clock_skew": _is_skewed(row),
        "archive_failing": row.get("archive_failing"),
        "disk_problem": row.get("disk_problems") and not row.get("archive_failing"),
        "overloaded": _utilisation(row, _MEASURES) > 1,
        "not_approved": not row["approved"],
        "draining": row["draining"],
        "cordoned": row["cordoned"] and not row["draining"],
    }
    return [state for state, so in holds.items() if so]


def _is_skewed(row: Row) -> bool:
    return bool(abs(row.get("clock_skew_seconds") or 0) > MAX_CLOCK_SKEW_SECONDS)


def _skew_notice(row: Row) -> str:
    skew = row["clock_skew_seconds"]
    by = f"{format_duration(timedelta(seconds=round(min(abs(skew), 1e12))))} {'ahead of' if skew > 0 else 'behind'}"
    return f"problem: the clock of {row['streamer']} is {by} the server's, so it deletes no recordings; set it right"


def _urgency(row: Row) -> tuple[int, float, str]:
    """Gives the sort key that puts the streamers in the worst state first, and among them the fullest."""
    worst = min(_WORST_FIRST.index(state) if state in _WORST_FIRST else 0 for state in row["states"])
    return worst, -_utilisation(row, _COLUMNS), row["streamer"]


def _utilisation(row: Row, measures: Sequence[tuple[str, str]]) -> float:
    """Gives the highest ratio of use to limit among the measures."""
    return max((row[used] / row[limit] for used, limit in measures if row[used] and row[limit]), default=0)
