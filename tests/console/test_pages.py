import contextlib
import re
import time

import aiohttp
import pytest
import simplejson
from playwright.async_api import expect

from headend.v1.inventory_pb2 import (
    CreateHoldRequest,
    CreateStreamRequest,
    DeleteStreamRequest,
    GetStreamerRequest,
    GetStreamRequest,
    UpdateStreamerRequest,
)
from headend.v1.streamer_pb2 import Hardware, StreamStatus
from tests.cli.rig import Operator
from tests.console.driving import SOURCE, card, press, preview, row
from tests.console.watching import frames_advance, shown_time
from tests.support.fleet import embedded
from tests.support.operations import CONTEXT, submit
from tests.support.processes import run_headend
from tests.support.video import Agent, Camera, declare
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@contextlib.asynccontextmanager
async def site(plane, name, streamers, streams, **options):
    """A namespace whose streamers are online and have taken their work."""
    await declare(plane, [{"namespace": name, **streamer} for streamer in streamers])
    async with plane.streamers(*(streamer["name"] for streamer in streamers), **options) as fleet:
        for streamer in fleet:
            await eventually(plane.connection_is(streamer, "online"))
        await declare(plane, streams=[{"namespace": name, "sources": [SOURCE], **stream} for stream in streams])
        await eventually(lambda: plane.is_followed_by(fleet))
        yield fleet


async def visit(page, plane, place):
    await page.goto(f"http://{plane.inventory.http}/#/{place}")


async def stored(plane, name):
    return (await plane.inventory.inventory.GetStream(GetStreamRequest(name=name))).stream


async def test_an_edited_label_is_previewed_then_saved_and_the_stream_moves(page, plane):
    streamers = [{"name": "north", "labels": ["dc1"]}, {"name": "south", "labels": ["dc2"]}]
    async with site(plane, "move", streamers, [{"name": "port/gate", "labels": ["required_dc1"]}]) as fleet:
        await visit(page, plane, "streams?search=port")
        await page.get_by_role("link", name="port/gate").click()
        ingest = row(card(page, "Assignments"), "ingest")
        await expect(ingest).to_contain_text(re.compile("north.*live"))

        dialog = await preview(page, "Labels", " required_dc2,outdoor ")
        await expect(row(dialog, "port/gate")).to_contain_text("north → south")
        assert (await stored(plane, "port/gate")).labels == ["required_dc1"]

        await press(dialog, "Save")
        await expect(ingest).to_contain_text(re.compile("south.*live"))
        await expect(row(card(page, "History"), "north → south")).to_contain_text("no longer fits")
        await eventually(lambda: (fleet["north"].roles, fleet["south"].roles) == ({}, {"port/gate": "ingest"}))
        assert sorted((await stored(plane, "port/gate")).labels) == ["outdoor", "required_dc2"]


