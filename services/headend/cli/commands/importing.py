"""`headend import`: cameras from a CSV sheet, or channels from an M3U playlist."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.edits.confirmation import Consent, RefuseHarm, confirm_write, finish_dry_run
from headend.cli.edits.outcome import print_write_outcome
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, DryRun, Servers, Yes, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_table, warn
from headend.cli.terminal.progress import progress
from headend.model.cluster import Cluster
from headend.model.names import valid_stream_name
from headend.model.wording import counted, first_few

if TYPE_CHECKING:
    from headend.clusterfile.sheets import Imported, Sheet

_ROWS_SHOWN = 20

# HEADEND_NAME is an agent's name, and is set on the machines from which people also import.
NamePattern = Annotated[
    str | None,
    typer.Option(
        "--name",
        envvar="HEADEND_NAME_PATTERN",
        metavar="PATTERN",
        help="Make each name from columns, such as '{Shop}/{Camera}'.",
    ),
]


@client_command
async def import_streams(
    servers: Servers,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A CSV sheet or an M3U playlist; - is standard input.")],
    pairs: Annotated[
        list[str] | None, option("set", "A setting for every entry that gives none. May be repeated.", "FIELD=VALUE")
    ] = None,
    prefix: Annotated[str, option("prefix", "Begin every name with this, such as depot/.", "TEXT")] = "",
    name: NamePattern = None,
    fallbacks: Annotated[bool, option("fallbacks", "Make one stream of the entries with the same tvg-id.")] = False,
    columns: Annotated[
        list[str] | None, option("column", "What a heading means; no field skips it. May be repeated.", "HEADING=FIELD")
    ] = None,
    encoding: Annotated[str | None, option("encoding", "If the file is not Unicode, such as cp1252.", "NAME")] = None,
    skip_invalid: Annotated[bool, option("skip-invalid", "Import the entries that are valid.")] = False,
    output: Annotated[
        str | None, option("output", "Write a cluster file instead, with no server; - is standard output.", "FILE")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Add cameras from a CSV sheet, or channels from an M3U playlist.

    It stores all of the file or none of it. Importing it again updates the same streams, leaves alone the settings
    that it does not give, and deletes nothing. It asks before it changes a stream that exists.
    """
    from headend.cli.edits.saving import save_cluster
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.inventory import apply_cluster, apply_parts
    from headend.cli.remote.preview import preview_parts
    from headend.cli.remote.resources import STREAMS, require_secrets
    from headend.cli.terminal.interrupts import interruptible
    from headend.clusterfile.editing import parse_settings
    from headend.clusterfile.sheets import fallback_advice, merge, read_sheet, with_fallbacks

    if output and dry_run:
        raise CommandError("--output stores nothing in the cluster: give it or --dry-run, not both", BAD_INPUT)
    shared = parse_settings(pairs or ())
    _check_prefix(prefix)
    with interruptible():
        sheet = read_sheet(file, encoding, _column_fields(columns or ()), name)
        sheet = with_fallbacks(sheet) if fallbacks else sheet
    for note in [*sheet.notes, *(() if fallbacks else fallback_advice(sheet))]:
        warn(note)
    streams, create_times, revision = {}, {}, 0
    if not output:
        with progress("reading streams") as show:
            async with inventory_client(servers) as client:
                await require_secrets(client, "an import")
                messages, revision = await STREAMS.list(client, show=show)
        streams = {message.name: STREAMS.from_proto(message) for message in messages}
        create_times = {message.name: message.create_time.ToNanoseconds() for message in messages}
    with interruptible(), progress(f"checking {len(sheet.entries):,} entries"):
        imported = merge(sheet, streams, shared, prefix, create_times)
    _check(sheet, imported, skip_invalid)
    cluster = Cluster(streams=[after for _, before, after in imported.outcomes if after != before])
    if output:
        save_cluster(cluster, output, as_json=as_json)
        return

    report: Row = {"streams": _rows(imported), "skipped": sorted({problem.place for problem in imported.problems})}
    parts = list(apply_parts(cluster))
    preview = partial(preview_parts, servers, parts, prune=False, warnings_only=not dry_run)
    # Another site's camera with the same title or address looks like an update.
    updated = [row for row in report["streams"] if row["outcome"] == "updated"]
    consent = Consent(yes, refuse_harm, scripts_go_ahead=not updated)
    if dry_run:
        if not as_json:
            _print_outcomes(report["streams"], sheet.unit, None)
            print()
        finish_dry_run(report | await preview(), consent, as_json=as_json)
        return
    if updated and not yes:
        with redirect_stdout(sys.stderr):
            _print_changed(updated, sheet.unit, _ROWS_SHOWN)
    question = f"Change {counted(len(updated), 'existing stream')}?" if updated else "Import them?"
    confirmed = await confirm_write(servers, preview, question, consent, always_ask=bool(updated))
    with progress("storing"):
        async with inventory_client(servers) as client:
            # Whole streams are stored, so an edit made since they were read would be undone.
            applied = await apply_cluster(
                client, parts, prune=False, preview_revision=revision, if_stale="Run it again."
            )
    if not as_json:
        _print_outcomes(report["streams"], sheet.unit, _ROWS_SHOWN)
    await print_write_outcome(
        servers, {"revision": applied["revision"], **report}, as_json=as_json, harm=confirmed.harm
    )


