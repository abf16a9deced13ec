"""The example orchestrator, on real Kafka and with real video."""

import asyncio
import json
import subprocess
import sys

import pytest

from headend.operations.blobstores.registry import open_stores
from headend.operations.blobstores.store import Tier
from headend.v1.inventory_pb2 import ListStreamsRequest
from tests.support.processes import running_up
from tests.support.programs import ROOT
from tests.support.video import FPS, Agent, Camera, declare, decoded_frames

SECONDS = 3


@pytest.mark.timeout(300)
async def test_the_saga_publishes_a_clip_and_a_second_that_fails_midway_is_undone(tmp_path, kafka, kafka_prefix):
    topics = "--kafka", kafka.address, "--kafka-prefix", kafka_prefix
    async with running_up(tmp_path, *topics) as server, Camera(tmp_path) as camera, Agent(tmp_path, "a", server) as a:
        await declare(server, streamers=[{"name": "a"}])
        await a.online()

        async def saga(*flags):
            command = [sys.executable, ROOT / "examples/orchestrator.py", camera.rtsp, *topics, *flags]
            command += ["--seconds", str(SECONDS)]
            done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=200)
            assert done.stdout, done.stderr
            endings = [line for line in done.stderr.split() if line.endswith(("success", "failure"))]
            return json.loads(done.stdout), [ending.removeprefix("response.") for ending in endings]

        (good, steps), (bad, undone) = await asyncio.gather(
            saga("--stream", "final"), saga("--stream", "replay", "--policy", "multiDrmStreaming")
        )
        assert "failure" not in good
        for url in (good["hlsUri"], good["dashUri"]):
            assert await decoded_frames(url, None) >= (SECONDS - 1) * FPS
        streams = (await server.inventory.ListStreams(ListStreamsRequest())).streams

    assert steps[-2:] == ["mediaservices.locator.create.success", "blob.tier.success"]
    assert undone == [*steps[:4], "failure", *["blob.delete.success"] * 2, "stream.delete.success"]
    assert "DRM licence server" in bad["failure"]
    assert [stream.name for stream in streams] == ["final"]
    stores = open_stores(None, server.data / "store", "")
    assert (await stores.folder(good["folder"]).blob("master.mp4").stat()).tier is Tier.ARCHIVE
    assert await stores.folder(bad["folder"]).blobs() == []
