"""Streams with a standby through every way of losing the ingest, on decoded frames and on the archive."""

import asyncio
import contextlib
import re
import time
from itertools import pairwise

import psutil
import pytest

from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_INGEST, ROLE_STANDBY
from headend.v1.placement_pb2 import GetDrainRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.console.conftest import browser  # noqa: F401
from tests.support.certificates import Authority
from tests.support.processes import running_up
from tests.support.programs import ROOT
from tests.support.sources import AAC, G711, H264, H265, SILENT, Sources
from tests.support.standby import Gate, Viewer, checksums, frozen, kill_machine, longest_hole, recorded
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

B_FRAMES = f"{H264} -preset veryfast -bf 2 -sc_threshold 0 {AAC} -ar 16000"
OPEN_H265 = f"{H265.replace('bframes=0:open-gop=0', 'bframes=2:open-gop=1')} {G711}"
PUSHED = f"{H264.replace('repeat-headers=1', 'repeat-headers=0')} {G711}"
LADDER = [{"height": 120, "video_kbps": 200}, {"height": 60, "video_kbps": 60}]
# The keyframe interval of each stream. The picture must be back within 2 s more.
KEYFRAMES = {"h264": 1, "h265": 1, "pushed": 1, "small": 2, "ladder": 2, "pushed-small": 2}
EDGE = {"name": "e", "kind": "KIND_EDGE"}
PREFER_A = {"standby": True, "labels": ["preferred_first"]}
A, B, C = {"name": "a", "labels": ["first"]}, {"name": "b"}, {"name": "c"}

# Each starts a player, and notes in `players` what it does.
_WEBRTC = """async (url) => {
  const peer = new RTCPeerConnection(), player = ((window.players ??= {})[url] = { frames: 0, errors: [] });
  peer.addTransceiver("video", { direction: "recvonly" });
  peer.onconnectionstatechange = () => /^connect/.test(peer.connectionState) || player.errors.push("disconnected");
  await peer.setLocalDescription();
  const headers = { "Content-Type": "application/sdp" };
  const response = await fetch(url, { method: "POST", headers, body: peer.localDescription.sdp });
  await peer.setRemoteDescription({ type: "answer", sdp: await response.text() });
  const note = (report) => {
    if (!(report.framesDecoded > player.frames)) return;
    player.pause = Math.max(player.pause ?? 0, (report.timestamp - (player.time ?? report.timestamp)) / 1000);
    [player.frames, player.time] = [report.framesDecoded, report.timestamp];
  };
  setInterval(async () => (await peer.getStats()).forEach(note), 200);
}"""
_HLS = """async (url) => {
  const { default: Hls } = await import("/hls.js");
  const video = document.body.appendChild(Object.assign(document.createElement("video"), { muted: true, width: 32 }));
  const hls = new Hls(), player = ((window.players ??= {})[url] = { frames: 0, errors: [] });
  hls.on(Hls.Events.ERROR, (_, error) => error.fatal && player.errors.push(error.details));
  hls.on(Hls.Events.MANIFEST_PARSED, () => video.play());
  hls.loadSource(url);
  hls.attachMedia(video);
  setInterval(() => (player.frames = video.getVideoPlaybackQuality().totalVideoFrames), 200);
}"""


def turns(agent, stream):
    return re.findall(rf" {stream}: turning from \w+ to (\w+)", agent.output())


async def all_play(viewers, count=15):
    await asyncio.gather(*(viewer.plays(count) for viewer in viewers))


async def told_of_standby(server, agent, stream):
    """Waits until a machine has applied a config that names the stream's standby."""

    async def applied():
        config = await server.renderer.GetConfig(GetConfigRequest(streamer=agent.name))
        named = any(each.name == stream and each.standby.streamer for each in config.streams)
        return named and (await agent.reported()).config_version == config.version

    await eventually(applied, 60)


