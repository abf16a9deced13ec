"""Prepares the assessment of many streams, as a read that gives way to planning."""

from headend.placement.api.health import Assessor
from headend.placement.api.totals import HealthTotals
from headend.placement.api.view import Read, View


def assessor_of(view: View, now: float) -> Read[Assessor]:
    """Return an assessor. Reports are indexed on first use, which for a whole fleet is too long for one turn."""
    for machine in () if view.reported.indexed else view.machines.values():  # never changed, only replaced
        if machine.reports and not machine.reports.indexed and machine.online:
            machine.reports.index()
            yield
    yield
    return assessor_now(view, now)


def assessor_now(view: View, now: float) -> Assessor:
    """Return an assessor within one turn."""
    return Assessor(view.planner, view.layouts, view.reported, now)


def totals_of(view: View, now: float) -> Read[HealthTotals]:
    """Return the totals of health, which are whole until the read yields again."""
    totals, planner = view.totals, None
    while planner is None or totals.behind:
        if planner is not view.planner:
            assessor = yield from assessor_of(view, now)
            totals.begin(assessor, (planner := view.planner).state, view.machines)
        else:
            totals.catch_up(planner.state, view.machines)
            if totals.behind:
                yield
    return totals
