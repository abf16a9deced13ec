"""Adding, editing, importing and deleting, in a browser."""

import pytest
from playwright.async_api import expect

from headend.console.settings import setting_paths
from headend.v1.inventory_pb2 import GetStreamerRequest, GetStreamRequest, ListStreamersRequest, ListStreamsRequest
from headend.v1.stream_pb2 import Stream
from tests.console.driving import SOURCE, press, preview, row
from tests.support.video import Agent, Camera, declare

pytestmark = pytest.mark.asyncio(loop_scope="module")

PHONE = {"width": 360, "height": 740}


async def visit(page, plane, place):
    await page.goto(f"http://{plane.inventory.http}/#/{place}")
    return page.get_by_role("dialog")


async def stored(plane, name):
    return (await plane.inventory.inventory.GetStream(GetStreamRequest(name=name))).stream


async def listed(plane, prefix):
    return (await plane.inventory.inventory.ListStreams(ListStreamsRequest(filter=f"name={prefix}*"))).streams


def field(page, label):
    return page.get_by_label(label, exact=True)


async def confirm(dialog, verb):
    await press(dialog, verb)
    await expect(dialog).to_be_hidden()


async def fits(page):
    return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_two_editors_lose_nothing_and_a_save_whose_answer_was_lost_is_repeated(page, plane):
    sources = [f"rtsp://admin:{password}@127.0.0.1:9/{password}" for password in ("one", "two")]
    stream = {"name": "shared", "sources": sources, "play_token": "s3cret"}
    await declare(plane, streams=[stream | {"labels": ["old"]}])
    dialog = await visit(page, plane, "stream/shared")

    await field(page, "Labels").fill("old, alice")
    await declare(plane, streams=[stream | {"labels": ["old", "bob"], "title": "By Bob"}])
    await expect(field(page, "Title")).to_have_value("By Bob")
    await field(page, "Labels").press("Enter")
    await expect(dialog).to_contain_text("Someone else edited this stream since you began")
    await confirm(dialog, "Save")
    await expect(field(page, "Labels")).to_have_value("old, bob, alice")

    for text in ("old, bob, alice, x", "old, bob, alice"):
        await field(page, "Labels").fill(text)
    await declare(plane, streams=[stream | {"labels": ["carol"]}])
    await expect(field(page, "Labels")).to_have_value("carol")
    await press(page, "Move up source 2")
    await press(page, "Preview")

    async def lose_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/api/save", lose_answer, times=1)
    await expect(dialog).to_contain_text("with another password and path")
    await expect(dialog).not_to_contain_text("Someone else")
    await press(dialog, "Save")
    await expect(dialog.get_by_role("alert")).to_contain_text("may or may not be saved")
    await press(dialog, "Cancel")
    await press(page, "Preview")
    await confirm(dialog, "Save")
    saved = await stored(plane, "shared")
    assert (saved.labels, saved.sources, saved.play_token) == (["carol"], sources[::-1], "s3cret")

    await field(page, "Source 2").fill("rtsp://admin:***@127.0.0.1:9/***")
    await preview(page, "Labels", "carol required_")
    await expect(dialog.get_by_role("alert")).to_contain_text("Source 2: still has ***")
    await expect(dialog.get_by_role("alert")).to_contain_text("Labels (“required_”): ")
    await page.keyboard.press("Escape")
    await expect(field(page, "Labels")).to_have_attribute("aria-invalid", "true")


