"""Planned moves, with real video."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from headend.archive import read_timeline
from headend.v1.renderer_pb2 import LocateArchiveRequest
from tests.support.processes import running_up
from tests.support.video import Agent, Camera, declare, has_frames
from tests.support.waiting import eventually

# A move begins about a second after a keyframe, so stopping the old machine at once would leave a hole of two.
GOP_SECONDS = 3
PATIENT = ("--signal-lost-after", "1m", "--offline-after", "2m")


@contextlib.asynccontextmanager
async def agents(folder, server, names, writers=()):
    """Only the `writers` have disks, since an ingest with one records until its recorder is live."""
    async with contextlib.AsyncExitStack() as stack:
        made = (Agent(folder, name, server, archive=name in writers) for name in names)
        started = {agent.name: await stack.enter_async_context(agent) for agent in made}
        await asyncio.gather(*(agent.online() for agent in started.values()))
        yield started


def settings(agent, **more):
    kind = "KIND_DVR" if agent.name.startswith("dvr") else "KIND_STREAMER"
    return {"name": agent.name, "kind": kind, "private_url": agent.rtsp("").rstrip("/"), **more}


async def move(server, old, new):
    """Returns when the new streamer is live and the old has given the role up."""
    role = (await old.status("cam")).role
    await declare(server, streamers=[settings(old, limits={"streams": 0}), settings(new)])

    async def given_up():
        status = await old.status("cam")
        return status is None or status.role != role

    await eventually(given_up, 60)
    await new.live("cam")


async def timeline_through(server, moment, start, writer=None):
    """From `start`, once every machine answers and the recording, by `writer` if one is named, has reached `moment`."""

    async def complete():
        location = await server.renderer.LocateArchive(LocateArchiveRequest(name="cam"))
        found = await read_timeline("cam", location, start, datetime.now(UTC))
        reached = any(last.end > moment and writer in (None, last.streamer) for last in found.stretches[-1:])
        return not found.unreachable and reached and found

    return await eventually(complete, 60, interval=0.2)


@pytest.mark.parametrize(
    ("moves", "writers"),
    [
        pytest.param({"a": "b"}, ["a", "b"], id="the ingest writes"),
        pytest.param({"a": "b", "dvr1": "dvr2"}, ["dvr1", "dvr2"], id="a DVR streamer records, and then moves too"),
    ],
)
async def test_a_planned_move_leaves_no_hole_over_a_second_in_the_timeline(tmp_path, moves, writers):
    async with (
        running_up(tmp_path, *PATIENT, "--handover-timeout", "1m") as server,
        agents(tmp_path, server, [*moves, *moves.values()], writers) as fleet,
        Camera(tmp_path, gop_seconds=GOP_SECONDS) as camera,
    ):
        streamers = [settings(agent, cordoned=name not in moves) for name, agent in fleet.items()]
        start = datetime.now(UTC)
        await declare(server, streamers, [{"name": "cam", "sources": [camera.rtsp], "dvr": {}}])
        await asyncio.gather(*(fleet[name].live("cam") for name in moves))
        await timeline_through(server, start, start)

        for old, new in moves.items():
            await move(server, fleet[old], fleet[new])

        async def serves_its_part():
            location = await server.renderer.LocateArchive(LocateArchiveRequest(name="cam"))
            return len(location.peers) == len(writers)

        await eventually(serves_its_part)
        timeline = await timeline_through(server, datetime.now(UTC), start, writers[-1])
        stretches, (old_spans, new_spans) = timeline.stretches, map(timeline.spans.get, writers)
        assert list(dict.fromkeys(stretch.streamer for stretch in stretches)) == writers
        holes = [later.start - earlier.end for earlier, later in pairwise(stretches)]
        assert max(holes) <= timedelta(seconds=1), stretches
        assert new_spans[0].start < old_spans[-1].end


@contextlib.asynccontextmanager
async def one_connection_only(camera):
    """The camera's URL, behind a door that shuts on a second caller, and an event that is set when it does."""
    taken, refused = asyncio.Lock(), asyncio.Event()

    async def carry(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65_536):
                writer.write(data)
                await writer.drain()

    async def answer(reader, writer):
        if taken.locked():
            refused.set()
            writer.close()
            return
        async with taken:
            from_camera, to_camera = await asyncio.open_connection("127.0.0.1", camera.ports[0])
            await asyncio.gather(carry(reader, to_camera), carry(from_camera, writer))

    with contextlib.closing(await asyncio.start_server(answer, "127.0.0.1", 0)) as door:
        yield f"rtsp://127.0.0.1:{door.sockets[0].getsockname()[1]}/open", refused


async def test_a_camera_that_allows_one_connection_moves_after_the_time_out(tmp_path):
    async with (
        running_up(tmp_path, *PATIENT, "--handover-timeout", "4s") as server,
        Camera(tmp_path) as camera,
        one_connection_only(camera) as (source, refused),
        agents(tmp_path, server, "ab") as fleet,
    ):
        a, b = fleet.values()
        await declare(server, [settings(a), settings(b, cordoned=True)], [{"name": "cam", "sources": [source]}])
        await a.live("cam")
        refused.clear()
        await move(server, a, b)
        assert refused.is_set()
        assert await has_frames(b.rtsp("cam"))