async def test_the_pages_the_commands_and_the_metrics_agree_on_a_streams_state_tracks_and_warnings(
    page, plane, tmp_path
):
    operator = Operator(plane.inventory, tmp_path)
    video = {"codec": "MPEG-2", "width": 720, "height": 576, "fps": 25, "keyframe_interval_seconds": 0.48}
    unrecorded = StreamStatus(
        name="tv/one",
        role="ROLE_INGEST",
        state="STREAM_STATE_FAILING",
        error="cannot record MPEG-2",
        not_recording=True,
        media={"video": video, "audio": [{"codec": "AAC", "language": "eng"}]},
        processing={"remuxed": True, "converted_audio_tracks": 1},
        warnings=[{"code": "not_in_hls", "message": "HLS cannot carry <b>MPEG-2</b>", "cure": "set transcode"}],
    )
    warning = "HLS cannot carry <b>MPEG-2</b>. Cure: set transcode"
    async with site(plane, "tv", [{"name": "tuner"}], [{"name": "tv/one"}, {"name": "tv/two"}]) as fleet:
        fleet["tuner"].reporter.update(streams=[unrecorded], config_error="the disk is full")
        await visit(page, plane, "streams?search=tv/")
        await expect(row(page, "tv/one")).to_contain_text(re.compile("failing.*1 warning.*MPEG-2, 720x576, 25 fps"))
        await expect(row(page, "tv/two")).to_contain_text("failing")
        await page.get_by_role("link", name="tv/one").click()
        await expect(card(page, "Video and sound")).to_contain_text(warning)
        await expect(card(page, "Video and sound")).to_contain_text("remuxed, 1 sound track converted to AAC")
        await visit(page, plane, "streamer/tuner")
        await expect(page.get_by_role("alert").filter(has_text="not applied: the disk is full")).to_be_visible()
        times = {"start_time": {"seconds": 1_700_000_000}, "end_time": {"seconds": 1_700_003_600}}
        lost = {"path": "/mnt/<b>", "fault": "DISK_FAULT_MISSING", "detail": "is missing", "stream_count": 2}
        problems = [lost | times | {"streams": ["tv/one"]}]
        fleet["tuner"].reporter.update(hardware=Hardware(archive_disks=1, archive_failing=True, disk_problems=problems))
        said = re.compile(r"/mnt/<b> is missing. It held 2 streams \(tv/one, …\), from .*2023.* to .*accept-disk")
        await expect(page.get_by_role("alert").filter(has_text=said)).to_be_visible()
        await expect(page.get_by_text("archive failing")).to_be_visible()

        lines = [
            "state: failing (ingest on tuner: cannot record MPEG-2)",
            "video: MPEG-2, 720x576, 25 fps, a keyframe every 0.48 s",
            "sound: AAC (eng)",
            "processing: remuxed, 1 sound track converted to AAC",
            f"warning from tuner: {warning}",
        ]
        assert (await operator.lines("explain", "tv/one"))[1:6] == lines
        assert (await operator.lines("stream", "get", "tv/one"))[-5:] == [f"# {line}" for line in lines]
        listed = await operator.json("stream", "list", "namespace=tv")
        assert [(each["state"], each["video"]) for each in listed["health"]] == [("failing", video), ("failing", None)]
        status = await operator.lines("status")
        assert "problem: tuner has not applied its config: the disk is full" in status
        assert "tv/two ingest fails on tuner: the config is not applied: the disk is full" in status
        assert f"tv/one ingest warning from tuner: {warning}" in status

        async with aiohttp.ClientSession(f"http://{plane.inventory.http}") as web:
            metrics = await (await web.get("/metrics")).text()
            assert (await web.get("/play/tv/two", allow_redirects=False)).status == 503
        for name, label in [("stream_warnings", "not_in_hls"), ("video_codecs", "MPEG-2"), ("video_heights", "576")]:
            assert re.search(rf'^headend_{name}{{.*"{label}".*}} 1\.0$', metrics, re.MULTILINE), name
        assert re.search(r'^headend_disk_problems{.*fault="missing".*} 1\.0$', metrics, re.MULTILINE)
        assert re.search(r"^headend_archives_failing\S* 1\.0$", metrics, re.MULTILINE)


async def test_an_edit_that_stops_a_stream_is_warned_of_and_then_explained(page, plane):
    async with site(plane, "typo", [{"name": "encoder", "labels": ["gpu"]}], [{"name": "news"}]):
        await visit(page, plane, "stream/news")
        dialog = await preview(page, "Labels", "required_gup")
        await expect(dialog).to_contain_text("news would stop")
        await expect(dialog).to_contain_text("did you mean 'gpu'?")
        await press(dialog, "Save anyway")
        await expect(row(card(page, "Unmet demands"), "ingest")).to_contain_text("1 with labels that do not fit")

        await page.get_by_role("link", name="Why", exact=True).click()
        await expect(row(card(page, "ingest"), "encoder")).to_contain_text(re.compile("cannot.*gup"))
        # These sort before it and fill the fleet page's list, but they are on the air.
        lacking = {"namespace": "typo", "sources": [SOURCE], "dvr": {"backups": 1}}
        await declare(plane, streams=[{"name": f"a-{n}", **lacking} for n in range(5)])
        await plane.layout()
        await page.get_by_role("link", name="Fleet").click()
        await expect(row(card(page, "Unmet demands"), "news")).to_contain_text("ingest")
        await page.get_by_role("link", name="Off the air").click()
        await expect(page.get_by_role("button", name="Off the air", pressed=True)).to_be_visible()
        await expect(row(page, "news")).to_contain_text("ingest")


