"""Tells a link to a page of a video site from the address of a stream. Some players open such pages; no agent does."""

import re

_SITES = (
    "youtube.com", "youtu.be", "youtube-nocookie.com", "twitch.tv", "vimeo.com", "dailymotion.com", "dai.ly",
    "facebook.com", "fb.watch", "instagram.com", "tiktok.com", "kick.com", "rumble.com", "odysee.com", "ok.ru",
    "vk.com", "vkvideo.ru", "rutube.ru", "bilibili.com", "nicovideo.jp",
)  # fmt: skip
_LINK = re.compile(
    rf"https?://(?:[\w-]+\.)*({'|'.join(map(re.escape, _SITES))})(?::[0-9]+)?(?:(/[^?#]*)|(?=[?#]|$))", re.IGNORECASE
)
_MEDIA = (".m3u8", ".mpd", ".ts", ".mp4", ".flv")


def video_site(url: str) -> str:
    """Returns the site of which the URL is a page, or ""."""
    link = _LINK.match(url)
    return link[1].lower() if link and not (link[2] or "").lower().endswith(_MEDIA) else ""
