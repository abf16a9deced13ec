"""Two machines that both believe a stream is theirs."""

import asyncio
import signal

from tests.support.processes import running_up
from tests.support.video import Agent, Camera, declare, has_frames
from tests.support.waiting import eventually

QUICK = ("--signal-lost-after", "2s", "--offline-after", "3s")


def pulls_from(agent, other):
    """Whether its MediaMTX is connected to the RTSP port of a camera or another agent."""
    connections = [each for child in agent.children("mediamtx") for each in child.net_connections("tcp")]
    return any(each.raddr and each.raddr.port == other.ports[0] for each in connections)


async def test_an_ingest_that_was_cut_off_and_replaced_stops_on_its_return_and_nobody_switches_back(tmp_path):
    async with (
        running_up(tmp_path, *QUICK) as server,
        Agent(tmp_path, "old", server, archive=False) as old,
        Agent(tmp_path, "new", server, archive=False) as new,
        Agent(tmp_path, "dvr", server) as dvr,
        Agent(tmp_path, "edge", server, archive=False) as edge,
        Camera(tmp_path) as camera,
    ):
        await asyncio.gather(*(agent.online() for agent in (old, new, dvr, edge)))
        streamers = [{"name": "old"}, {"name": "dvr", "kind": "KIND_DVR"}, {"name": "edge", "kind": "KIND_EDGE"}]
        await declare(server, streamers, [{"name": "cam", "sources": [camera.rtsp], "dvr": {}}])
        await asyncio.gather(dvr.live("cam", ingest="old"), has_frames(edge.rtsp("cam")))
        await declare(server, [{"name": "new"}])

        old.send(signal.SIGSTOP)
        await dvr.live("cam", ingest="new")
        await eventually(lambda: not pulls_from(dvr, old) and not pulls_from(edge, old))
        assert pulls_from(old, camera), "its MediaMTX was never stopped"
        # On a test machine at full CPU, relief could otherwise hand the stream back on purpose.
        await declare(server, [{"name": "old", "limits": {"streams": 0}}])
        told = {puller: len(puller.output()) for puller in (dvr, edge)}

        old.send(signal.SIGCONT)
        await old.online()
        await eventually(lambda: not pulls_from(old, camera))

        async def gave_it_up():
            return await old.status("cam") is None

        await eventually(gave_it_up)
        await has_frames(edge.rtsp("cam"))
        for puller in (dvr, edge):
            await puller.live("cam", ingest="new")
            assert not pulls_from(puller, old)
            assert "from old" not in puller.output()[told[puller] :]
        assert pulls_from(new, camera)


async def test_a_second_agent_under_one_name_runs_and_deletes_nothing_until_the_first_is_gone(tmp_path):
    (tmp_path / "second").mkdir()
    async with (
        running_up(tmp_path, *QUICK) as server,
        Agent(tmp_path, "a", server) as first,
        Camera(tmp_path) as camera,
    ):
        await declare(server, [{"name": "a"}], [{"name": "cam", "sources": [camera.rtsp], "dvr": {}}])
        await first.live("cam")
        second = Agent(tmp_path / "second", "a", server)
        expired = second.archive / "cam" / "1000000000-000000.mp4"
        expired.parent.mkdir()
        expired.touch()
        async with second:
            await eventually(lambda: "another agent already runs as a" in second.output())
            await eventually(lambda: '"cam"' not in (second.data / "mediamtx" / "mediamtx.yml").read_text())
            await eventually(lambda: not pulls_from(second, camera))
            await has_frames(first.rtsp("cam"))
            assert expired.exists()

            await first.kill()
            await eventually(lambda: pulls_from(second, camera))
            await has_frames(second.rtsp("cam"))
            assert (await second.reported()).endpoints.rtsp_url + "/cam" == second.rtsp("cam")
            await eventually(lambda: not expired.exists())