async def test_a_refused_or_overtaken_edit_saves_nothing_and_keeps_what_was_typed(page, plane):
    stream = {"name": "lobby", "namespace": "nowhere", "sources": [SOURCE], "dvr": {}}
    await declare(plane, streams=[stream])
    await visit(page, plane, "stream/lobby")
    dialog = await preview(page, "Backup copies", "99999999999")
    await expect(dialog.get_by_role("alert")).to_contain_text("Backup copies: is too large")
    await expect(dialog.get_by_role("button", name="Save")).to_be_disabled()
    await press(dialog, "Cancel")

    backups = page.get_by_label("Backup copies")
    await backups.fill("1")
    await declare(plane, streams=[stream | {"title": "Front hall"}])
    await expect(page.get_by_text("Front hall")).to_be_visible()
    await expect(backups).to_be_focused()
    await backups.press("Enter")
    await expect(row(dialog, "Backup copies")).to_have_text("Backup copies01")

    await declare(plane, streams=[stream | {"labels": ["indoor"], "dvr": {"backups": 2}}])
    await press(dialog, "Save")
    await expect(dialog.get_by_role("alert")).to_contain_text("Someone else edited this stream")
    await expect(row(dialog, "Backup copies")).to_have_text("Backup copies21")
    assert (await stored(plane, "lobby")).dvr.backups == 2
    await press(dialog, "Save")
    await expect(dialog).to_be_hidden()
    saved = await stored(plane, "lobby")
    assert (saved.dvr.backups, saved.labels) == (1, ["indoor"])


async def test_markup_shows_as_text_and_a_cameras_password_never_reaches_the_browser(page, plane):
    title = '<img src="/x" onerror="document.title=1"><b>Ворота</b> &amp; "門"'
    source = "rtsp://admin:hunter2@127.0.0.1:9/none"
    await declare(plane, streams=[{"name": "marked", "title": title, "namespace": "nowhere", "sources": [source]}])
    await visit(page, plane, "streams")
    await page.get_by_role("searchbox").fill('<B>ворота</b> "門"')
    await expect(page.get_by_text("1 stream", exact=True)).to_be_visible()
    await expect(page.get_by_text(title, exact=True)).to_be_visible()
    async with page.expect_response("**/api/stream?*") as answer:
        await page.get_by_role("link", name="marked").click()
    await expect(page.locator(".subtitle")).to_have_text(title)
    assert await page.locator("main img, .subtitle b").count() == 0
    assert "hunter2" not in await (await answer.value).text()

    await plane.inventory.inventory.DeleteStream(DeleteStreamRequest(name="marked"))
    await visit(page, plane, "stream/<i>marked</i>")
    await expect(page.get_by_role("alert")).to_contain_text("<i>marked</i>")


