"""The agent's loop: observe, plan, apply, report."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from headend.agent.component import Component
from headend.agent.control.desired_config import DesiredConfig
from headend.agent.control.reports import StatusReports
from headend.agent.mediamtx.server import MediaServer
from headend.agent.reconcile.pace import INTERVAL_SECONDS, pass_interval
from headend.agent.reconcile.paths import TESTED_PREFIX, Observations
from headend.agent.reconcile.reconciler import Reconciler

_SHORTEST_PAUSE_SECONDS = 0.03


class ReconcileLoop:
    """Brings the components in line with the desired config, as often as `pace` says and whenever `changed` is set."""

    def __init__(
        self,
        desired: DesiredConfig,
        components: Sequence[Component],
        server: MediaServer,
        reports: StatusReports,
        changed: asyncio.Event,
    ) -> None:
        self._desired, self._components, self._server = desired, components, server
        self._reports, self._changed = reports, changed
        self._reconciler = Reconciler()

    async def run_pass(self) -> None:
        """Check and reconcile once, then wait until the next pass is due."""
        self._changed.clear()
        for component in self._components:
            component.check()
        started = time.process_time()
        interval = await self.reconcile()
        # With very many streams a pass is long, and MediaMTX's access checks must still get their answers.
        await asyncio.sleep(min(max(2 * (time.process_time() - started), _SHORTEST_PAUSE_SECONDS), INTERVAL_SECONDS))
        if self._server.settled or self._server.config_error:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await self._changed.wait()

    async def reconcile(self) -> float:
        """Observe the components, plan, apply the plan and update the report. Return the seconds to the next pass."""
        observed = Observations()
        for component in self._components:
            observed = await component.observe(observed)
        # Another config may arrive while the plan is applied. Only the one that was planned may count as applied.
        now, config = time.monotonic(), self._desired.config
        streams = self._desired.streams | self._desired.tested
        plan = self._reconciler.plan(streams, observed, now)
        for component in self._components:
            await component.apply(plan)
        applied = self._server.settled and not self._desired.suspended
        statuses = {name: status for name, status in plan.statuses.items() if not name.startswith(TESTED_PREFIX)}
        self._reports.update_streams(statuses, config if applied else None, now)
        self._reports.update_config_error(observed.config_error or observed.save_error)
        self._reports.update_machine(now)
        interval = pass_interval(streams, observed, plan)
        return interval if applied and self._reports.has_load else min(interval, INTERVAL_SECONDS)
