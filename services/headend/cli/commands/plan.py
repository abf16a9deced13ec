"""`headend plan`: the planner on a file."""

import gc

from headend.cli.flags.client import AsJson, File
from headend.cli.terminal.layout import assignment_row, change_row, print_unmet, unmet_row
from headend.cli.terminal.output import print_json, print_rows


def plan(file: File, as_json: AsJson = False) -> None:
    """Show the layout that a cluster file leads to. Needs no server."""
    from headend.clusterfile import read_cluster
    from headend.placement.planner import plan_cluster

    # Nearly all that is made here lives until the exit, so collecting would only scan it over and over.
    gc.disable()
    result = plan_cluster(read_cluster(file, with_secrets=False))
    assignments = [assignment_row(*assignment) for assignment in result.assignments]
    changes = [change_row(*change) for change in result.changes]
    unmet = [unmet_row(u.stream, u.role, u.streamer, u.missing, u.reasons) for u in result.unmet]
    if as_json:
        print_json({"assignments": assignments, "changes": changes, "unmet": unmet})
        return
    print_rows("assignment", assignments)
    print()
    print_rows("change", changes)
    print()
    print_unmet(unmet)
