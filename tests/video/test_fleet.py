"""A small fleet with real video, from the first frame to the loss of its ingest."""

import asyncio

from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_DVR_RECORD, ROLE_INGEST
from tests.support.processes import running_up
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames, is_alive
from tests.support.waiting import eventually


async def recorded_frames(agent, stream, after=()):
    segments = [segment for segment in agent.segments(stream) if segment not in after]
    return sum([await decoded_frames(segment, None) for segment in segments])


async def test_an_edge_plays_and_two_machines_record_before_and_after_the_ingest_is_killed(tmp_path):
    async with (
        running_up(tmp_path, "--signal-lost-after", "5s", "--offline-after", "6s") as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "a", server, archive=False) as a,
        Agent(tmp_path, "b", server, archive=False) as b,
        Agent(tmp_path, "dvr1", server) as dvr1,
        Agent(tmp_path, "dvr2", server) as dvr2,
        Agent(tmp_path, "edge", server, archive=False) as edge,
    ):
        await asyncio.gather(*(agent.online() for agent in (a, b, dvr1, dvr2, edge)))
        await declare(
            server,
            streamers=[
                {"name": "a", "labels": ["near"]},
                {"name": "b"},
                {"name": "dvr1", "kind": "KIND_DVR"},
                {"name": "dvr2", "kind": "KIND_DVR"},
                {"name": "edge", "kind": "KIND_EDGE"},
            ],
            streams=[{"name": "cam", "sources": [camera.rtsp], "labels": ["preferred_near"], "dvr": {"backups": 1}}],
        )
        assert (await a.live("cam")).role == ROLE_INGEST
        recorders = [await dvr1.live("cam", ingest="a"), await dvr2.live("cam", ingest="a")]
        assert {status.role for status in recorders} == {ROLE_DVR_RECORD, ROLE_DVR_BACKUP}
        await asyncio.gather(has_frames(edge.rtsp("cam")), has_frames(edge.hls("cam")))
        await edge.live("cam", ingest="a")
        for recorder in (dvr1, dvr2):
            await eventually(lambda recorder=recorder: recorded_frames(recorder, "cam"))
        assert await decoded_frames(dvr1.rtsp("cam")) == 0, "a recorder serves no viewers"

        children = a.children()
        assert "mediamtx" in [child.name() for child in children]
        await a.kill()
        await eventually(lambda: not any(map(is_alive, children)))
        earlier = {*dvr1.segments("cam"), *dvr2.segments("cam")}

        await has_frames(edge.rtsp("cam"))
        await edge.live("cam", ingest="b")
        for recorder in (dvr1, dvr2):
            await recorder.live("cam", ingest="b")
            await eventually(lambda recorder=recorder: recorded_frames(recorder, "cam", after=earlier))
