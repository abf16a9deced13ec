"""One seeded run of the whole control plane: two of each service, three or four streamers, and an operator.

Real: the `Placement` and `Renderer` services; inventory's store, reports, liveness, duplicate detection and relay; and
the client's `Watch` and `Reporter`; the agent's rules of retention and its clock. Modelled: the event loop, gRPC, the
event log, SQL, inventory's servicer and sweep loop, and the rest of the agent. Left out: lost topics, restores,
unreadable records, skew between servers' clocks, full disks, two agents under one name.
"""

import logging
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

from tests.simulation.clock import Clock, Process
from tests.simulation.components import CORRECT
from tests.simulation.convergence import not_converged
from tests.simulation.database import Database, Tables
from tests.simulation.faults import Faults
from tests.simulation.focus import EVERYTHING
from tests.simulation.footage import Footage
from tests.simulation.invariants import InvariantChecker
from tests.simulation.log import Broker, Connection
from tests.simulation.machine import Machine
from tests.simulation.network import Network
from tests.simulation.operator_edits import Operator
from tests.simulation.services import INVENTORIES, SERVICES, service_for

SETTLES = "every streamer ends on the right config"
SETTLE_SECONDS = 60
WRONG_CLOCK, WRONG_CLOCK_SECONDS = "node-2", 10 * 86_400
CONTROL_PLANE_ONLY_EVERY = 3  # in these runs only the control plane fails, and then nothing may move


@dataclass(frozen=True)
class Run:
    """The result of one seed."""

    seed: int
    failure: str | None
    steps: int
    counts: Counter
    lines: list

    def transcript(self):
        verdict = self.failure or "passed"
        return "\n".join([*self.lines, f"seed {self.seed}: {verdict}", f"python -m tests.simulation {self.seed} 1"])


@contextmanager
def _seeded_and_quiet(seed):
    """Seed the `random` module, from which the product draws its jitter, and turn logging off."""
    state = random.getstate()
    random.seed(f"jitter {seed}")
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        random.setstate(state)


def simulate(seed, components=CORRECT, focus=EVERYTHING):
    world = World(Clock(seed), components, focus, control_plane_only=seed % CONTROL_PLANE_ONLY_EVERY == 0)
    clock = world.clock
    with _seeded_and_quiet(seed):
        try:
            world.run()
        except Exception as error:
            error.add_note("\n".join([*clock.lines, f"seed {seed}"]))
            raise
        finally:
            clock.end()
    return Run(seed, clock.failure, clock.steps, clock.counts, clock.lines)


class World:
    """Holds all parts of one run, and takes it through start-up, faults and convergence."""

    def __init__(self, clock, components, focus, *, control_plane_only):
        self._focus = focus
        self.clock, self._components, self._control_plane_only = clock, components, control_plane_only
        self.network, self.checker = Network(clock, components.channel), InvariantChecker(clock)
        self.broker, self.tables = Broker(self.network, self.checker.append, components.topic), Tables(self._committed)
        self.operator = Operator(self.network, self.checker.acknowledged, focus, sources_only=control_plane_only)
        self.machines = {
            name: Machine(name, self.network, self.checker.config, self._footage(name)) for name in self.operator.fleet
        }

    def _footage(self, name):
        skew = WRONG_CLOCK_SECONDS if name == WRONG_CLOCK else 0
        return Footage(self.clock, self._components, skew, self.checker.deletion)

    def run(self):
        clock, rng, operator = self.clock, self.clock.rng, Process(self.clock, "operator")
        for name in SERVICES:
            self.start(name)
        operator.start(self.operator.declare())
        clock.run(0.1)
        for name in self.machines:
            self.start(name)
        if self._control_plane_only:
            self._settle()
            self.checker.nothing_may_move = True
        else:
            clock.run(rng.choice((0, 0.5, 0.5)))

        seconds, edits = rng.choice((5, 14, 18)), rng.randint(1, 4)
        self.network.fault_rate = rng.choice((0, 0.01, 0.04))
        Faults(self, seconds).plan(rng.randint(2, 5), machines_too=not self._control_plane_only, only=self._focus.fault)
        self.operator.busy = True
        operator.start(self.operator.edit([rng.uniform(0, 1.5 * seconds / edits) for _ in range(edits)]))
        clock.run(seconds + 0.001)
        self.network.fault_rate = 0
        clock.log("world", "the faults have stopped")
        self._settle()

    def _settle(self):
        for _ in range(SETTLE_SECONDS):
            self.clock.run(1)
            if self.clock.failure or (problem := not_converged(self)) is None:
                return
        self.clock.fail(SETTLES, f"after {SETTLE_SECONDS} s, {problem}")

    def start(self, name):
        self.clock.log(name, "starts")
        process = self.network.hosts[name] = Process(self.clock, name)
        if name in self.machines:
            self.machines[name].boot(process)
        else:
            sql, events = Database(self.tables, self.network, name), Connection(self.broker, process)
            process.service = service_for(name, sql, events, self.clock, self._components, self.checker.plan)
            process.start(process.service.run())

    def review(self):
        self.network.review()
        self.broker.review()

    def _committed(self, row):
        self.checker.commit(row)
        self.clock.after(0.1 * self.clock.rng.random(), self._poll_outbox)

    def _poll_outbox(self):
        if self.checker.published_revision < self.tables.revision:
            for name in INVENTORIES:
                self.network.hosts[name].service.store.written.set()
