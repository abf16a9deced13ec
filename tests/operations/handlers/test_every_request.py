"""Every type of request, in success and in failure. `run` checks the context and the sequence of each response."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from headend.operations.errors import OperationError
from headend.operations.handler import all_handlers
from tests.support.operations import CONTEXT, outcome, run, submit
from tests.support.processes import running_up
from tests.support.programs import ROOT
from tests.support.video import Agent, Camera, declare

MASTER, COPY = "store://local/box/master.mp4", "store://local/box/copy.mp4"
BOX = {"storageAccountName": "local", "containerName": "spare"}


def encode(folder):
    output = f"store://local/box/{folder}"
    return {"inputs": [{"blobUri": MASTER}], "outputContainer": output, "transformName": "H264SingleBitrateSD"}


async def test_every_response_to_every_request_carries_the_context(tmp_path):
    async with running_up(tmp_path) as server, Camera(tmp_path) as camera, Agent(tmp_path, "a", server) as a:
        await declare(server, streamers=[{"name": "a"}])
        await a.online()
        endings = {}

        async def ask(kind, **data):
            done = await run(server, kind, **data)
            assert done.state == "succeeded", done.data
            endings[kind] = done.types[-1]
            return done.data

        await ask("stream.create", stream={"name": "cam", "sources": [camera.rtsp], "dvr": {}})
        now = datetime.now(UTC)
        await ask("stream.update", stream={"name": "cam", "title": "Gate"})
        times = {"from": (now - timedelta(minutes=1)).isoformat(), "to": (now + timedelta(seconds=1.5)).isoformat()}
        (gap,) = (await ask("archive.export", stream="cam", destinationUri=MASTER, **times))["gaps"]
        assert datetime.fromisoformat(gap["from"]) == now - timedelta(minutes=1)
        assert (await ask("stream.get", name="cam"))["stream"]["title"] == "Gate"
        await ask("stream.delete", name="cam")
        await ask("streamer.drain", name="a")
        await ask("blob.analysis.create", blobUri=MASTER)
        await ask("encode.create", **encode("one"))
        await ask("encode.mediaservicesv3.create", **encode("two"))
        await ask("encode.cloudport.create", **encode("three"), workflowName="ThumbnailOnlySetting")
        await ask("encode.flip.create", **encode("four"), profiles="ThumbnailOnlySetting")
        await ask("encode.mediaservicesv2.create", **encode("five"), presetName="SpriteOnlySetting")
        published = {"containerUri": "store://local/box/one", "streamingPolicyName": "clearStreamingOnly"}
        locator = await ask("mediaservices.locator.create", **published)
        (listed,) = (await ask("mediaservices.locator.list", containerUri="store://local/box"))["locators"]
        assert listed == {name: locator.get(name, "store://local/box") for name in listed}
        assert not (await ask("mediaservices.locator.list", containerUri="store://local/bo"))["locators"]
        await ask("mediaservices.locator.delete", locatorName=locator["locatorName"])
        await ask("blob.copy", sourceUri=MASTER, destinationUri=COPY)
        await ask("blob.metadata.create", blobUri=COPY, blobMetadata={"match": "final"})
        await ask("blob.sas-url.create", blobUri=COPY, secToLive=60)
        await ask("blob.tier.change", blobUri=COPY, accessTier="Cool")
        await ask("blob.delete", blobUri=COPY)
        await ask("blob.list", containerUri="store://local/box")
        await ask("blob.prefix.delete", containerUri="store://local/box", prefix="two/")
        await ask("blob.container.create", **BOX)
        await ask("blob.container.access.change", **BOX, accessType="Blob")
        await ask("blob.container.delete", **BOX)
        await ask("rollkey.storage", account="local", keyName="key1")
        waiting = await submit(server, "stream.create", stream={"name": "late", "sources": ["publish://"]})
        await ask("operation.cancel", id=waiting)
        assert (await outcome(server, waiting)).types[-1] == "stream.create.canceled"

        assert {f"request.{kind}" for kind in endings} == {
            kind for kind in all_handlers() if kind.startswith("request.")
        }
        for kind in endings:
            assert (await run(server, kind, pageSize=0)).types == ["acknowledge", "failure"]

        muted = CONTEXT | {"~muted": False}
        copied = await run(server, "blob.copy", sourceUri=MASTER, destinationUri=COPY, operationContext=muted)
        deleted = await run(server, "blob.delete", blobUri=COPY, operationContext=muted)
        assert (copied.state, copied.types) == ("succeeded", ["acknowledge", "blob.copy.scheduled"])
        assert (deleted.state, deleted.types) == ("succeeded", ["acknowledge", "blob.delete.scheduled"])

    manual = (ROOT / "docs/workflows.md").read_text().partition("## Requests")[2].partition("\n## ")[0]
    assert dict(re.findall(r"^\| `([\w.-]+)` \|.*\| `([\w.-]+)`[^|]*\|$", manual, re.MULTILINE)) == endings


@pytest.mark.parametrize("value", ["yes", 1])
def test_only_true_lets_a_request_replace_or_delete_blobs(value):
    models = {handler.data for handler in all_handlers().values()}
    flags = [(model, each.alias) for model in models for each in model.model_fields.values() if each.annotation is bool]
    assert {name for _, name in flags} >= {"overwrite", "deleteBlobs"}
    for model, name in flags:
        with pytest.raises(OperationError) as refused:
            model.read({name: value})
        assert f"data.{name}: Input should be a valid boolean" in refused.value.details
