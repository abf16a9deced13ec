"""One seeded run of the whole control plane: two of each service, three or four streamers, and an operator.

Real: the `Placement` and `Renderer` services; inventory's store, reports, roll call, liveness, rivals and relay; and
the client's `Watch` and `Reporter`. Modelled: the event loop, gRPC, the event log, SQL, inventory's servicer and
sweep loop, and the agent. Left out: lost topics, restores, unreadable records, clock skew, two agents under one name.
"""

import logging
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

from tests.simulation.clock import Clock, Process
from tests.simulation.components import CORRECT
from tests.simulation.database import Database, Tables
from tests.simulation.edits import Operator
from tests.simulation.ending import shortfall
from tests.simulation.faults import Faults
from tests.simulation.log import Broker, Connection
from tests.simulation.machine import Machine
from tests.simulation.network import Network
from tests.simulation.services import INVENTORIES, SERVICES, service_for
from tests.simulation.witness import Witness

SETTLES = "every streamer ends on the right config"
SETTLE_SECONDS = 60
CALM_EVERY = 3  # in these runs only the control plane fails, and then nothing may move


@dataclass(frozen=True)
class Run:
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


def simulate(seed, components=CORRECT):
    world = World(Clock(seed), components, calm=seed % CALM_EVERY == 0)
    clock = world.clock
    with _seeded_and_quiet(seed):
        try:
            world.live()
        except Exception as error:
            error.add_note("\n".join([*clock.lines, f"seed {seed}"]))
            raise
        finally:
            clock.end()
    return Run(seed, clock.failure, clock.steps, clock.counts, clock.lines)


class World:
    def __init__(self, clock, components, *, calm):
        self.clock, self._components, self._calm = clock, components, calm
        self.network, self.witness = Network(clock, components.channel), Witness(clock)
        self.broker, self.tables = Broker(self.network, self.witness.append, components.topic), Tables(self._committed)
        self.operator = Operator(self.network, self.witness.acknowledged, harmless=calm)
        self.machines = {name: Machine(name, self.network, self.witness.config) for name in self.operator.fleet}

    def live(self):
        clock, dice, desk = self.clock, self.clock.dice, Process(self.clock, "operator")
        for name in SERVICES:
            self.start(name)
        desk.start(self.operator.declare())
        clock.run(0.1)
        for name in self.machines:
            self.start(name)
        if self._calm:
            self._settle()
            self.witness.nothing_may_move = True
        else:
            clock.run(dice.choice((0, 0.5, 0.5)))

        seconds, edits = dice.choice((5, 14, 18)), dice.randint(1, 4)
        self.network.roughness = dice.choice((0, 0.01, 0.04))
        Faults(self, seconds).plan(dice.randint(2, 5), machines_too=not self._calm)
        self.operator.busy = True
        desk.start(self.operator.edit([dice.uniform(0, 1.5 * seconds / edits) for _ in range(edits)]))
        clock.run(seconds + 0.001)
        self.network.roughness = 0
        clock.say("world", "the faults have stopped")
        self._settle()

    def _settle(self):
        for _ in range(SETTLE_SECONDS):
            self.clock.run(1)
            if self.clock.failure or (problem := shortfall(self)) is None:
                return
        self.clock.fail(SETTLES, f"after {SETTLE_SECONDS} s, {problem}")

    def start(self, name):
        self.clock.say(name, "starts")
        process = self.network.hosts[name] = Process(self.clock, name)
        if name in self.machines:
            self.machines[name].boot(process)
        else:
            sql, events = Database(self.tables, self.network, name), Connection(self.broker, process)
            process.service = service_for(name, sql, events, self.clock, self._components, self.witness.plan)
            process.start(process.service.run())

    def review(self):
        self.network.review()
        self.broker.review()

    def _committed(self, row):
        self.witness.commit(row)
        self.clock.after(0.1 * self.clock.dice.random(), self._poll_outbox)

    def _poll_outbox(self):
        if self.witness.published_revision < self.tables.revision:
            for name in INVENTORIES:
                self.network.hosts[name].service.store.written.set()
