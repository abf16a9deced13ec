"""Rewinding on a real fleet."""

import aiohttp
import m3u8
import pytest

from headend.v1.renderer_pb2 import CreateLinkRequest
from tests.support.processes import running_up
from tests.support.video import Agent, Camera, declare, decoded_frames
from tests.support.waiting import eventually


@pytest.mark.long
async def test_an_edge_plays_on_into_live_with_the_control_plane_down_and_then_without_the_recorder(tmp_path):
    async with (
        running_up(tmp_path) as server,
        Camera(tmp_path, gop_seconds=1) as camera,
        Agent(tmp_path, "a", server) as ingest,
        Agent(tmp_path, "b", server) as backup,
        Agent(tmp_path, "e", server, archive=False) as edge,
        aiohttp.ClientSession() as client,
    ):
        for agent in ingest, backup, edge:
            await agent.online()
        streamers = [{"name": "a", "labels": ["first"]}, {"name": "b"}, {"name": "e", "kind": "KIND_EDGE"}]
        stream = {"name": "cam", "sources": [camera.rtsp], "labels": ["preferred_first"], "dvr": {"backups": 1}}
        await declare(server, streamers, [stream])
        await eventually(lambda: ingest.segments("cam") and backup.segments("cam"), 60)
        start = int(backup.segments("cam")[0].name.partition("-")[0]) + 3
        link = await server.renderer.CreateLink(CreateLinkRequest(name="cam", archive=True))

        async def playlist(address, least):
            async with client.get(address) as answer:
                text = await answer.text()
            if answer.ok and len(m3u8.parse(text, strict=True)["segments"]) >= least:
                return m3u8.loads(text, uri=str(answer.url)), answer.url
            return None

        asked = f"http://{server.http}/play/cam?from={start}&token={link.token}"
        before, address = await eventually(lambda: playlist(asked, 1), 60)
        assert address.port == edge.ports[4]
        await server.kill()
        after, _ = await eventually(lambda: playlist(address, len(before.segments) + 2), 60)
        assert after.dumps().startswith(before.dumps())
        assert not any(segment.discontinuity for segment in after.segments)

        async def frame_counts():
            counts = []
            for segment in after.segments:
                parts = [await client.get(each.absolute_uri) for each in (segment.init_section, segment)]
                (tmp_path / "segment.mp4").write_bytes(b"".join([await part.read() for part in parts]))
                counts.append(await decoded_frames(tmp_path / "segment.mp4", None))
            return counts

        counts = await frame_counts()
        assert min(counts) > 0
        await ingest.kill()
        assert await frame_counts() == counts
