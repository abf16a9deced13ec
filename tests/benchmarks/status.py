"""`headend status` beside `nomad status`, each from its start as a process to its end, on a like cluster."""

import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import nomad
from tests.benchmarks.rig import NO_TIMEOUTS, rig_for
from tests.support import clusters
from tests.support.processes import HEADEND
from tests.support.programs import require

SAMPLES = 15
_STREAMS_PER_JOB = 100  # as in the `nomad` case


def _median_ms(command, expected, folder):
    """The first run is left out. It fills the page cache, and compiles the modules as an install would have."""
    environment = {"PATH": os.defpath, "PYTHONPYCACHEPREFIX": f"{folder}/compiled", "CHECKPOINT_DISABLE": "1"}
    samples = []
    for _ in range(1 + SAMPLES):
        start = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        samples.append(time.monotonic() - start)
        assert done.returncode == 0, done.stderr
        assert expected in done.stdout, done.stdout
    return statistics.median(samples[1:]) * 1000


def _nomad_ms(streamers, streams):
    program, (http, rpc, serf) = require("nomad"), nomad.free_ports(3)
    with tempfile.TemporaryDirectory(prefix="peer-nomad-") as folder:
        config = Path(folder) / "server.hcl"
        ports = {"http": http, "rpc": rpc, "serf": serf}
        config.write_text(nomad.CONFIG.format(dir=folder, host=nomad.HOST, schedulers=os.cpu_count(), **ports))
        with nomad.child([program, "agent", f"-config={config}"], f"{folder}/log") as server:
            nomad.wait_until_ready(server, http)
            last_job = _fill_nomad(http, rpc, streamers, streams)
            return _median_ms([program, "status", f"-address=http://{nomad.HOST}:{http}"], last_job, folder)


def _fill_nomad(http, rpc, streamers, streams):
    """Returns the name of a job, once every stream is placed."""
    nodes = [nomad.make_node(index, round(streams / streamers / nomad.FILL)) for index in range(streamers)]
    nomad.in_parallel(lambda: nomad.Rpc(rpc), lambda link, node: link.call("Node.Register", Node=node), nodes, 16)
    watcher, jobs = nomad.Watcher(http), nomad.plan_jobs(streams, _STREAMS_PER_JOB)
    with contextlib.closing(nomad.Api(nomad.HOST, http)) as api:
        for name, (kind, count) in jobs.items():
            api.submit(nomad.make_job(name, kind, count))
    watcher.wait_for(streams)
    time.sleep(3)  # it goes on collecting garbage and writing its log for a moment
    return name


async def ours_ms(streamers, streams):
    cluster = clusters.flat(streamers, streams)
    async with rig_for(cluster, *NO_TIMEOUTS) as rig:
        await rig.apply(cluster)
        command = [HEADEND, "status", "--server", rig.server.target.address]
        with tempfile.TemporaryDirectory(prefix="headend-bench-") as folder:
            return await asyncio.to_thread(_median_ms, command, f"{streams:,} declared", folder)


async def status(streamers=1000, streams=10_000):
    """The servers run one after the other, so that neither takes the processor from the other's command."""
    ours = await ours_ms(streamers, streams)
    # In a process of its own, since starting Nomad forks, which gRPC's threads do not allow.
    command = [sys.executable, "-m", __spec__.name, str(streamers), str(streams)]
    theirs = await asyncio.to_thread(subprocess.check_output, command, cwd=Path(__file__).parents[2], timeout=600)
    return {"ours_ms": ours, "nomad_ms": float(theirs)}


if __name__ == "__main__":
    print(_nomad_ms(*map(int, sys.argv[1:])))
