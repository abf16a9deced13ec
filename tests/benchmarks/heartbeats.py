"""What heartbeats cost, and how they and an operator's writes disturb each other.

`python -m tests.benchmarks.heartbeats [--database URL] [--only PART]` runs it alone. The streamers send what an agent
does: its hardware, its endpoints, and a load that differs a little each time. The time-outs are the default ones.
"""

import argparse
import asyncio
import gc
import random
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from headend.programs.open_files import allow_many_open_files
from headend.v1.inventory_pb2 import CreateStreamRequest, ListStreamersRequest, ReportStatusRequest
from headend.v1.streamer_pb2 import CONNECTION_ONLINE
from tests.benchmarks.rig import parts_of, rig_for
from tests.chaos.programs import released
from tests.support import clusters

REPORT_SECONDS = 2
MEASURED_SECONDS = 8
CREATED_STREAMS = 100
BUSY_SHARE = 0.2  # of a busy fleet's reports change the streamer's status
OVERLOAD = 3.6  # times the usual rate, which stays within one caller's allowance
PARTS = ("steady", "apply", "writes", "streamed", "unary")


def as_an_agent(member):
    endpoints = {
        "rtsp_url": f"rtsp://{member.name}.example:8554",
        "hls_url": f"http://{member.name}.example:8888",
        "archive_url": f"http://{member.name}.example:9996",
    }
    member.heartbeat.MergeFrom(
        ReportStatusRequest(
            instance_id=member.name.rjust(16, "0"),
            config_version="0123456789abcdef" * 2,
            config_revision=1,
            hardware=member.hardware,
            endpoints=endpoints,
            cleanup={"deletions": [{"reason": "retention", "segments": 1_000, "size_bytes": 10**10}]},
            load={"cpu_percent": 10, "dvr_percent": 40},
        )
    )


def changing_loads(busy_share):
    """Return a `before_report` that moves the traffic by less than a step, and in some reports the disk by more."""
    rng = random.Random(1)

    def change(member):
        load = member.heartbeat.load
        load.network_kbps = 20_000 + rng.randrange(1_000)
        if rng.random() < busy_share:
            load.dvr_percent = 85 - load.dvr_percent

    return change


async def _rates(rig):
    """Reports for each second of the server's CPU, in all its threads, and for each second of the clock."""
    server = psutil.Process(rig.server.popen.pid)
    await asyncio.sleep(2 * REPORT_SECONDS)
    start, cpu, before = time.time(), sum(server.cpu_times()[:2]), rig.crowd.reports
    await asyncio.sleep(MEASURED_SECONDS)
    reports = rig.crowd.reports - before
    return reports / (sum(server.cpu_times()[:2]) - cpu), reports / (time.time() - start)


async def _during_an_apply(rig, parts, streams):
    """Nobody stops reporting, so any change of connection is a wrong one."""
    start, reports, failed = time.time(), rig.crowd.reports, rig.crowd.failed_reports
    seconds = await rig.apply_parts(parts)
    rate = (rig.crowd.reports - reports) / (time.time() - start)
    assert rig.assignments == streams
    marked = [
        streamer.name
        async for page in rig.pages(rig.inventory.ListStreamers, ListStreamersRequest())
        for streamer in page.streamers
        if streamer.status.connection != CONNECTION_ONLINE
        or streamer.status.connection_change_time.ToMicroseconds() / 1e6 > start
    ]
    failed = rig.crowd.failed_reports - failed
    return {"cold_s": seconds, "reports_per_s": rate, "failed_reports": failed, "marked": len(marked)}


async def _create_ms(rig, like, prefix):
    samples = []
    for index in range(CREATED_STREAMS):
        request = CreateStreamRequest(stream=like | {"name": f"{prefix}-{index}"})
        start = time.perf_counter()
        await rig.inventory.CreateStream(request)
        samples.append(time.perf_counter() - start)
        await asyncio.sleep(0.05)
    return statistics.median(samples) * 1000


async def heartbeats(streamers=5000, streams=100_000, *flags, parts=PARTS, unary=False):
    """With `unary`, every part uses `ReportStatus`, as it must with a server that lacks `KeepReporting`."""
    cluster, figures = clusters.flat(streamers, streams), {}
    apply = parts_of(cluster) if "apply" in parts else None  # beforehand: meanwhile the crowd would not report
    async with rig_for(cluster, *flags, report_interval=REPORT_SECONDS, unary=unary) as rig:
        for member in rig.crowd.members.values():
            as_an_agent(member)
        rig.crowd.before_report = changing_loads(0)
        await asyncio.sleep(2 * REPORT_SECONDS)
        if "steady" in parts:
            figures["steady_per_cpu_s"], figures["steady_per_s"] = await _rates(rig)
        if "apply" in parts:
            figures |= await _during_an_apply(rig, apply, streams)
        if "writes" in parts:
            figures["quiet_create_ms"] = await _create_ms(rig, cluster["streams"][0], "quiet")
            rig.crowd.before_report = changing_loads(BUSY_SHARE)
            await asyncio.sleep(REPORT_SECONDS)
            figures["busy_create_ms"] = await _create_ms(rig, cluster["streams"][0], "busy")
        # Last, since they overload the server. By `ReportStatus` the usual rate is enough for that.
        rig.crowd.before_report, rig.crowd.haste = changing_loads(0), OVERLOAD
        if "streamed" in parts and not unary:
            figures["streamed_per_cpu_s"], figures["streamed_per_s"] = await _rates(rig)
        if "unary" in parts:
            rig.crowd.unary, rig.crowd.haste = True, 1
            figures["unary_per_cpu_s"], figures["unary_per_s"] = await _rates(rig)
    return figures


async def released_heartbeats(streamers=2000):
    """What a full core of release 1 takes. It has only `ReportStatus`, and a larger fleet could not join it."""
    cluster = clusters.flat(streamers, streamers)
    with tempfile.TemporaryDirectory(prefix="headend-bench-") as folder:
        launcher = released(Path(folder))
        async with rig_for(cluster, report_interval=REPORT_SECONDS, unary=True, launcher=launcher) as rig:
            for member in rig.crowd.members.values():
                as_an_agent(member)
            rig.crowd.before_report, rig.crowd.haste = changing_loads(0), OVERLOAD
            return dict(zip(("unary_per_cpu_s", "unary_per_s"), await _rates(rig), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streamers", type=int, default=5000)
    parser.add_argument("--streams", type=int, default=100_000)
    parser.add_argument("--database", help="the URL of an empty PostgreSQL database")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--unary", action="store_true", help="never use KeepReporting")
    options = parser.parse_args()
    allow_many_open_files()
    gc.disable()  # a pause of the harness would be counted against the server
    flags = ("--database", options.database) if options.database else ()
    run = heartbeats(options.streamers, options.streams, *flags, parts=options.only or PARTS, unary=options.unary)
    print(*(f"{key}={value:.4g}" for key, value in asyncio.run(run).items()))


if __name__ == "__main__":
    main()