def push(sources, agent, stream, codecs=PUSHED):
    return sources.send(codecs, f"-f rtsp -rtsp_transport tcp {agent.rtsp(stream)}?token=let-me-push")


def pushed_stream(name, **more):
    return {"name": name, "sources": ["publish://"], "publish_key": "let-me-push", **PREFER_A, **more}


def assert_unbroken(viewer, pictures=None):
    assert (viewer.url, viewer.ended, viewer.damaged) == (viewer.url, "", 0)
    assert min(viewer.steps()) > 0, viewer.url
    assert pictures is None or {frame.checksum for frame in viewer.frames} <= pictures, viewer.url


async def test_a_viewer_keeps_the_connection_and_the_standby_writes_when_the_ingest_is_killed(tmp_path):
    async with (
        running_up(tmp_path) as server,
        Agent(tmp_path, "a", server) as a,
        Agent(tmp_path, "b", server) as b,
        Agent(tmp_path, "e", server, archive=False) as edge,
        Camera(tmp_path) as camera,
    ):
        await asyncio.gather(a.online(), b.online(), edge.online())
        await declare(server, [A, B, EDGE], [{"name": "cam", "sources": [camera.rtsp], "dvr": {}, **PREFER_A}])
        assert [(await agent.live("cam")).role for agent in (a, b)] == [ROLE_INGEST, ROLE_STANDBY]
        await told_of_standby(server, edge, "cam")
        with Viewer(edge.rtsp("cam")) as viewer:
            await viewer.plays(5)
            await server.kill()
            await kill_machine(a)
            await viewer.plays(10)
            assert_unbroken(viewer)
        await eventually(lambda: recorded(b, "cam"))


