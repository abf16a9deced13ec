"""Everyday commands on a large cluster: pages and previews as calls, and whole files from the shell.

Pages and previews are timed as calls, since the start of a command would hide them. Each follows a write, so no answer
is one that was kept from the call before. The clusters are `flat`, with 20 streams for each streamer. Run it alone with
`python -m tests.benchmarks.commands`.
"""

import asyncio
import contextlib
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import aiohttp
import yaml

from headend.clusterfile import read_cluster
from headend.v1 import inventory_pb2 as inventory
from headend.v1 import placement_pb2 as placement
from tests.benchmarks.rig import NO_TIMEOUTS, parts_of
from tests.support import clusters
from tests.support.processes import HEADEND, running_up

SIZES = {"1k": 1_000, "10k": 10_000, "100k": 100_000}
PAGE = 100
SAMPLES = 15
_STREAMS_PER_STREAMER = 20
_REPORTING_AT_ONCE = 100


@contextlib.asynccontextmanager
async def _fleet(streams):
    """A server whose streamers are online. They watch no config, and no stream is declared yet."""
    cluster = clusters.flat(streams // _STREAMS_PER_STREAMER, streams)
    with tempfile.TemporaryDirectory(prefix="headend-bench-") as folder:
        async with running_up(Path(folder), *NO_TIMEOUTS) as server:
            await server.inventory.Apply(iter(parts_of({"streamers": cluster["streamers"]})))
            reports = [inventory.ReportStatusRequest(streamer=each["name"]) for each in cluster["streamers"]]
            for start in range(0, len(reports), _REPORTING_AT_ONCE):
                await asyncio.gather(*map(server.inventory.ReportStatus, reports[start : start + _REPORTING_AT_ONCE]))
            yield server, cluster, Path(folder)


async def _until_idle(server):
    """Waits for a pause in the work that follows a large write, such as assessing, which no command waits for."""

    def ticks():
        return sum(map(int, Path(f"/proc/{server.popen.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    for _ in range(400):
        before = ticks()
        await asyncio.sleep(0.7)
        if ticks() - before <= 5:
            return
    raise AssertionError("the server never came to rest")


async def _calls(server, streams):
    """The median milliseconds of each call."""
    middle = inventory.ListStreamsRequest(page_size=1_000)
    for _ in range(streams // 2_000):
        middle.page_token = (await server.inventory.ListStreams(middle)).next_page_token
    middle.page_size = PAGE
    middle.page_token = (await server.inventory.ListStreams(middle)).next_page_token
    like = {"sources": ["rtsp://127.0.0.1:9/extra"], "labels": ["required_dc1"]}

    async def preview():
        request = placement.PreviewChangeRequest(streams=[{"name": "previewed", **like}])
        return [change.stream async for part in server.placement.PreviewChange([request]) for change in part.changes]

    async def console():
        async with session.get(f"http://{server.http}/console/api/streams") as response:
            return await response.json()

    def whole_page(page):
        return (len(page.streams), page.total_size) == (PAGE, streams)

    calls = {
        "page": (lambda: server.inventory.ListStreams(inventory.ListStreamsRequest(page_size=PAGE)), whole_page),
        "later_page": (lambda: server.inventory.ListStreams(middle), whole_page),
        "assignments_page": (
            lambda: server.placement.ListAssignments(placement.ListAssignmentsRequest(page_size=PAGE)),
            lambda page: len(page.assignments) == PAGE,
        ),
        "health_page": (
            lambda: server.placement.ListStreamHealth(placement.ListStreamHealthRequest(page_size=PAGE)),
            lambda page: len(page.streams) == PAGE,
        ),
        "console_page": (console, lambda page: (page["total_size"], page["failing"]) == (streams, 0)),
        "preview": (preview, lambda changed: changed == ["previewed"]),
    }
    samples = {name: [] for name in calls}
    async with aiohttp.ClientSession() as session:
        for _ in range(SAMPLES):
            for name, (call, is_right) in calls.items():
                streams += 1
                request = inventory.CreateStreamRequest(stream={"name": f"extra-{streams}", **like})
                revision = (await server.inventory.CreateStream(request)).revision
                planned = placement.ListHistoryRequest(stream=request.stream.name, min_revision=revision)
                await server.placement.ListHistory(planned)
                await asyncio.sleep(0.01)
                start = time.perf_counter()
                answer = await call()
                samples[name].append(time.perf_counter() - start)
                assert is_right(answer), (name, answer)
    return {name: statistics.median(seconds) * 1000 for name, seconds in samples.items()}


async def _files(server, cluster, folder):
    """The seconds of each command. `apply` creates the streams, and `import` then gives each a title."""
    seconds, streams = {}, len(cluster["streams"])

    async def run(name, *arguments):
        await _until_idle(server)
        start = time.perf_counter()
        done = await asyncio.to_thread(
            subprocess.run, [HEADEND, *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        seconds[name] = time.perf_counter() - start
        assert done.returncode == 0, done.stderr
        return done.stdout

    (folder / "cluster.yaml").write_text(yaml.dump(cluster, Dumper=yaml.CSafeDumper))
    rows = (f"{each['name']},{each['sources'][0]},Camera {n}\n" for n, each in enumerate(cluster["streams"]))
    (folder / "sheet.csv").write_text("name,url,title\n" + "".join(rows))
    at = ("--server", server.address)

    assert f"streams: {streams:,} created" in await run("apply", "apply", "cluster.yaml", *at)
    assert f"{streams:,} unchanged" in await run("apply_again", "apply", "cluster.yaml", *at)
    assert (await run("plan", "plan", "cluster.yaml")).startswith(f"{streams:,} assignments")
    assert f"0 created, {streams:,} updated" in await run("import", "import", "sheet.csv", "--yes", *at)
    assert len((await run("list", "stream", "list", *at)).splitlines()) == streams + 2
    await run("export", "export", "--output", "export.yaml", *at)
    exported = {each.name: each.title for each in read_cluster(folder / "export.yaml").streams}
    assert exported == {each["name"]: f"Camera {n}" for n, each in enumerate(cluster["streams"])}
    return seconds


async def commands():
    """Returns figures such as `preview_1k_ms`, `preview_100k_ms`, `export_10k_s` and `export_100k_s`."""
    figures = {}
    for size, streams in SIZES.items():
        async with _fleet(streams) as (server, cluster, folder):
            if size == "1k":
                await server.inventory.Apply(iter(parts_of(cluster)))
            else:
                figures |= {f"{name}_{size}_s": s for name, s in (await _files(server, cluster, folder)).items()}
            if size != "10k":
                await _until_idle(server)
                figures |= {f"{name}_{size}_ms": ms for name, ms in (await _calls(server, streams)).items()}
    return figures


if __name__ == "__main__":
    print(json.dumps(asyncio.run(commands()), indent=2))