def _check_prefix(prefix: str) -> None:
    try:
        valid_stream_name(f"{prefix}x")
    except ValueError:
        raise CommandError("--prefix must be able to begin a stream's name, as depot/ does", BAD_INPUT) from None


def _column_fields(columns: Sequence[str]) -> dict[str, str]:
    """Parses the --column flags into a mapping from heading to field."""
    if not all("=" in column for column in columns):
        raise CommandError("--column must be HEADING=FIELD, such as Adresse=source", BAD_INPUT)
    return {heading: field.strip() for heading, _, field in (column.rpartition("=") for column in columns)}


def _check(sheet: "Sheet", imported: "Imported", skip_invalid: bool) -> None:
    """Refuses a sheet with invalid entries, or with --skip-invalid warns of them. Also warns of doubtful entries."""
    if imported.problems:
        error = sheet.error(imported.problems)
        if not imported.outcomes:
            raise error
        if not skip_invalid:
            advice = f"Nothing was imported. --skip-invalid imports the other {len(imported.outcomes):,}."
            raise CommandError(f"{error}\n{advice}", BAD_INPUT)
        warn(f"{error}\nSkipped {counted(len({problem.place for problem in imported.problems}), sheet.unit)}.")
    for note in imported.notes:
        warn(note)
    if imported.repeats:
        warn(f"left out as a repeat of an earlier entry: {sheet.unit} {first_few(list(map(str, imported.repeats)))}")


def _rows(imported: "Imported") -> list[Row]:
    from headend.clusterfile.editing import changed_fields

    return [
        {
            "place": place,
            "stream": after.name,
            "title": after.title,
            "outcome": "created" if before is None else "unchanged" if before == after else "updated",
            "changed": changed_fields(before, after) if before else [],
        }
        for place, before, after in imported.outcomes
    ]


def _print_outcomes(rows: list[Row], unit: str, most: int | None) -> None:
    counts = Counter(row["outcome"] for row in rows)
    print("streams:", ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in ("created", "updated", "unchanged")))
    _print_changed([row for row in rows if row["outcome"] != "unchanged"], unit, most)


def _print_changed(changed: list[Row], unit: str, most: int | None) -> None:
    cells = [
        [str(row["place"]), row["stream"], " ".join([row["outcome"], ", ".join(row["changed"])]).strip(), row["title"]]
        for row in changed[:most]
    ]
    if cells:
        print_table([unit, "stream", "outcome", "title"], cells)
    if len(changed) > len(cells):
        print(f"  and {len(changed) - len(cells):,} more; --dry-run lists them all before an import")