@pytest.mark.long
async def test_a_stream_with_every_setting_and_a_streamer_are_added_and_deleted_on_a_phone(page, plane):
    await page.set_viewport_size(PHONE)
    dialog = await visit(page, plane, "streams")
    await page.get_by_role("link", name="Add stream").click()
    for title in ("Access", "Source options", "Channel list", "Placement"):
        await page.locator("summary", has_text=title).press("Enter")
    for label in ("Disabled", "Record", "Transcode", "Private", "Standby"):
        await field(page, label).press("Space")
    title = '<img src="/x"><b>門</b>'
    typed = {
        "Name": "all/set",
        "Title": title,
        "Source 1": SOURCE,
        "Namespace": "far",
        "Labels": "a b",
        "Keep recordings for": "36h",
        "Backup copies": "1.000",
        "Width": "640",
        "Height": "360",
        "Video bitrate, kbit/s": "900",
        "Sound bitrate, kbit/s": "64",
        "Frames per second": "25",
        "Play token": "t",
        "Publish key": "k",
        "Programme number": "7",
        "User agent": "UA",
        "Referer": "http://a/",
        "Certificate fingerprint": "ab" * 32,
        "Channel number": "7.1",
        "Channel group": "News",
        "Programme guide ID": "n.1",
        "Logo address": "http://a/l.png",
        "Priority": "-1",
        "Expected bitrate, kbit/s": "1000",
        "Expected CPU, %": "2.5",
    }
    for label, text in typed.items():
        await field(page, label).fill(text)
    chosen = {"When the disk is full": "Overwrite the oldest", "Encode on": "GPU", "Video codec": "H.265"}
    chosen |= {"RTSP transport": "UDP", "When there is no room": "Move other streams"}
    for label, option in chosen.items():
        await field(page, label).select_option(label=option)
    await press(page, "Preview")
    await expect(field(page, "Backup copies")).to_be_focused()
    await expect(page.get_by_text("Backup copies: must be digits alone")).to_be_visible()
    await preview(page, "Backup copies", "1")
    await expect(row(dialog, "Title")).to_contain_text(title)
    assert await fits(page)
    await confirm(dialog, "Add")
    await expect(page.get_by_role("heading", name="all/set")).to_be_visible()
    saved = await stored(plane, "all/set")
    given = {each.name for each, _ in saved.ListFields()}
    for group in ("dvr", "transcode", "source_options", "channel"):
        given |= {f"{group}.{each.name}" for each, _ in getattr(saved, group).ListFields()}
    assert set(setting_paths(Stream.DESCRIPTOR)) - given == {"transcode.renditions"}
    for label, text in (typed | {"Keep recordings for": "1d12h", "Labels": "a, b", "Backup copies": "1"}).items():
        if label not in ("Name", "Source 1"):
            await expect(field(page, label)).to_have_value("***" if label in ("Play token", "Publish key") else text)

    await press(page, "Add rendition")
    for key in (*"360", "Tab", *"700", "Enter"):
        await page.keyboard.press(key)
    await expect(dialog.get_by_role("alert")).to_contain_text("Width: cannot be set together with renditions")
    await press(dialog, "Cancel")
    assert await fits(page)
    for label in ("Width", "Height", "Video bitrate, kbit/s"):
        await field(page, label).fill("")
    await field(page, "Record").uncheck()
    await press(page, "Preview")
    await expect(row(dialog, "Renditions")).to_contain_text("360 pixels at 700 kbit/s")
    await dialog.get_by_role("button", name="Save").click()
    await expect(dialog).to_be_hidden()
    saved = await stored(plane, "all/set")
    assert [(each.height, each.video_kbps) for each in saved.transcode.renditions] == [(360, 700)]
    assert (saved.HasField("dvr"), saved.transcode.HasField("width"), saved.play_token) == (False, False, "t")
    await press(page, "Delete stream")
    await confirm(dialog, "Delete")
    assert not await listed(plane, "all/")

    await visit(page, plane, "fleet")
    await page.get_by_role("link", name="Add streamer").click()
    await field(page, "Kind").select_option("KIND_DVR")
    await preview(page, "Name", "no spaces")
    await expect(dialog.get_by_role("alert")).to_contain_text("Name: ")
    await press(dialog, "Cancel")
    await confirm(await preview(page, "Name", "vault"), "Add")
    vault = (await plane.inventory.inventory.GetStreamer(GetStreamerRequest(name="vault"))).streamer
    assert (vault.kind, vault.approved) == (2, True)
    await press(page, "Delete streamer")
    await confirm(dialog, "Delete")
    assert not (await plane.inventory.inventory.ListStreamers(ListStreamersRequest(filter="name=vault"))).streamers