async def test_a_streamer_is_approved_limited_and_drained_from_its_page(page, plane):
    streamers = [{"name": "old"}, {"name": "fresh", "approved": False}]
    async with site(plane, "drain", streamers, [{"name": "dock-1"}, {"name": "dock-2"}]) as fleet:
        dialog = page.get_by_role("dialog")
        await visit(page, plane, "fleet?search=namespace:drain")
        await expect(row(page, "fresh")).to_contain_text("not approved")
        await page.get_by_role("link", name="fresh").click()
        await press(page, "Approve")
        await press(dialog, "Approve")
        await expect(page.get_by_text("not approved")).to_be_hidden()
        await press(await preview(page, "Stream limit", "1"), "Save")
        await expect(page.locator(".tile", has_text="Streams")).to_contain_text("0 / 1")

        await visit(page, plane, "streamer/old?tab=assignments")
        await expect(row(card(page, "Assignments"), "dock")).to_have_count(2)
        await press(page, "Drain")
        await expect(row(dialog, "old → fresh")).to_have_count(1)
        await press(dialog, "Drain")
        await expect(row(card(page, "Drain"), "dock")).to_contain_text("1 at the stream limit")

        await visit(page, plane, "streamer/fresh")
        await press(await preview(page, "Stream limit", ""), "Save")
        await expect(dialog).to_be_hidden()
        await visit(page, plane, "streamer/old")
        await expect(card(page, "Drain")).to_contain_text("Drained")
        assert set(fleet["fresh"].roles) == {"dock-1", "dock-2"}

        await press(page, "Uncordon")
        await press(dialog, "Uncordon")
        await expect(card(page, "Drain")).to_be_hidden()
        old = (await plane.inventory.inventory.GetStreamer(GetStreamerRequest(name="old"))).streamer
        assert (old.cordoned, old.draining) == (False, False)


async def test_a_stalled_drain_says_what_it_waits_for_and_goes_on_when_the_bad_target_is_cordoned(page, tmp_path):
    async with embedded(tmp_path, "--handover-timeout", "0.3s", "--moves-in-flight", "1") as plane:
        flags, cams = plane.client_flags, [{"name": "cam-1"}, {"name": "cam-2"}]
        async with site(plane, "", [{"name": "old"}], cams), site(plane, "", [{"name": "blind"}], []) as fleet:
            fleet["blind"].error = "<b>no route</b> to the camera"
            await visit(page, plane, "streamer/old?tab=assignments")
            await expect(row(card(page, "Assignments"), "live")).to_have_count(2)
            await declare(plane, [{"name": "old", "draining": True}])
            await visit(page, plane, "streamer/old")
            await expect(card(page, "Drain")).to_contain_text("stalled, with 1 role to follow")
            await expect(row(card(page, "Drain"), "cam-1")).to_contain_text(fleet["blind"].error)
            done = await run_headend("drain", "old", *flags)
            assert "cam-1 ingest old blind <b>no route</b> to the camera" in " ".join(done.stdout.split())
            assert (done.returncode, "`headend cordon blind`" in done.stderr) == (1, True)

            async with site(plane, "", [{"name": "good"}], []):
                await visit(page, plane, "streamer/blind")
                await press(page, "Cordon")
                await expect(row(page.get_by_role("dialog"), "cam-1")).to_contain_text("blind → good")
                await press(page.get_by_role("dialog"), "Cordon")
                await expect(page.get_by_role("dialog")).to_be_hidden()
                await visit(page, plane, "streamer/old")
                await expect(card(page, "Drain")).to_contain_text("Drained")
                assert await plane.layout() == {("cam-1", "good"): "ingest", ("cam-2", "good"): "ingest"}


async def test_lists_are_searched_and_paged_by_the_server(page, plane):
    await declare(plane, streams=[{"name": f"row-{n:02}", "namespace": "many", "disabled": True} for n in range(60)])
    await visit(page, plane, "streams")
    await page.get_by_role("searchbox").fill("namespace:many")
    await expect(page.get_by_text("60 streams")).to_be_visible()
    names = page.locator("td:first-child")
    for button, first, last in (("Next", 25, 50), ("Next", 50, 60), ("Previous", 25, 50)):
        await press(page, button)
        await expect(names).to_have_text([f"row-{n:02}" for n in range(first, last)])
    await page.get_by_role("searchbox").fill("row-07")
    await expect(names).to_have_text(["row-07"])


