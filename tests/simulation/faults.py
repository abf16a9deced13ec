"""The faults that are planned for a run. Those that befall single messages are in the network, log and database."""

from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from tests.simulation.services import INVENTORIES, PLACEMENTS, RENDERERS, SERVICES

_STEPS_AHEAD = 12


class Faults:
    """Schedules random crashes, pauses, partitions and overloads, all of which end within `seconds`."""

    def __init__(self, world, seconds):
        self._world, self._clock, self._rng, self._network = world, world.clock, world.clock.rng, world.network
        self._end = self._clock.now + seconds

    def plan(self, count, *, machines_too, only=""):
        """`only` names the one kind of fault to inject, after its method."""
        kinds = [self._crash, self._pause] * 2 + [self._partition, self._outage, self._compact, self._renderer_lags]
        if machines_too:
            kinds += [self._machine_fails] * 3 + [self._machine_cut_off, self._fleet_cut_off, self._overload] * 2
            kinds += [self._agent_replaced]
        if only:
            kinds = [getattr(self, f"_{only}")]
        for inject in self._rng.choices(kinds, k=count):
            self._clock.after((self._end - self._clock.now) * 0.9 * self._rng.random() ** 2, inject)

    def _for_a_while(self, repair):
        """Repair the fault after a time that is either short or long enough for every time-out."""
        seconds = self._rng.uniform(*self._rng.choice(((0.1, 3), (3, 8), (11, 15))))

        def over():
            repair()
            self._world.review()

        self._clock.after(min(seconds, self._end - self._clock.now), over)
        self._world.review()

    def _targets(self):
        leaders = [self._world.broker.topics[name].leader for name in (ASSIGNMENTS, CLUSTER_CHANGES)]
        alone = [*SERVICES, *(leader.process.name for leader in leaders * 2 if leader)]
        return self._rng.choice([*([name] for name in alone), INVENTORIES, INVENTORIES, PLACEMENTS, RENDERERS])

    def _at_some_step(self, inject):
        """At once, or after one of its next steps, such as between a commit and its answer."""
        for name in self._targets():
            process = self._network.hosts[name]
            if process.alive and not process.paused:
                self._arm(process, self._rng.choice((0, self._rng.randrange(_STEPS_AHEAD))), inject)

    def _arm(self, process, steps, inject):
        if steps:
            process.after_step = lambda: self._arm(process, steps - 1, inject)
        else:
            process.after_step = None
            if self._clock.now < self._end:
                inject(process)

    def _crash(self):
        def inject(process):
            self._clock.fault(f"{process.name[:-2]} crash", process.name)
            self._kill(process)

        self._at_some_step(inject)

    def _kill(self, process):
        process.kill()
        self._for_a_while(lambda: self._world.start(process.name))

    def _pause(self):
        def inject(process):
            def resume():
                self._clock.log(process.name, "wakes up")
                process.resume()

            self._clock.fault(f"{process.name[:-2]} pause", process.name)
            process.paused = True
            self._for_a_while(resume)

        self._at_some_step(inject)

    def _cut(self, kind, callers, callees):
        links, text = [(a, b) for a in callers for b in callees], f"{' '.join(callers)} from {' '.join(callees)}"

        def repair():
            self._clock.log("network", f"repaired: {text}")
            self._network.cuts.subtract(links)

        self._clock.fault(kind, text)
        self._network.cuts.update(links)
        self._for_a_while(repair)

    def _partition(self):
        name = self._targets()[0]
        self._cut("partition", [name], [self._rng.choice(("log", "database")) if name in INVENTORIES else "log"])

    def _outage(self):
        store, users = self._rng.choice((("log", SERVICES), ("database", INVENTORIES)))
        self._cut(f"{store} outage", users, [store])

    def _renderer_lags(self):
        """Streamers then lose the other one, and must resume on the one that is behind."""
        behind, ahead = self._rng.sample(RENDERERS, 2)
        self._cut("partition", [behind], ["log"])
        later = self._rng.random() * min(8, self._end - self._clock.now)
        self._clock.after(later, self._cut, "partition", list(self._world.machines), [ahead])

    def _compact(self):
        self._clock.fault("compaction", "both topics")
        for topic in self._world.broker.topics.values():
            topic.compact()

    def _machine(self):
        return self._rng.choice(list(self._world.machines))

    def _machine_fails(self):
        process = self._network.hosts[self._machine()]
        if process.alive and self._rng.random() < 0.25:
            self._clock.fault("machine lost for good", process.name)
            process.kill()
            self._world.review()
        elif process.alive:
            self._clock.fault("machine restart", process.name)
            self._kill(process)

    def _agent_replaced(self):
        """By one that does not know the standby role, or the other way round. It starts at once."""
        name = self._machine()
        if (process := self._network.hosts[name]).alive:
            machine = self._world.machines[name]
            self._clock.fault("downgrade" if machine.knows_standby else "upgrade", name)
            process.kill()
            machine.knows_standby = not machine.knows_standby
            self._world.start(name)
            self._world.review()

    def _machine_cut_off(self):
        self._cut("machine cut off", [self._machine()], self._rng.choice((INVENTORIES, SERVICES, INVENTORIES[:1])))

    def _fleet_cut_off(self):
        self._cut("fleet cut off", list(self._world.machines), SERVICES)

    def _overload(self):
        machine = self._world.machines[self._machine()]

        def load(percent):
            machine.other_cpu_percent = percent
            machine.measure()

        self._clock.fault("overload", machine.name)
        load(95)
        self._for_a_while(lambda: load(20))
