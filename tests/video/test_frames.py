"""What an agent reports of real video: its media, its losses, and whether frames arrive and reach the disk."""

import asyncio
import signal

import pytest
import pytest_asyncio

from headend.v1.inventory_pb2 import DeleteStreamRequest
from tests.support.processes import running_up
from tests.support.sources import AAC, H264, H265, SILENT, VP8, Sources
from tests.support.video import Agent, declare, has_frames
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

SLOW = f"{H264} {SILENT} -r 1 -g 6"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    makers = {
        "plain": lambda sources: sources.rtsp(f"{H264} {AAC}"),
        "h265": lambda sources: sources.rtsp(f"{H265} {SILENT}"),
        "vp8": lambda sources: sources.rtsp(f"{VP8} {SILENT}"),
        "slow": lambda sources: sources.rtsp(SLOW),
    }
    with Sources(folder) as sources:
        async with running_up(folder) as server, Agent(folder, "a", server) as agent:
            urls = await sources.side_by_side(makers)
            streams = [{"name": name, "sources": [urls[name]], "dvr": {}} for name in ("plain", "vp8", "slow")]
            streams += [{"name": f"{name}-unrecorded", "sources": [urls[name]]} for name in ("h265", "slow")]
            await declare(server, streamers=[{"name": "a"}], streams=streams)
            yield server, agent, urls


async def test_the_media_is_measured_from_the_recording_and_without_one(site):
    _, agent, _ = site
    expected = {"plain": ("H.264", 10, 1), "h265-unrecorded": ("H.265", 10, 1), "slow": ("H.264", 1, 6)}
    for name, (codec, fps, keyframe_seconds) in expected.items():

        async def measured(name=name):
            status = await agent.live(name)
            return status.media.video.fps and status

        status = await eventually(measured, 60)
        video = status.media.video
        assert (video.codec, video.width, video.height) == (codec, 160, 120)
        assert (video.fps, video.keyframe_interval_seconds) == pytest.approx((fps, keyframe_seconds), rel=0.1)
        assert [track.codec for track in status.media.audio] == ["AAC"] * (name == "plain")
        assert not status.warnings
    assert not agent.children("ffmpeg")


async def test_video_that_the_archive_cannot_hold_is_failing_and_names_the_cure(site):
    status = await site[1].failing("vp8", "cannot hold VP8 video: set transcode")
    assert status.not_recording
    assert {warning.code for warning in status.warnings} == {"track_not_recorded", "track_not_played"}


async def test_neither_a_slow_camera_nor_a_long_pause_of_the_agent_fails_a_stream(site):
    _, agent, _ = site
    healthy = ("plain", "h265-unrecorded", "slow", "slow-unrecorded")
    for name in healthy:
        await agent.live(name)
    segments = agent.segments("plain")
    agent.popen.send_signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(11)  # the length of the pause is what is tested
    finally:
        agent.popen.send_signal(signal.SIGCONT)
    await declare(site[0], streams=[{"name": "after", "sources": [site[2]["plain"]], "dvr": {}}])
    await agent.live("after")
    assert agent.segments("plain") == segments
    for name in healthy:
        said = [line for line in agent.output().splitlines() if f" {name} (ingest): " in line]
        assert [line.rpartition(": ")[2] for line in said] == ["live"]


async def test_a_config_that_cannot_be_written_is_reported_and_applied_once_it_can(site):
    server, agent, urls = site
    await agent.live("plain")
    spare = agent.data / "mediamtx" / "mediamtx.yml.spare"
    spare.unlink()
    spare.symlink_to("/dev/full")
    await declare(server, streams=[{"name": "new", "sources": [urls["plain"]]}])
    await server.inventory.DeleteStream(DeleteStreamRequest(name="slow-unrecorded"))
    await agent.failing("new", "No space left on device")
    await agent.failing("slow-unrecorded", "the change is not applied")
    assert "--data" in (await agent.reported()).config_error
    await agent.live("plain")

    spare.unlink()
    await agent.live("new")

    async def recovered():
        return not (await agent.reported()).config_error and await agent.status("slow-unrecorded") is None

    await eventually(recovered)


async def test_watching_frames_does_not_keep_an_edge_pulling_after_its_viewer_has_left(site, tmp_path):
    async with Agent(tmp_path, "edge", site[0], archive=False) as edge:
        await declare(site[0], streamers=[{"name": "edge", "kind": "KIND_EDGE"}])
        await edge.online()
        await has_frames(edge.rtsp("plain"))
        await edge.live("plain")

        async def idle():
            return await edge.status("plain") is None

        await eventually(idle, 40)
        assert "WARNING headend.agent.control.reports: plain" not in edge.output()