@pytest.mark.long
@pytest.mark.timeout(400)
async def test_every_kind_of_stream_and_viewer_outlasts_each_fault_without_the_control_plane(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        sources, enter = stack.enter_context(Sources(tmp_path)), stack.enter_async_context
        server = await enter(running_up(tmp_path))
        a, b, c, edge = [await enter(Agent(tmp_path, name, server, archive=name != "e")) for name in "abce"]
        urls = await sources.side_by_side({"h264": lambda s: s.rtsp(B_FRAMES), "h265": lambda s: s.rtsp(OPEN_H265)})
        pictures = {
            name: checksums(await asyncio.to_thread(sources.files.get, codecs))
            for name, codecs in {"h264": B_FRAMES, "h265": OPEN_H265, "pushed": PUSHED}.items()
        }
        gate = await enter(Gate(urls["h264"]))
        urls |= {"small": urls["h264"], "ladder": urls["h264"]}
        small = {"transcode": {"height": 60}}
        more = {"small": small, "ladder": {"transcode": {"renditions": LADDER}}}
        streams = [{"name": n, "sources": [gate.before(url)], **PREFER_A, **more.get(n, {})} for n, url in urls.items()]
        streams += [pushed_stream("pushed"), pushed_stream("pushed-small", **small)]
        await asyncio.gather(*(agent.online() for agent in (a, b, c, edge)))
        await declare(server, [A, B, EDGE], [{**stream, "dvr": {"backups": 1}} for stream in streams])

        async def push_to(agent):
            await eventually(lambda: agent.status("pushed-small"), 60)
            return [push(sources, agent, path) for path in ("pushed", "pushed-small/_in")]

        encoders, _ = await asyncio.gather(push_to(a), push_to(b))
        for name in KEYFRAMES:
            assert [(await agent.live(name)).role for agent in (a, b)] == [ROLE_INGEST, ROLE_STANDBY]
        await declare(server, [C])
        for name in KEYFRAMES:
            assert (await c.live(name, ingest="a")).role == ROLE_DVR_BACKUP
        await told_of_standby(server, edge, "h264")

        rtsp = {name: stack.enter_context(Viewer(edge.rtsp(name))) for name in KEYFRAMES}
        hls = {name: stack.enter_context(Viewer(edge.hls(name))) for name in KEYFRAMES}
        listeners = {name: stack.enter_context(Viewer(edge.rtsp(name), sound=True)) for name in [*pictures, "small"]}
        rtmp = stack.enter_context(Viewer(f"rtmp://127.0.0.1:{edge.ports[2]}/h264"))

        async def everybody_plays():
            """HLS viewers are some segments behind, so they must show more than those."""
            await asyncio.gather(all_play([*rtsp.values(), rtmp]), all_play(hls.values(), 70))

        await everybody_plays()
        for name in KEYFRAMES:
            await edge.live(name, ingest="a")
        await server.kill()
        earlier = {(agent, name): len(turns(agent, name)) for agent in (c, edge) for name in KEYFRAMES}
        began, began_at = time.monotonic(), time.time()

        # Only the sources of the ingest stall. When they are back, nobody returns to it.
        paused = [psutil.Process(encoder.pid) for encoder in encoders]
        with gate.stalled(a):
            for encoder in paused:
                encoder.suspend()
            await everybody_plays()
        for encoder in paused:
            encoder.kill()

        async def is_back(agent):
            async def has_video(name):
                with Viewer(agent.rtsp(name)) as viewer:
                    await eventually(lambda: viewer.ended or len(viewer.frames) > 25, 60)
                    if viewer.ended and name.startswith("pushed"):
                        encoder = push(sources, agent, name + "/_in" * (name != "pushed"))
                        with contextlib.suppress(Exception):
                            await asyncio.to_thread(encoder.wait, 5)
                    return not viewer.ended

            await asyncio.gather(*(eventually(lambda name=name: has_video(name), 90) for name in KEYFRAMES))

        await is_back(a)
        await everybody_plays()

        with frozen(b):
            await everybody_plays()
        await is_back(b)
        await everybody_plays()

        await kill_machine(a)
        late = [stack.enter_context(Viewer(url)) for url in (edge.rtsp("h264"), edge.hls("ladder"), edge.hls("small"))]
        await asyncio.gather(everybody_plays(), all_play(late))
        ended_at = time.time() - 2  # the rest may not have reached the disk

        figures = {}
        for name, keyframes in KEYFRAMES.items():
            assert [turns(agent, name)[earlier[agent, name] :] for agent in (c, edge)] == [["b", "a", "b"]] * 2
            own, backup = recorded(a, name) + recorded(b, name), recorded(c, name)
            holes = [longest_hole(each, began_at, ended_at) for each in (own, backup)]
            gaps = [rtsp[name].longest_wait(began), *(viewers[name].longest_step(began) for viewers in (rtsp, hls))]
            figures[name] = max(gaps + holes) - keyframes
            print(name, "gaps", gaps, "holes", holes)
            assert name not in pictures or {picture for _, picture in backup} <= pictures[name]
        assert max(figures.values()) <= 2, figures
        for name in KEYFRAMES:
            for viewer in (rtsp[name], hls[name]):
                assert_unbroken(viewer, pictures.get(name))
        for name, listener in listeners.items():
            sounds = listener.sounds
            assert (listener.ended, sounds[-1]) == ("", pytest.approx(listener.frames[-1].stamp, abs=1))
            assert max(later - sooner for sooner, later in pairwise(sounds)) <= 2.5 + KEYFRAMES[name]
        assert_unbroken(rtmp, pictures["h264"])
        for viewer in late:
            assert_unbroken(viewer)

        # Both fail. A viewer who waits still has the connection when one is back.
        logged = len(edge.output())
        with frozen(b):
            await eventually(lambda: re.search(r"h264 \(edge\): .*no video frame", edge.output()[logged:]))
            dark_at = time.time()
        await rtsp["h264"].plays(30)
        assert_unbroken(rtsp["h264"], pictures["h264"])
        await eventually(lambda: max(recorded(c, "h264"))[0] > dark_at + 2, interval=1)
        assert {picture for _, picture in recorded(c, "h264")} <= pictures["h264"]
        assert not any("Traceback" in agent.output() for agent in (a, b, c, edge))


@pytest.mark.long
@pytest.mark.timeout(300)
async def test_a_drain_and_a_promotion_over_tls_cost_a_viewer_and_a_recorder_no_connection(tmp_path):
    files = Authority(tmp_path)
    files.renew()
    async with contextlib.AsyncExitStack() as stack:
        sources, enter = stack.enter_context(Sources(tmp_path)), stack.enter_async_context
        server = await enter(running_up(tmp_path, "--signal-lost-after", "5s", "--offline-after", "7s"))
        a, b, c = [await enter(Agent(tmp_path, name, server, *files.flags, archive=False)) for name in "abc"]
        dvr, edge = [await enter(Agent(tmp_path, name, server, "--media-ca", files.ca)) for name in "de"]
        url = await asyncio.to_thread(sources.rtsp, B_FRAMES)
        await asyncio.gather(*(agent.online() for agent in (a, b, c, dvr, edge)))
        more = {"h264": {}, "small": {"transcode": {"height": 60}}, "ladder": {"transcode": {"renditions": LADDER}}}
        streams = [{"name": name, "sources": [url], "dvr": {}, **PREFER_A, **more[name]} for name in more]
        await declare(server, [A, B, EDGE, {"name": "d", "kind": "KIND_DVR"}], streams)
        for name in more:
            await asyncio.gather(b.live(name), dvr.live(name, ingest="a"), told_of_standby(server, edge, name))
        await declare(server, [C])
        rtsp = {name: stack.enter_context(Viewer(edge.rtsp(name))) for name in more}
        hls = {name: stack.enter_context(Viewer(edge.hls(name))) for name in more}
        await all_play([*rtsp.values(), *hls.values()])

        async def all_take(streamer):
            await asyncio.gather(*(agent.live(name, ingest=streamer) for agent in (dvr, edge) for name in more))
            await all_play([*rtsp.values(), *hls.values()], 70)

        async def drained():
            drain = await server.placement.GetDrain(GetDrainRequest(streamer="a"))
            return drain.draining and not drain.remaining and not drain.moving

        await all_take("a")
        began, began_at = time.monotonic(), time.time()
        await declare(server, [{**A, "draining": True}])
        await eventually(drained, 60)
        await all_take("b")
        for name in more:
            assert rtsp[name].longest_step(began) <= 0.5
            assert longest_hole(recorded(dvr, name), began_at, time.time() - 2) <= 0.5
            assert (await c.live(name)).role == ROLE_STANDBY
            await told_of_standby(server, edge, name)

        # No machine is left for another standby, which must not disturb anybody either.
        await kill_machine(b)

        async def promoted():
            return [(await c.live(name)).role for name in more] == [ROLE_INGEST] * len(more)

        await eventually(promoted, 60)
        await all_take("c")
        pictures = checksums(sources.files.get(B_FRAMES))
        for name in more:
            assert turns(edge, name)[-2:] == ["b", "c"]
            assert rtsp[name].longest_wait(began) <= 2 + KEYFRAMES[name]
            assert longest_hole(recorded(dvr, name), began_at, time.time() - 2) <= 2 + KEYFRAMES[name]
            for viewer in (rtsp[name], hls[name]):
                assert_unbroken(viewer, pictures if name == "h264" else None)


@pytest.mark.long
@pytest.mark.timeout(300)
async def test_ingests_that_write_their_archive_are_drained_and_killed_and_come_back_as_the_standby(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        sources, enter = stack.enter_context(Sources(tmp_path)), stack.enter_async_context
        server = await enter(running_up(tmp_path, "--signal-lost-after", "5s", "--offline-after", "7s"))
        a, b, edge = [await enter(Agent(tmp_path, name, server, archive=name != "e")) for name in "abe"]
        url = await asyncio.to_thread(sources.rtsp, OPEN_H265)
        await asyncio.gather(a.online(), b.online(), edge.online())
        pictures = {"h265": checksums(sources.files.get(OPEN_H265)), "pushed": checksums(sources.files.get(PUSHED))}
        pulled = {"name": "h265", "sources": [url], "dvr": {}, **PREFER_A}
        await declare(server, [A, B, EDGE], [pulled, pushed_stream("pushed", dvr={})])

        async def has_role(agent, role):
            async def reported():
                return {getattr(await agent.status(name), "role", None) for name in pictures} == {role}

            await eventually(reported, 60)

        async def starts(agent, role):
            await has_role(agent, role)
            push(sources, agent, "pushed")
            await asyncio.gather(*(agent.live(name) for name in pictures))

        await asyncio.gather(starts(a, ROLE_INGEST), starts(b, ROLE_STANDBY))
        await told_of_standby(server, edge, "pushed")
        viewers = {name: stack.enter_context(Viewer(edge.rtsp(name))) for name in pictures}
        await all_play(viewers.values(), 30)
        await asyncio.gather(*(edge.live(name, ingest="a") for name in pictures))
        began, began_at = time.monotonic(), time.time()

        await declare(server, [{**A, "draining": True}])
        await asyncio.gather(has_role(b, ROLE_INGEST), *(edge.live(name, ingest="b") for name in pictures))
        await all_play(viewers.values(), 40)
        for name, viewer in viewers.items():
            assert viewer.longest_step(began) <= 0.5 + KEYFRAMES[name], name
            hole = longest_hole(recorded(a, name) + recorded(b, name), began_at, time.time() - 2)
            assert hole <= 0.5 + KEYFRAMES[name], name

        await declare(server, [A])
        await starts(a, ROLE_STANDBY)
        await told_of_standby(server, edge, "pushed")
        await kill_machine(b)
        await has_role(a, ROLE_INGEST)
        b.start()  # from its saved config, in which it is the ingest
        await starts(b, ROLE_STANDBY)
        await told_of_standby(server, edge, "pushed")
        await all_play(viewers.values(), 40)
        for name, viewer in viewers.items():
            assert turns(edge, name) == ["b", "a"]
            assert_unbroken(viewer, pictures[name])
            footage = recorded(a, name) + recorded(b, name)
            assert max(viewer.longest_step(began), longest_hole(footage, began_at, time.time() - 2)) <= 3, name
            assert {picture for _, picture in footage} <= pictures[name]


@pytest.mark.long
async def test_a_standby_that_never_had_video_or_has_other_tracks_or_another_size(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        sources, enter = stack.enter_context(Sources(tmp_path)), stack.enter_async_context
        server = await enter(running_up(tmp_path))
        a, b, edge = [await enter(Agent(tmp_path, name, server)) for name in "abe"]
        others = {"mute": f"{H264} {SILENT}", "large": f"{PUSHED} -s 320x240"}
        await sources.side_by_side(
            {each: lambda s, each=each: s.files.get(each) for each in [PUSHED, *others.values()]}
        )
        await asyncio.gather(a.online(), b.online(), edge.online())
        names = ["alone", "unwatched", *others]
        await declare(server, [A, B, EDGE], [pushed_stream(name, dvr={}) for name in names])
        await eventually(lambda: a.status("large"))
        await eventually(lambda: b.status("large"))
        encoders = {name: push(sources, a, name) for name in names}
        await asyncio.gather(*(a.live(name) for name in names))
        for name, codecs in {**others, "unwatched": PUSHED}.items():
            push(sources, b, name, codecs)
            await b.live(name)
        await told_of_standby(server, edge, "large")
        viewers = {name: stack.enter_context(Viewer(edge.rtsp(name))) for name in ("alone", *others)}
        await all_play(viewers.values(), 40)
        assert not [segment for name in names for segment in b.segments(name)], "it writes only when it stands in"

        with frozen(a):
            with Viewer(edge.rtsp("unwatched")) as first:
                await first.plays()
            await viewers["large"].plays()
            await eventually(lambda: viewers["mute"].ended)
        await viewers["alone"].plays(40)
        assert turns(edge, "alone") == []
        assert_unbroken(viewers["alone"])
        assert_unbroken(
            viewers["large"], checksums(sources.files.get(PUSHED)) | checksums(sources.files.get(others["large"]))
        )
        assert viewers["large"].frames[-1].width == 320

        with Viewer(edge.rtsp("mute")) as again:
            await again.plays()
            (warning,) = (await edge.live("mute", ingest="b")).warnings
        assert (warning.code, warning.message) == (
            "standby_differs",
            "the turn to b needed a new connection, since it sends H264 and a sent H264 and G.711/8000",
        )

        encoders["alone"].kill()
        status = await edge.failing("alone", "standby b")
        assert status.error == "ingest a: it has no video; standby b: it has no video"


@pytest.mark.long
@pytest.mark.timeout(300)
async def test_players_in_a_browser_keep_their_webrtc_session_and_their_playlist(tmp_path, browser):  # noqa: F811
    async with contextlib.AsyncExitStack() as stack:
        sources, enter = stack.enter_context(Sources(tmp_path)), stack.enter_async_context
        server = await enter(running_up(tmp_path))
        a, b, edge = [await enter(Agent(tmp_path, name, server, archive=False)) for name in "abe"]
        url = await asyncio.to_thread(sources.rtsp, f"{H264} {AAC} -ar 16000")
        await asyncio.gather(a.online(), b.online(), edge.online())
        more = {"h264": {}, "ladder": {"transcode": {"renditions": LADDER}}}
        streams = [{"name": name, "sources": [url], **PREFER_A, **more[name]} for name in more]
        await declare(server, [A, B, EDGE], [*streams, pushed_stream("pushed")])
        names = [*more, "pushed"]
        for agent in (a, b):
            await eventually(lambda agent=agent: agent.status("pushed"), 60)
            push(sources, agent, "pushed")
        await asyncio.gather(*(agent.live(name) for agent in (a, b) for name in names))
        await told_of_standby(server, edge, "ladder")
        page = await (await enter(await browser.new_context(viewport={"width": 200, "height": 200}))).new_page()
        await page.goto(f"http://127.0.0.1:{edge.ports[4]}/another-origin")
        await page.route("**/hls.js", lambda route: route.fulfill(path=ROOT / "services/headend/console/pages/hls.js"))
        for name in names:
            await page.evaluate(_WEBRTC, f"http://127.0.0.1:{edge.ports[7]}/{name}/whep")
        for name in more:
            await page.evaluate(_HLS, edge.hls(name))

        async def all_show(count):
            before = await page.evaluate("players")

            async def shown():
                now = await page.evaluate("players")
                assert not any(player["errors"] for player in now.values()), now
                return all(now[url]["frames"] >= before[url]["frames"] + count for url in now)

            try:
                await eventually(shown, 60, interval=0.5)
            finally:
                print(before, await page.evaluate("players"))

        await all_show(20)
        for name in names:
            await edge.live(name, ingest="a")
        await server.kill()
        await page.evaluate("Object.values(players).forEach((player) => (player.pause = 0))")
        with frozen(a):
            await all_show(70)  # more than an HLS player has in hand
        assert [turns(edge, name)[-1] for name in names] == ["b"] * 3
        await asyncio.gather(*(has_frames(a.rtsp(name)) for name in more))
        await all_show(70)
        if not await decoded_frames(a.rtsp("pushed")):  # it has dropped the encoder
            push(sources, a, "pushed")
            await has_frames(a.rtsp("pushed"))
        await kill_machine(b)
        await all_show(70)
        assert [turns(edge, name)[-2:] for name in names] == [["b", "a"]] * 3
        players = await page.evaluate("players")
        for name in names:
            assert 0 < players[f"http://127.0.0.1:{edge.ports[7]}/{name}/whep"]["pause"] <= 2 + KEYFRAMES[name], name
