"""What an earlier release stored opens whole."""

import json

import pytest

from headend.agent.control.data_folder import ConfigFile
from tests.promises.sample import SAMPLES, answers_of, unpack
from tests.support.manual import within
from tests.support.operations import outcome, succeed
from tests.support.processes import running_up
from tests.support.video import Agent, decoded_frames
from tests.support.waiting import eventually


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda sample: sample.name)
async def test_a_cluster_goes_on_from_what_was_stored(sample, tmp_path):
    unpack(sample, tmp_path)
    expected = json.loads((sample / "expected.json").read_text())
    saved = ConfigFile(tmp_path / "a-data", "a").load()
    assert (saved.cluster_id, list(saved.streams)) == (expected["answers"]["cluster_id"], ["gate/cam"])

    async with running_up(tmp_path, "--offline-after", "10m") as server:
        answers = await answers_of(server)
        assert within(expected["answers"], answers), answers
        assert await decoded_frames(f"http://{server.http}{expected['published']}", 5) == 5
        queued = await outcome(server, "queued")
        assert queued.types[:2] + queued.types[-1:] == ["acknowledge", "encode.dispatched", "encode.success"]
        copy = {"sourceUri": "store://local/clips/clip.mp4", "destinationUri": "store://local/clips/copy.mp4"}
        assert (await succeed(server, "blob.copy", **copy))["blobMetadata"] == {"match": "final"}

        async with Agent(tmp_path, "a", server) as agent:

            async def serves_here():
                return (await agent.reported()).endpoints.rtsp_url.endswith(f":{agent.ports[0]}")

            await eventually(serves_here, 60)
            again = {"stream": "gate/cam", "destinationUri": "store://local/clips/again.mp4", **expected["recorded"]}
            assert (await succeed(server, "archive.export", **again))["gaps"] == expected["gaps"]
        assert (await answers_of(server))["history"] == answers["history"]
