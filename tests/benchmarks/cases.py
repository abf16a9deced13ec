"""The cases of `make bench`. Each runs once on a fresh server and returns its figures by name."""

import asyncio
import json
import random
import statistics
import subprocess
import sys
import uuid
from pathlib import Path

from headend.v1.inventory_pb2 import GetStreamerRequest, ListStreamersRequest
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE
from tests.benchmarks.apart import apart
from tests.benchmarks.commands import commands
from tests.benchmarks.heartbeats import heartbeats, released_heartbeats
from tests.benchmarks.rig import NO_TIMEOUTS, rig_for
from tests.benchmarks.status import status
from tests.benchmarks.takeover import takeover
from tests.support import clusters
from tests.support.kafka import running_kafka
from tests.support.programs import require
from tests.support.waiting import eventually

FAILOVERS = 5
# Time-outs that are soon over, with reports that are far apart, so that they disturb the measurement little.
REPORT_SECONDS = 4
SHORT_TIMEOUTS = ("--signal-lost-after", "7s", "--offline-after", "8s")


async def nomad(streamers=1000, streams=10_000):
    script = Path(__file__).with_name("nomad.py")
    flags = ["--nomad", require("nomad"), "--nodes", streamers, "--streams", streams, "--per-job", 100]
    done = await asyncio.to_thread(subprocess.run, [sys.executable, script, *map(str, flags)], stdout=subprocess.PIPE)
    out = json.loads(done.stdout)
    assert "error" not in out, out
    names = {"cold_s": "cold_s", "rss_mib": "mib", "one_more_p50_ms": "one_more_ms", "failover_p50_ms": "failover_ms"}
    return {ours: out[theirs] for theirs, ours in names.items()}


async def flat(streamers=1000, streams=10_000, *flags):
    cluster = clusters.flat(streamers, streams)
    async with rig_for(cluster, *NO_TIMEOUTS, *flags) as rig:
        figures = {"cold_s": await rig.apply(cluster), "mib": rig.memory_mib()}
        assert rig.assignments == streams
        figures["one_more_ms"] = await rig.one_more_ms(cluster)
        figures["peak_mib"] = rig.memory_mib(peak=True)
        return figures if flags else figures | await rig.restart()


async def on_kafka(case, streamers, streams):
    """A broker in service has long since compiled its hot code, so one run warms it first."""
    with running_kafka() as kafka:
        for _ in ("warming", "measured"):
            figures = await case(streamers, streams, "--kafka", kafka.address, "--kafka-prefix", f"{uuid.uuid4().hex}.")
        return figures


async def _offline_since(rig, name):
    async def declared():
        status = (await rig.inventory.GetStreamer(GetStreamerRequest(name=name))).streamer.status
        return status.connection == CONNECTION_OFFLINE and status.connection_change_time.ToMicroseconds() / 1e6

    return await eventually(declared, 60, interval=0.5)


async def failover(streamers=1000, streams=10_000):
    """From the moment at which inventory's sweep begins that declares the streamer offline."""
    cluster, samples = clusters.flat(streamers, streams), []
    async with rig_for(cluster, *SHORT_TIMEOUTS, report_interval=REPORT_SECONDS) as rig:
        await rig.apply(cluster)
        busy = [member for member in rig.crowd.members.values() if member.roles]
        victims = random.Random(1).sample(busy, FAILOVERS)

        async def fail(victim, delay):
            await asyncio.sleep(delay)
            victim.silent, moving = True, set(victim.roles)
            await victim.report(victim.heartbeat)
            await eventually(lambda: moving <= rig.crowd.arrivals.keys(), 60, interval=0.3)
            samples.append(max(map(rig.crowd.arrivals.get, moving)) - await _offline_since(rig, victim.name))

        rig.crowd.arrivals = {}
        await asyncio.gather(*(fail(victim, 1.5 * index) for index, victim in enumerate(victims)))
        await rig.settle(await rig.revision())
        assert rig.assignments == streams
    return {"failover_ms": statistics.median(samples) * 1000}


async def half_offline(streamers=1000, streams=10_000, *flags):
    """Half of each site. Their last reports come together, and the clock starts with the first verdict."""
    cluster = clusters.flat(streamers, streams)
    async with rig_for(cluster, *SHORT_TIMEOUTS, *flags, report_interval=REPORT_SECONDS) as rig:
        cold = await rig.apply(cluster)
        victims = [member for index, member in enumerate(rig.crowd.members.values()) if index % 4 < 2]
        for victim in victims:
            victim.silent = True
        await asyncio.gather(*(victim.report(victim.heartbeat) for victim in victims))
        rig.crowd.updated.clear()
        await asyncio.wait_for(rig.crowd.updated.wait(), 60)

        async def all_declared():
            listed = await rig.inventory.ListStreamers(ListStreamersRequest(filter="connection = offline", page_size=1))
            return listed.total_size == len(victims) and listed.revision

        end = await rig.settle(await eventually(all_declared, 60, interval=0.5))
        places = cluster["streamers"][0]["limits"]["streams"] * (streamers - len(victims))
        running = sum(len(member.roles) for member in rig.crowd.members.values() if not member.silent)
        assert running == min(places, streams), running
        return {"cold_s": cold, "event_s": end - min([await _offline_since(rig, victim.name) for victim in victims])}


async def new_edge(streamers=1000, streams=20_000, *flags):
    cluster = clusters.flat(streamers, streams)
    async with rig_for(cluster, *NO_TIMEOUTS, *flags) as rig:
        cold = await rig.apply(cluster)
        edge = {"name": "edge", "kind": "edge", "labels": ["dc1", "dc2"]}
        await rig.crowd.join([edge])
        joined = await rig.apply({"streamers": [edge]})
        assert len(rig.crowd.members["edge"].roles) == streams
        return {"cold_s": cold, "event_s": joined}


def half_unmet(streamers, streams):
    cluster = clusters.flat(streamers, streams)
    for streamer in cluster["streamers"]:
        streamer["limits"]["streams"] = streams // streamers // 2
    return cluster


async def per_decision(make, streamers, streams):
    cluster = make(streamers, streams)
    async with rig_for(cluster, *NO_TIMEOUTS) as rig:
        seconds = await rig.apply(cluster)
        decisions = rig.assignments + await rig.unmet()
        return {"decision_us": seconds * 1e6 / decisions, "decisions": decisions, "cold_s": seconds}


CASES = {
    "nomad": nomad,
    "flat": flat,
    "kafka": lambda: on_kafka(flat, 1000, 10_000),
    "failover": failover,
    "small": lambda: flat(200, 20_000),
    "large": lambda: flat(5000, 100_000),
    "million": lambda: flat(10_000, 1_000_000),
    "apart": lambda: apart(1),
    "doubled": lambda: apart(2),
    "heartbeats": heartbeats,
    "released_heartbeats": released_heartbeats,
    "commands": commands,
    "status": status,
    "takeover": takeover,
    "mixed": lambda: per_decision(clusters.mixed, 200, 20_000),
    "tight": lambda: per_decision(clusters.tight, 1000, 20_000),
    "unmet": lambda: per_decision(half_unmet, 1000, 20_000),
    "half": half_offline,
    "half_kafka": lambda: on_kafka(half_offline, 1000, 10_000),
    "edge": new_edge,
    "edge_kafka": lambda: on_kafka(new_edge, 1000, 20_000),
}