async def test_real_video_has_a_lane_for_each_machine_and_plays_live_and_from_the_archive(page, plane, tmp_path):
    async with Camera(tmp_path) as camera, Agent(tmp_path, "v1", plane) as one, Agent(tmp_path, "v2", plane) as two:
        stream = {"name": "real/cam", "sources": [camera.rtsp], "dvr": {"backups": 1}, "play_token": "t0ken"}
        await declare(plane, [{"name": "v1"}, {"name": "v2"}], [stream])
        for agent in (one, two):
            await agent.live("real/cam")
        await visit(page, plane, "stream/real/cam")
        await frames_advance(page)

        async def drawn():
            async with page.expect_response("**/api/timeline?*"):
                await press(page, "10 min")
            lanes = (page.get_by_role("img", name=f"Recordings on {name}") for name in ("v1", "v2", "all machines"))
            return all([await lane.locator("span").first.is_visible() for lane in lanes])

        await eventually(drawn)
        await eventually(lambda: time.time() - float(one.segments("real/cam")[0].stem.partition("-")[0]) > 8)
        await expect(page.locator(".recorded span")).not_to_have_count(0)
        await page.get_by_role("slider", name="Timeline").press("Home")
        await frames_advance(page)
        assert await shown_time(page)


@pytest.mark.long
async def test_an_alert_is_listed_and_found_by_its_kind_and_name(page, plane):
    await declare(plane, streams=[{"name": "alerted/cam", "namespace": "no-streamers", "sources": [SOURCE]}])
    await visit(page, plane, "alerts?kind=stream&search=alerted")
    down = row(card(page, "Alerts"), "1 stream down: alerted/cam: no streamer can take it")
    await expect(down).to_contain_text("stream down", timeout=60_000)
    await page.get_by_role("searchbox", name="Search alerts").fill("another")
    await expect(card(page, "Alerts")).to_contain_text("No alert on this page matches.")
    await plane.inventory.inventory.DeleteStream(DeleteStreamRequest(name="alerted/cam"))


async def test_a_streams_keys_are_rotated_from_its_page(page, plane):
    revision = await declare(plane, streams=[{"name": "rotated", "disabled": True}])
    await visit(page, plane, "stream/rotated")
    page.on("dialog", lambda dialog: dialog.accept())
    await press(page, "Rotate keys")
    await expect(page.get_by_text("The earlier keys work until")).to_be_visible()
    assert await declare(plane) > revision


async def test_an_operation_is_found_read_and_canceled(page, plane):
    stream = {"name": "never", "namespace": "nowhere", "sources": [SOURCE]}
    await submit(plane.inventory, "stream.create", "<b>saga</b>/1", stream=stream)
    await visit(page, plane, "operations?state=waiting")
    await expect(row(card(page, "Operations"), "<b>saga</b>/1")).to_contain_text("waiting for never to go live")
    await page.get_by_role("link", name="<b>saga</b>/1").click()
    page.on("dialog", lambda dialog: dialog.accept())
    await press(page, "Cancel operation")
    ending = row(card(page, "Responses"), "response.stream.create.canceled").locator("pre")
    await expect(ending).to_be_visible()
    assert f'\n    "saga": {2**70 + 1},\n' in (text := await ending.inner_text())
    assert simplejson.loads(text, use_decimal=True)["operationContext"] == CONTEXT


async def test_the_audit_log_is_searched_and_shows_notes_as_text(page, plane):
    await plane.inventory.inventory.CreateStream(CreateStreamRequest(stream={"name": "audited/door"}))
    hold = {"stream": "audited/door", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}, "note": "<b>case</b> 7"}
    await plane.inventory.inventory.CreateHold(CreateHoldRequest(hold=hold))
    await visit(page, plane, "audit")
    log = card(page, "Audit log")
    await page.get_by_label("Find records").fill("stream:audited/door")
    await expect(log.get_by_role("row")).to_have_count(3)
    await expect(row(log, "hold.create")).to_contain_text("note <b>case</b> 7")
    await press(page, "Streams")
    await expect(log.get_by_role("row")).to_have_count(2)
    await page.get_by_label("Find records").fill("camera:door")
    await expect(log).to_contain_text("must begin with one of who:")


