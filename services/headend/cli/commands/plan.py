"""`headend plan`: the planner on a file."""

import gc
from typing import TYPE_CHECKING

from headend.cli.flags.client import AsJson, File
from headend.cli.terminal.layout import assignment_row, change_row, print_unmet, unmet_row
from headend.cli.terminal.output import print_json, print_rows

if TYPE_CHECKING:
    from headend.placement.planner.state.planner_state import State


def plan(file: File, as_json: AsJson = False) -> None:
    """Show the layout that a cluster file leads to. Needs no server."""
    from headend.clusterfile import read_cluster
    from headend.placement.planner.planner import plan_with_state

    # Nearly all that is made here lives until the exit, so collecting would only scan it over and over.
    gc.disable()
    result, state = plan_with_state(read_cluster(file, with_secrets=False))
    assignments = [assignment_row(*assignment) for assignment in result.assignments]
    changes = [change_row(*change) for change in result.changes]
    unmet = [unmet_row(u.stream, u.role, u.streamer, u.missing, u.reasons) for u in result.unmet]
    if as_json:
        print_json({"assignments": assignments, "changes": changes, "unmet": unmet})
    else:
        print_rows("assignment", assignments)
        print()
        print_rows("change", changes)
        print()
        print_unmet(unmet)
    if _needs_advice(state):
        _warn(state)


def _needs_advice(state: "State") -> bool:
    from headend.placement.planner.queries.fill import shortfall
    from headend.placement.planner.queries.shared_zones import shared_zones

    streamers, streams = state.streamers, state.streams
    if any(shortfall(each, streams) for each in streamers.values()):
        return True
    zoned = any(each.zone for each in streamers.values())
    return zoned and any(shared_zones(each, streamers) for each in streams.values())


def _warn(state: "State") -> None:
    """Warns of small disks and shared zones. Its imports are slow, so only a file that has either pays."""
    from headend.cli.edits.confirmation import show_warnings
    from headend.cli.remote.warnings import warning_of
    from headend.placement.api.advice import advice_on_file

    show_warnings(list(map(warning_of, advice_on_file(state))))
