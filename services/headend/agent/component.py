"""The interface through which a part of the agent takes part in its loop."""

from headend.agent.reconcile.paths import Observations
from headend.agent.reconcile.reconciler import Plan
from headend.client import Update


class Component:
    """One part of the agent. A subclass overrides the hooks that it needs, and is listed in `service.py`.

    Each hook is called on the event loop, for one component after another in the order of that list. A component that
    learns something between passes calls the `changed` callback that it was given, which starts the next pass early.
    """

    async def run(self) -> None:
        """Do background work, from after the first pass until cancelled. It may return. An error ends the agent."""

    def configure(self, update: Update) -> None:
        """Take in a change of the config that the agent runs, before the desired streams are derived from it."""

    def check(self) -> None:
        """Do quick periodic work at the start of a pass, before any component is observed."""

    async def observe(self, observed: Observations) -> Observations:
        """Return `observed` with this component's fields filled in."""
        return observed

    async def apply(self, plan: Plan) -> None:
        """Start and stop what this component runs, so that it matches `plan`. Most plans are like the one before."""
