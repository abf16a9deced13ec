"""Each service in a process of its own, on Kafka and PostgreSQL: what each costs, and what a second copy adds.

Two cores cannot run them all at once, so the figures are each process's processor time: the load that its own machine
would carry. Of two copies the busier one counts. The streamers are shared evenly, and report all the time.
"""

import asyncio
import contextlib
import tempfile
import time
from types import SimpleNamespace

import psutil

from tests.benchmarks.crowd import crowd_at
from tests.benchmarks.heartbeats import BUSY_SHARE, REPORT_SECONDS, as_an_agent, changing_loads
from tests.benchmarks.rig import Rig, memory_mib, parts_of
from tests.support import clusters
from tests.support.kafka import running_kafka
from tests.support.postgres import local_postgres
from tests.support.processes import Server

MEASURED_SECONDS = 8
# Placement goes on to assess the new streams, and alerts that they never start. That is no cost of reports.
ASSESSING_SECONDS = 38


def _cpu_seconds(pid):
    """With its children, living and ended: PostgreSQL has one for each connection."""
    process, seconds = psutil.Process(pid), 0.0
    for each in (process, *process.children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return seconds


class _Meter:
    """Counts the processor time of some processes, and the reports that were answered, from its making."""

    def __init__(self, pids, crowd):
        self._crowd, self._reports = crowd, crowd.reports
        self._before = {pid: _cpu_seconds(pid) for copies in pids.values() for pid in copies}

    def read(self):
        used = {pid: _cpu_seconds(pid) - before for pid, before in self._before.items()}
        return SimpleNamespace(used=used, reports=self._crowd.reports - self._reports)


async def _over_some_seconds(pids, crowd, busy_share):
    crowd.before_report = changing_loads(busy_share)
    await asyncio.sleep(2 * REPORT_SECONDS)
    meter = _Meter(pids, crowd)
    await asyncio.sleep(MEASURED_SECONDS)
    return meter.read()


def _microseconds(kind, pids, reading, count, quiet=None):
    """For each of `count` things. What the reports of that time would have cost in a `quiet` fleet is taken off."""

    def own(pid):
        return reading.used[pid] - (quiet.used[pid] * reading.reports / quiet.reports if quiet else 0)

    return {f"{name}_{kind}_us": max(map(own, copies)) / count * 1e6 for name, copies in pids.items()}


async def _measure(rig, cluster, parts, pids):
    crowd, streams = rig.crowd, len(cluster["streams"])
    for member in crowd.members.values():
        as_an_agent(member)
    quiet = await _over_some_seconds(pids, crowd, 0)
    figures = _microseconds("report", pids, quiet, quiet.reports)

    meter, start = _Meter(pids, crowd), time.time()
    applied = await rig.inventory.Apply(iter(parts))
    async with asyncio.timeout(300):
        while sum(len(member.roles) for member in crowd.members.values()) < streams:
            crowd.updated.clear()
            await crowd.updated.wait()
            await asyncio.sleep(0.05)
    figures |= _microseconds("stream", pids, meter.read(), streams, quiet)
    figures["cold_s"] = await rig.settle(applied.revision) - start
    assert rig.assignments == streams

    await asyncio.sleep(ASSESSING_SECONDS)
    quiet = await _over_some_seconds(pids, crowd, 0)
    busy = await _over_some_seconds(pids, crowd, BUSY_SHARE)
    figures |= _microseconds("change", pids, busy, busy.reports * BUSY_SHARE, quiet)
    crowd.before_report = changing_loads(0)
    return figures | {"failed_reports": crowd.failed_reports}


async def apart(copies, streamers=2000, streams=100_000):
    cluster = clusters.flat(streamers, streams)
    parts = parts_of(cluster)  # beforehand: meanwhile the crowd would not report
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="headend-bench-"))
        kafka, postgres = stack.enter_context(running_kafka()), stack.enter_context(local_postgres())
        postgres.start(fsync=True)
        database = "--database", postgres.new_database()

        async def serve(service, count, *flags):
            made = [Server(folder, "serve", service, "--kafka", kafka.address, *flags) for _ in range(count)]
            return [await (await stack.enter_async_context(server)).ready() for server in made]

        services = {
            "inventory": await serve("inventory", copies, *database),
            "placement": await serve("placement", 1),
            "renderer": await serve("renderer", copies),
        }
        inventories, renderers = ([each.target for each in services[name]] for name in ("inventory", "renderer"))
        crowd = await stack.enter_async_context(crowd_at(renderers[0], inventories=inventories, renderers=renderers))
        rig = Rig(SimpleNamespace(**{name: getattr(servers[0], name) for name, servers in services.items()}), crowd)
        await rig.inventory.Apply(iter(parts_of({"streamers": cluster["streamers"]})))
        await crowd.join(cluster["streamers"], REPORT_SECONDS)
        await rig.settle(await rig.revision())

        pids = {name: [server.popen.pid for server in servers] for name, servers in services.items()}
        empty = {name: max(map(memory_mib, each)) for name, each in pids.items()}
        figures = await _measure(rig, cluster, parts, pids | {"postgres": [postgres.pid], "kafka": [kafka.pid]})
        figures |= {f"{name}_empty_mib": mib for name, mib in empty.items()}
        figures |= {f"{name}_mib": max(map(memory_mib, each)) for name, each in pids.items()}
        # The first inventory leads the topic. It learns of the other's writes from the database.
        rig.inventory = services["inventory"][-1].inventory
        return figures | {"one_more_ms": await rig.one_more_ms(cluster)}
