"""Prepares the assessment of many streams, as a read that gives way to planning."""

from headend.placement.api.health import Assessor
from headend.placement.api.view import Read, View


def assessor_of(view: View, now: float) -> Read[Assessor]:
    """Return an assessor. Reports are indexed on first use, which for a whole fleet is too long for one turn."""
    for machine in view.machines.values():  # never changed, only replaced
        if machine.online and machine.reports and not machine.reports.indexed:
            machine.reports.index()
            yield
    yield
    return Assessor(view.planner, view.layouts, view.machines, now)


def suspects(assessor: Assessor) -> Read[set[str]]:
    """Return names among which are all streams with a failure or a warning."""
    names: set[str] = set()
    for some in assessor.suspects():
        names.update(some)
        yield
    return names
