"""An orchestrator's operations are done with an admin's token, and still delete no footage."""

import json
from datetime import timedelta

import pytest

from tests.audit.rig import locked_cluster

pytestmark = pytest.mark.long


async def test_its_operations_keep_to_an_operators_limits(tmp_path):
    async def submit(sender, kind, **data):
        text = json.dumps(data | {"operationContext": {}})
        made = await sender("SubmitOperation", id=str(len(sent)), event_type=f"request.{kind}", data_json=text)
        sent.append(made)
        return str((await sender("WatchOperation", id=made.operation.id))[-1])

    sent = []
    async with locked_cluster(tmp_path) as cluster:
        admin, engine = cluster.admin, await cluster.person("workflows", "ORCHESTRATOR")
        before = (await admin("CreateStream", stream={"name": "cam", "dvr": {"retention": timedelta(days=30)}})).stream
        for kind, data, why in [
            ("stream.delete", {"name": "cam"}, "delete"),
            ("stream.update", {"stream": {"name": "cam", "dvr": {"retention": "1h"}}}, "shorten"),
            ("stream.update", {"stream": {"name": "cam", "dvr": None}}, "switch off"),
            ("stream.update", {"stream": {"name": "cam", "dvr": {"when_full": "overwrite"}}}, "allow overwriting"),
        ]:
            answer = await submit(engine, kind, **data)
            assert "forbidden" in answer
            assert f"an orchestrator may not {why}" in answer
        assert (await admin("GetStream", name="cam")).stream == before
        for sender, kind, data in [
            (engine, "stream.update", {"stream": {"name": "cam", "disabled": True, "dvr": {"retention": "60d"}}}),
            (engine, "stream.create", {"stream": {"name": "live-only"}}),
            (engine, "stream.delete", {"name": "live-only"}),
            (admin, "stream.delete", {"name": "cam"}),
        ]:
            assert "OPERATION_STATE_SUCCEEDED" in await submit(sender, kind, **data)
