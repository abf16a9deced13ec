"""What a viewer does with the player, and sees in it. `within` is a page or a frame."""

from datetime import datetime

from playwright.async_api import expect

from tests.support.waiting import eventually

# A sum over the pixels that the video element shows. Media Source video never taints a canvas.
_PICTURE = """video => {
    if (video.readyState < 2 || !video.videoWidth) return null;
    const drawing = new OffscreenCanvas(80, 45).getContext("2d");
    drawing.drawImage(video, 0, 0, 80, 45);
    return drawing.getImageData(0, 0, 80, 45).data.reduce((sum, value) => (sum * 31 + value) | 0, 0);
}"""


def player(within):
    return within.locator("headend-player, headend-embed")


def message(within):
    return player(within).locator(".message")


async def frames_advance(within, timeout=60):
    """Waits until the player says that it plays, and has shown four different pictures."""
    await expect(player(within)).to_have_attribute("data-state", "playing", timeout=timeout * 1000)
    seen = set()

    async def several():
        seen.add(await within.locator("video").evaluate(_PICTURE))
        return len(seen - {None}) >= 4

    await eventually(several, timeout)


async def shown_time(within):
    """The time of the archive that the player shows, in Unix seconds, or None while it is live."""
    shown = await player(within).locator("time").evaluate_all("all => all.map(time => time.dateTime)")
    return datetime.fromisoformat(shown[0]).timestamp() if shown else None


async def plays_past(within, time):
    async def passed():
        return (await shown_time(within) or 0) > time

    await eventually(passed, 60)


async def point_at(within, time):
    """Where a time is on the timeline, in the page's coordinates."""
    timeline = within.get_by_role("slider", name="Timeline")
    await timeline.scroll_into_view_if_needed()
    start, end = [float(await timeline.get_attribute(f"aria-value{edge}")) for edge in ("min", "max")]
    box = await timeline.bounding_box()
    return box["x"] + box["width"] * (time - start) / (end - start), box["y"] + 10
