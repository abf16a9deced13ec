"""A fleet in which some agents are of a release that knows no standby, and so set neither `knows_standby`."""

import json

from tests.support.fleet import SimulatedStreamer, embedded
from tests.support.processes import run_headend
from tests.support.video import declare
from tests.support.waiting import eventually


async def test_a_released_agent_takes_every_role_but_the_standby_also_after_a_downgrade(tmp_path):
    async with embedded(tmp_path) as plane, plane.streamers("old", "edge") as fleet:
        server = plane.inventory
        streamers = [{"name": "old"}, {"name": "edge", "kind": "KIND_EDGE"}]
        await declare(plane, streamers, [{"name": "studio", "sources": ["publish://"], "standby": True, "dvr": {}}])
        await eventually(
            lambda: (fleet["old"].roles, fleet["edge"].roles) == ({"studio": "ingest"}, {"studio": "edge"})
        )

        new = fleet["new"] = SimulatedStreamer("new", [server.target], [server.target], knows_standby=True).start()
        await declare(plane, [{"name": "new", "public_url": "rtmp://new.test"}])
        await eventually(lambda: new.roles == {"studio": "standby"})
        await eventually(lambda: fleet["edge"].watch.config.streams["studio"].standby.streamer == "new")
        assert fleet["edge"].watch.config.streams["studio"].ingest.streamer == "old"

        shown = json.loads((await run_headend("publish-urls", "studio", "--json", "--server", server.address)).stdout)
        assert [(place["streamer"], place["rtmp"]) for place in shown["places"]] == [
            ("old", ""),
            ("new", "rtmp://new.test/studio"),
        ]
        assert shown["key"] == new.watch.config.streams["studio"].publish_key

        await new.stop()
        downgraded = fleet["new"] = SimulatedStreamer("new", [server.target], [server.target])
        downgraded.watch.config = new.watch.config  # as saved on its disk
        downgraded.start()
        await eventually(lambda: not fleet["edge"].watch.config.streams["studio"].HasField("standby"))
        await eventually(lambda: plane.is_followed_by(fleet))
        assert await plane.layout() == {("studio", "old"): "ingest", ("studio", "edge"): "edge"}
        assert downgraded.history == [{}]