async def test_a_large_preview_counts_each_move_once_and_a_save_that_has_become_harmful_asks_again(page, plane):
    streamers = [{"name": "old", "labels": ["hall"]}, {"name": "spare"}]
    streams = [{"name": f"hall/{n:03}", "labels": ["required_hall"]} for n in range(230)]
    async with site(plane, "harm", streamers, streams) as fleet:
        await eventually(lambda: len(fleet["old"].roles) == len(streams))

        async def label_spare(*labels):
            request = UpdateStreamerRequest(
                streamer={"name": "spare", "labels": labels}, update_mask={"paths": ["labels"]}
            )
            await plane.inventory.inventory.UpdateStreamer(request)

        await label_spare("hall")
        await visit(page, plane, "streamer/old")
        dialog = await preview(page, "Labels", "yard")
        await expect(dialog.get_by_text("old → spare")).to_have_count(200)
        await expect(dialog).to_contain_text("And 30 more changes.")

        await label_spare()
        await press(dialog, "Save")
        await expect(dialog).to_contain_text("would now do harm that its preview did not show")
        await expect(dialog).to_contain_text("hall/000 would stop")
        assert len(fleet["old"].roles) == len(streams)
        await press(dialog, "Save anyway")
        await eventually(lambda: not fleet["old"].roles)


async def test_history_shows_an_ingest_that_left_for_its_standby_as_a_move_with_its_cause(page, plane):
    streamers = [{"name": "first", "labels": ["x", "y"]}, {"name": "second", "labels": ["x"]}]
    stream = {"name": "film", "standby": True, "labels": ["required_x", "preferred_y"]}
    async with site(plane, "promote", streamers, [stream], knows_standby=True) as fleet:
        fleet["second"].reporter.update(hardware=Hardware(knows_standby=True))
        await eventually(lambda: fleet["second"].roles == {"film": "standby"})
        await declare(plane, [{"name": "first", "namespace": "promote"}])
        await visit(page, plane, "stream/film")
        await expect(row(card(page, "History"), "first → second")).to_contain_text("no longer fits")


async def test_the_pages_set_a_standby_show_whether_it_is_ready_and_warn_of_zones_and_small_disks(page, plane):
    streamers = [{"name": "main", "zone": "<rack>"}, {"name": "spare", "zone": "<rack>"}]
    async with site(plane, "spare", streamers, [{"name": "news", "dvr": {}}], knows_standby=True) as fleet:
        for streamer in fleet.values():
            streamer.reporter.update(hardware=Hardware(archive_disks=1, archive_gb=240, knows_standby=False))
        await visit(page, plane, "streamer/main")
        await expect(page.get_by_text("its disks hold about 5 days of what it records")).to_be_visible()

        await visit(page, plane, "stream/news")
        await page.get_by_label("Standby", exact=True).check()
        await press(page, "Preview")
        await press(page.get_by_role("dialog"), "Save")
        await expect(page.get_by_text(re.compile("standby is not ready.*agent that knows the role"))).to_be_visible()
        await visit(page, plane, "fleet")
        await expect(row(card(page, "Standbys that are not ready"), "news")).to_be_visible()

        fleet["spare"].reporter.update(hardware=Hardware(archive_disks=1, knows_standby=True))
        await expect(page.get_by_text("The zone <rack> holds both the ingest and the standby of news")).to_be_visible()
        await visit(page, plane, "stream/news")
        await expect(page.get_by_text("standby ready")).to_be_visible()

        await page.get_by_label("Standby", exact=True).uncheck()
        await press(page, "Preview")
        await expect(row(page.get_by_role("dialog"), "no longer called for")).to_contain_text("standby")
        await press(page.get_by_role("dialog"), "Save")
        await expect(page.get_by_text("standby ready")).to_be_hidden()
        assert not (await stored(plane, "news")).standby
