"""The peak memory of `headend serve operations` while it copies 2 GiB: `python -m tests.benchmarks.copy`.

Linux only. It needs 10 GiB of room in the temporary folder, and exits with 1 if a copy misses the target.
"""

import asyncio
import hashlib
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from headend.operations.blobstores.registry import open_stores
from headend.v1.operations_pb2 import WatchOperationRequest
from tests.support.operations import outcome, submit
from tests.support.processes import Server
from tests.support.programs import extend_path
from tests.support.stores import running_azure, running_s3, stores_file

MEBIBYTES = 2_048
TARGET_MB = 200
HOPS = [("local", "local"), ("local", "s3"), ("s3", "azure"), ("azure", "s3")]


def peak_mb(server):
    """The kernel's own high-water mark, which misses no short peak."""
    status = Path(f"/proc/{server.popen.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


async def noise():
    generator = random.Random(1)
    for _ in range(MEBIBYTES):
        yield generator.randbytes(2**20)


async def digest(chunks):
    total = hashlib.sha256()
    async for chunk in chunks:
        total.update(chunk)
    return total.digest()


async def measure(folder, flags, source, destination):
    """In a new process, so that each copy has a peak of its own."""
    async with Server(folder, "serve", "operations", *flags) as server:
        await server.ready()
        idle, start = peak_mb(server), time.monotonic()
        request_id = await submit(server, "blob.copy", sourceUri=source.uri, destinationUri=destination.uri)
        async for _ in server.operations.WatchOperation(WatchOperationRequest(id=request_id), timeout=1_800):
            pass
        done = await outcome(server, request_id)
        assert done.state == "succeeded", done.data
        return idle, peak_mb(server), time.monotonic() - start


async def main(folder, file):
    stores = open_stores(file, folder / "data/store", "")
    source = stores.blob("store://local/bench/0")
    await source.write(noise())
    expected, peaks = await digest(noise()), []
    print("| Copy of 2 GiB | Idle | Peak | Time |\n|---|---|---|---|")
    for number, (origin, target) in enumerate(HOPS, 1):
        destination = stores.blob(f"store://{target}/bench/{number}")
        idle, peak, seconds = await measure(folder, () if origin == target else ("--stores", file), source, destination)
        assert await digest(destination.read()) == expected
        print(f"| {origin} to {target} | {idle:.0f} MB | {peak:.0f} MB | {seconds:.0f} s |", flush=True)
        await source.delete()
        source = destination
        peaks.append(peak)
    return max(peaks) >= TARGET_MB


if __name__ == "__main__":
    extend_path()
    with tempfile.TemporaryDirectory() as temporary, running_s3() as s3, running_azure() as azure:
        sys.exit(asyncio.run(main(Path(temporary), stores_file(temporary, s3=s3, azure=azure))))
