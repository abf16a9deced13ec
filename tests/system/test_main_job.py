"""From a cluster file to configs on streamers, through real processes."""

import json

import pytest

from headend.v1.renderer_pb2 import GetConfigRequest
from tests.support.fleet import embedded, separate
from tests.support.processes import run_headend
from tests.support.waiting import eventually

TIMEOUTS = ("--signal-lost-after", "2s", "--offline-after", "6s")
CLUSTER = {
    "streamers": [
        *({"name": name, "private_url": f"rtsp://127.0.0.1:9/{name}"} for name in "abc"),
        {"name": "e", "kind": "edge"},
    ],
    "streams": [
        {"name": f"cam-{i}", "sources": ["rtsp://127.0.0.1:9/s"], "dvr": {"retention": "1d"}} for i in range(6)
    ],
}


@pytest.fixture(params=["embedded", "kafka-and-postgresql"])
def start(request, tmp_path):
    if request.param == "embedded":
        return lambda: embedded(tmp_path, *TIMEOUTS)
    kafka, prefix, database = map(request.getfixturevalue, ("kafka", "kafka_prefix", "postgres_url"))
    return lambda: separate(
        tmp_path, *TIMEOUTS, "--kafka", kafka.address, "--kafka-prefix", prefix, "--database", database
    )


def ingests(layout):
    return {stream: streamer for (stream, streamer), role in layout.items() if role == "ingest"}


async def test_only_a_failure_moves_streams_and_only_those_of_the_failed_machine(start, tmp_path):
    (tmp_path / "cluster.json").write_text(json.dumps(CLUSTER))
    async with start() as plane:
        applied = await run_headend("apply", tmp_path / "cluster.json", *plane.client_flags)
        assert applied.returncode == 0, applied.stderr
        async with plane.streamers(*"abce") as fleet:
            await eventually(lambda: [len(streamer.roles) for streamer in fleet.values()] == [2, 2, 2, 6])
            before = await plane.layout()
            lost = set(fleet["a"].roles)

            async def archives_are_known():
                config = await plane.renderer.renderer.GetConfig(GetConfigRequest(streamer="e"))
                return all(stream.archive_peers for stream in config.streams)

            await eventually(archives_are_known)
            await fleet["a"].stop()
            await eventually(plane.connection_is("a", "signal_lost"))
            assert await plane.layout() == before

            await eventually(plane.connection_is("a", "offline"))
            after = ingests(await plane.layout())
            assert {stream for stream in after if after[stream] != ingests(before)[stream]} == lost
            await eventually(lambda: plane.is_followed_by({name: fleet[name] for name in "bce"}))
            assert {name: s.ingest.streamer for name, s in fleet["e"].watch.config.streams.items()} == after

            fleet["a"].start()
            await eventually(lambda: fleet["a"].roles == dict.fromkeys(lost, "dvr_parts"))
            assert ingests(await plane.layout()) == after

            shown = await run_headend("layout", "--json", *plane.client_flags)
            assert len(json.loads(shown.stdout)["assignments"]) == len(await plane.assignments())
