"""One run: start the cluster, inflict rounds of faults while clients write, let it converge, and judge the history."""

import asyncio
import contextlib
import time
import traceback

from aiokafka.errors import KafkaError

from tests.chaos import observers
from tests.chaos.checks import clock, judge
from tests.chaos.clients import Clients
from tests.chaos.cluster import Cluster
from tests.chaos.convergence import Convergence, NotYetError
from tests.chaos.faults import inflict
from tests.chaos.history import CONVERGENCE, RECORDINGS, History, overlap
from tests.chaos.nodes import together
from tests.chaos.starvation import Starvation
from tests.chaos.topics import read_topics
from tests.support.video import decoded_frames

PATIENCE = 90  # seconds of an idle machine, for converging and for a process to stop or start
_MOST_PATIENCE = 10  # times that, on the wall clock
_SETTLE_EVERY = 4  # rounds
_CALM_SECONDS = 2  # between rounds


class _AbandonedError(Exception):
    """The run cannot go on. Its history says why."""


class Run:
    """`rounds` are lists of faults. They stop after `seconds`, but not before an upgrade is complete."""

    def __init__(self, folder, seed, rounds, seconds, timing, *, upgrade=False, bug=None, patience=PATIENCE):
        self._rounds, self._seconds, self._patience = rounds, seconds, patience
        self.history = History()
        self._cluster = Cluster(folder, timing, upgrade=upgrade, bug=bug)
        self._clients = Clients(self._cluster, self.history, seed)
        self._convergence = Convergence(self._cluster, self._clients, self.history)
        self._starvation = Starvation(self.history.stalls)

    async def run(self):
        cluster, history = self._cluster, self.history
        try:
            async with _beside(self._starvation.run()):
                with contextlib.suppress(_AbandonedError):
                    await self._in_time("starting", self._start(), 2 * PATIENCE)
                    async with _beside(self._clients.run(), *(watch(cluster, history) for watch in observers.ALL)):
                        converged = await self._disturb()
                    await self._conclude(converged)
        finally:
            await self._clients.close()
            await cluster.close()
        history.counts["seconds in which the machine stalled"] = round(overlap(history.stalls, 0, time.time()))
        history.counts["percent of a core to be had"] = round(100 * self._starvation.served / self._starvation.elapsed)
        return history

    def say(self, text):
        print(clock(time.time()), text, flush=True)

    async def _start(self):
        self.say(f"starting on {'the release' if self._cluster.release else 'this tree'}")
        await self._cluster.start()
        await self._clients.connect()
        await self._clients.declare_fleet()

    async def _disturb(self):
        """Return whether the cluster converged every time."""
        counts = self.history.counts
        try:
            await self._settle()
            start, upgrades = time.monotonic(), self._upgrades()
            for number, faults in enumerate(self._rounds, 1):
                self._clients.resume()
                await asyncio.sleep(_CALM_SECONDS)
                work = together(*(inflict(fault, self._cluster, self.say) for fault in faults))
                length = max(fault.after + fault.seconds for fault in faults)
                await self._in_time(", ".join(map(str, faults)), work, length + self._patience)
                counts.update(f"faults: {fault.action}" for fault in faults)
                # The upgrade is spread evenly from a tenth of the time to four tenths.
                share = (time.monotonic() - start) / self._seconds
                while upgrades and len(upgrades) > len(self._upgrades()) * (0.4 - share) / 0.3:
                    await self._in_time("upgrading", self._upgrade(upgrades.pop(0)))
                if share >= 1 or self.history.violations:
                    break
                if number % _SETTLE_EVERY == 0:
                    await self._settle()
            counts["seconds of faults"] = round(time.monotonic() - start)
            await self._settle()
        except _AbandonedError:
            return False
        return True

    def _upgrades(self):
        """The order of the manual: the tables, the servers, then the agents."""
        cluster = self._cluster
        servers = sorted(cluster.services, key=lambda node: node.number)
        return [None, *servers, *cluster.agents] if cluster.release else []

    async def _upgrade(self, node):
        if node is None:
            self.say("migrating")
            await self._cluster.migrate()
            return
        if node.released:  # else a fault has restarted it since the migration
            self.say(f"upgrading {node.name}")
            await node.stop()
            node.released = False
            await node.start()
        self.history.counts["processes upgraded"] += 1

    async def _settle(self):
        self._clients.pause()
        since, why_not = time.time(), ["the first look"]

        async def converge():
            while True:
                try:
                    return await self._convergence.require(since)
                except NotYetError as error:
                    why_not[0] = str(error)
                await asyncio.sleep(0.5)

        await self._in_time("converging", converge(), why_not=why_not)
        counts, took = self.history.counts, round(time.time() - since)
        self.say(f"converged in {took} s, after {len(self.history.writes)} writes; the last to wait for: {why_not[0]}")
        counts["convergences"] += 1
        counts["seconds to converge, at most"] = max(counts["seconds to converge, at most"], took)

    async def _in_time(self, what, work, seconds=None, why_not=()):
        """Abandon the run if the work fails, or takes longer than that on an idle machine."""
        seconds, starvation = seconds or self._patience, self._starvation
        served, elapsed, task = starvation.served, starvation.elapsed, asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=0.5))[0]:
                took = starvation.elapsed - elapsed
                text = ": ".join([f"{what} had not ended after {took:.0f} s", *why_not])
                if starvation.served - served > seconds:
                    self.history.violate(CONVERGENCE, text)
                    raise _AbandonedError
                if took > _MOST_PATIENCE * seconds:
                    self.history.doubts.append(f"{text}, but the machine was starved")
                    raise _AbandonedError
            if error := task.exception():
                self.history.violate(CONVERGENCE, f"{what} failed:\n{''.join(traceback.format_exception(error))}")
                raise _AbandonedError
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _conclude(self, converged):
        cluster, history = self._cluster, self.history
        await self._in_time("reading the topics", self._read_topics(converged))
        judge(history, cluster.timing, complete=converged)
        for stream in self._clients.streams.keys() & history.retentions.keys() if converged else ():
            if not await _shows_a_picture(cluster, stream):
                history.violate(RECORDINGS, f"no segment of {stream} holds a picture")
        history.counts.update(
            {
                "writes acknowledged": len(history.writes),
                "operations acknowledged": len(history.operations),
                "plans": len(history.plans),
                "configs compared with plans": len(history.configs),
                "links that carried connections": len(+cluster.network.connections),
            }
        )

    async def _read_topics(self, converged):
        """An operation has succeeded a moment before its responses are on the topic."""
        history = self.history
        while True:
            with contextlib.suppress(KafkaError):  # a partition may be changing its leader
                await read_topics(self._cluster.brokers, history)
                ended = {name for name, kind in history.responses if kind != "response.acknowledge"}
                if not converged or ended >= set(history.operations):
                    return
            await asyncio.sleep(1)


async def _shows_a_picture(cluster, stream):
    files = [file for agent in cluster.agents for file in observers.segments(agent, stream)]
    for file in sorted(files, key=lambda file: file.name, reverse=True):
        if await decoded_frames(file, 1, timeout=120):
            return True
    return False


@contextlib.asynccontextmanager
async def _beside(*work):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
