"""What placement made of a write."""

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.terminal.layout import print_unmet, print_warnings
from headend.cli.terminal.output import Row, print_json, warn
from headend.cli.terminal.progress import progress

_UNMET_SHOWN = 20


async def print_aftermath(servers: Servers, written: Row, *, as_json: bool, where: str = "") -> None:
    """`written` has the write's `revision`, and begins the JSON. `where` filters the unmet demands."""
    from headend.cli.remote.link import placement_link
    from headend.cli.remote.placement import list_unmet, wait_until_planned
    from headend.cli.remote.preview import layout_warnings

    revision, unmet, warnings = written["revision"], None, []
    try:
        with progress("waiting for placement"):
            async with placement_link(servers) as link:
                await wait_until_planned(link, revision)
                warnings = await layout_warnings(link, revision)
                unmet = await list_unmet(link, revision, None if as_json else _UNMET_SHOWN + 1, where)
    except CommandError as error:
        warn(f"the write is stored as revision {revision}, but placement has not confirmed it: {error}")
    if as_json:
        print_json({**written, "planned": unmet is not None, "unmet": unmet, "warnings": warnings})
    elif unmet is not None:
        print_unmet(unmet, _UNMET_SHOWN)
        print_warnings(warnings)
