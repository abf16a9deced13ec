import asyncio
import shutil
import subprocess

import pytest

from headend.v1.inventory_pb2 import DeleteStreamRequest
from headend.v1.layout_pb2 import STAGE_LIVE
from tests.support.fleet import embedded
from tests.support.manual import run_shell
from tests.support.programs import ROOT, require, spawn
from tests.support.video import declare
from tests.support.waiting import eventually

SOURCES = ["rtsp://127.0.0.1:9/cam"]


@pytest.mark.build
@pytest.mark.timeout(420)
async def test_a_streamer_built_from_the_protos_alone_watches_reports_and_asks_placement(tmp_path):
    go, example, log = require("go"), tmp_path / "examples/go-streamer", tmp_path / "go.log"
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    shutil.copytree(ROOT / "examples/go-streamer", example, ignore=shutil.ignore_patterns("gen", "go-streamer"))
    build = f'. "{ROOT}/tests/packaging/go-flags.sh" && buf generate && "{go}" build && test -z "$(gofmt -l main.go)"'
    await run_shell(build, cwd=example, timeout=360)

    async with embedded(tmp_path) as plane:
        await declare(plane, [{"name": "go"}], [{"name": "one", "sources": SOURCES}])
        with log.open("w") as output:
            command = [example / "go-streamer", "-server", plane.inventory.address]
            streamer = spawn(command, stdout=output, stderr=subprocess.DEVNULL)

        def live(*names):
            async def holds():
                return [a.stream for a in await plane.assignments() if a.stage == STAGE_LIVE] == list(names)

            return eventually(holds)

        try:
            await live("one")
            await plane.inventory.restart()
            await declare(plane, streams=[{"name": "two", "sources": SOURCES}])
            await live("one", "two")
            await plane.inventory.inventory.DeleteStream(DeleteStreamRequest(name="one"))
            await eventually(lambda: "stop" in log.read_text())
        finally:
            streamer.terminate()
            status = await asyncio.to_thread(streamer.wait, 30)
    assert status == 0
    assert log.read_text().splitlines() == [
        "start one as ROLE_INGEST: one is assigned to go.",
        "start two as ROLE_INGEST: two is assigned to go.",
        "stop one",
    ]