@pytest.mark.long
async def test_a_playlist_is_imported_and_its_streams_are_labelled_disabled_and_deleted_together(page, plane):
    entries = [f"#EXTINF:-1,<b>Zürich</b> {n}\r\n{SOURCE}/{n}\r\n" for n in range(30)]
    playlist = "".join(["#EXTM3U\r\n", *entries, "#EXTINF:-1,Bad\r\nftp://x/y\r\n"]).encode("cp1252")
    dialog = await visit(page, plane, "import")
    await field(page, "File").set_input_files({"name": "big.csv", "mimeType": "text/csv", "buffer": b"x" * 750_001})
    await press(page, "Preview")
    await expect(page.get_by_role("alert")).to_contain_text("larger than 750,000 bytes")
    await field(page, "File").set_input_files({"name": "tv.m3u", "mimeType": "text/plain", "buffer": playlist})
    await field(page, "Shared settings").fill("namespace=far\n\ndvr.retention=2d")
    await preview(page, "Name prefix", "tv/")
    await expect(dialog.get_by_role("alert")).to_contain_text("give its encoding: “Encoding” cp1252")
    await press(dialog, "Cancel")
    await field(page, "Encoding").select_option("cp1252")
    await press(page, "Preview")
    await expect(dialog.get_by_role("alert")).to_contain_text("“Skip invalid entries” imports the other 30")
    await press(dialog, "Cancel")
    await field(page, "Skip invalid entries").check()
    await press(page, "Preview")
    for text in ("30 new streams", "Skipped 1 line", "<b>Zürich</b> 29"):
        await expect(dialog).to_contain_text(text)
    await confirm(dialog, "Import")
    await expect(page.get_by_text("30 streams")).to_be_visible()

    for action, verb in (("Add labels", "Save"), ("Disable", "Disable")):
        await field(page, "Select this page").press("Space")
        await press(page, "Select all 30")
        await expect(page.get_by_text("30 selected")).to_be_visible()
        await field(page, "Labels").fill("tv")
        await press(page, action)
        await confirm(dialog, verb)
    streams = await listed(plane, "tv/")
    assert [(each.labels, each.disabled, each.namespace) for each in streams] == [(["tv"], True, "far")] * 30
    await page.set_viewport_size(PHONE)
    await field(page, "Select this page").check()
    await field(page, f"Select {streams[0].name}").uncheck()
    assert await fits(page)
    await press(page, "Delete")
    await expect(dialog.get_by_role("heading").first).to_have_text("Delete 24 streams")
    await confirm(dialog, "Delete")
    assert [each.name for each in await listed(plane, "tv/")] == [each.name for each in [streams[0], *streams[25:]]]


@pytest.mark.long
async def test_a_source_is_tested_before_it_is_saved_also_when_a_part_of_it_is_masked(page, plane, tmp_path):
    async with Camera(tmp_path) as camera, Agent(tmp_path, "tester", plane) as agent:
        moved = f"rtsp://127.0.0.1:9/{camera.rtsp.split('/', 3)[3]}"
        streams = [{"name": "up", "sources": [camera.rtsp]}, {"name": "moved", "sources": [moved]}]
        await declare(
            plane, [{"name": "tester", "namespace": "lab"}], [each | {"namespace": "lab"} for each in streams]
        )
        await agent.live("up")
        await visit(page, plane, "stream/moved")
        result = page.locator(".source-test")
        await press(page, "Test source")
        await expect(result.get_by_role("alert")).to_contain_text("refused")
        await field(page, "Source 1").fill(f"rtsp://{camera.rtsp.split('/')[2]}/***")
        await expect(result).to_be_empty()
        await press(page, "Test source")
        await expect(result).to_contain_text("Video: H.264")
        assert await result.get_by_role("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        assert (await stored(plane, "moved")).sources == [moved]
