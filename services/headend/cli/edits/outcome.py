"""Prints what placement made of a write."""

import sys
from collections.abc import Sequence

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.terminal.layout import print_unmet, print_warnings
from headend.cli.terminal.output import Row, print_json, warn
from headend.cli.terminal.progress import progress

_UNMET_SHOWN = 20


async def print_write_outcome(
    servers: Servers, written: Row, *, as_json: bool, where: str = "", harm: Sequence[Row] = ()
) -> None:
    """Waits until placement has planned a write, then prints the unmet demands and the warnings.

    `written` holds the write's `revision` and any other fields for the JSON. `where` filters the unmet demands.
    `harm` holds the warnings that `confirm_write` has printed, which the JSON lists too.
    """
    from headend.cli.remote.client import placement_client
    from headend.cli.remote.placement import list_unmet, wait_until_planned
    from headend.cli.remote.preview import layout_warnings

    revision, unmet, warnings = written["revision"], None, []
    try:
        with progress("waiting for placement"):
            async with placement_client(servers) as client:
                await wait_until_planned(client, revision)
                warnings = await layout_warnings(client, revision)
                unmet = await list_unmet(client, revision, None if as_json else _UNMET_SHOWN + 1, where)
    except CommandError as error:
        warn(f"the write is stored as revision {revision}, but placement has not confirmed it: {error}")
    if as_json:
        print_json({**written, "planned": unmet is not None, "unmet": unmet, "warnings": [*harm, *warnings]})
    elif unmet is not None:
        if sys.stdout.isatty() and _changed_anything(written):
            print(f"stored as revision {revision}; `headend undo {revision}` takes it back")
        print_unmet(unmet, _UNMET_SHOWN)
        print_warnings(warnings)


def _changed_anything(written: Row) -> bool:
    """Tells whether the revision is this write's own. One that changes nothing gets that of an earlier write."""
    if "streamers" in written:  # an apply
        counts = (written[noun] for noun in ("streams", "streamers"))
        return any(each["created"] or each["replaced"] or each["deleted"] for each in counts)
    if "streams" in written:  # an import
        return any(row["outcome"] != "unchanged" for row in written["streams"])
    # Deletes are a write each, and have named their revisions.
    return "deleted" not in written and bool(written.get("changed", True))
