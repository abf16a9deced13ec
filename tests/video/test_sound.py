"""Radio channels, and the sound of pushed streams, on a real agent."""

import asyncio

import pytest
import pytest_asyncio

from tests.support.processes import running_up
from tests.support.programs import require
from tests.support.sources import AAC, H264, MP2, Sources
from tests.support.video import Agent, declare, has_frames

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    makers = {"aac": lambda sources: sources.rtsp(f"-vn {AAC}"), "mp2": lambda sources: sources.udp(f"-vn {MP2}")}
    with Sources(folder) as sources:
        async with running_up(folder) as server, Agent(folder, "a", server) as agent:
            urls = await sources.side_by_side(makers)
            streams = [{"name": name, "sources": [url], "dvr": {}} for name, url in urls.items()]
            streams += [{"name": "unrecorded", "sources": [urls["aac"]]}]
            streams += [{"name": "pushed", "sources": ["publish://"], "publish_key": "push-key", "dvr": {}}]
            await declare(server, streamers=[{"name": "a"}], streams=streams)
            await agent.live("aac")
            target = agent.rtsp("pushed/_in").replace("//", "//encoder:push-key@")
            sources.send(f"{H264} {AAC}", f"-f rtsp -rtsp_transport tcp {target}")
            yield agent


async def sound_seconds(url):
    options = ["-rtsp_transport", "tcp"] if url.startswith("rtsp") else []
    command = [require("ffmpeg"), "-v", "quiet", *options, "-i", url]
    command += ["-vn", "-t", "1", "-ac", "1", "-ar", "8000", "-f", "u8", "-"]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    return len((await process.communicate())[0]) / 8000


@pytest.mark.parametrize("name", ["aac", "mp2", "unrecorded"])
async def test_a_radio_channel_is_live_by_its_sound_and_warns_that_it_has_no_video(agent, name):
    status = await agent.live(name)
    assert [warning.code for warning in status.warnings] == ["no_video"]
    assert [track.codec for track in status.media.audio] == ["AAC"]
    assert not status.media.HasField("video")
    assert bool(agent.segments(name)) is (name != "unrecorded")
    assert await sound_seconds(agent.rtsp(name)) > 0.5


async def test_pushed_aac_is_copied_and_the_key_on_ffmpeg_s_command_line_opens_nothing(agent):
    await agent.live("pushed")
    (command,) = (line for child in agent.children("ffmpeg") if (line := child.cmdline())[-1].endswith("/pushed"))
    assert command[command.index("-c:a") + 1] == "copy"
    assert await sound_seconds(command[command.index("-i") + 1]) == 0
    await has_frames(agent.rtsp("pushed"))
    assert await sound_seconds(agent.hls("pushed")) > 0.5
