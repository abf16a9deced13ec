"""The field that a column's heading stands for."""

import re
import unicodedata
from functools import lru_cache

from headend.model.errors import near_match

_SPELLINGS = {
    "name": ("stream name",),
    "title": ("camera", "camera name", "camera title", "channel name", "channel title", "display name"),
    "source": ("sources", "url", "uri", "link", "rtsp", "rtsp url", "rtsp link", "stream url", "source url",
               "camera url", "main url", "main stream", "main stream url"),
    "backup_source": ("backup url", "fallback url", "fallback source"),
    "protocol": ("scheme",),
    "host": ("hostname", "ip", "ip address", "ip addr", "camera ip", "host ip", "ip host", "ipv4", "address"),
    "port": ("rtsp port",),
    "path": ("rtsp path", "stream path", "url path"),
    "username": ("user", "login"),
    "password": ("pass", "pwd"),
    "namespace": (),
    "labels": ("label", "tags", "tag"),
    "group": ("groups", "group title", "category"),
    "disabled": (),
    "enabled": ("active",),
    "priority": (),
    "preemption": (),
    "standby": (),
    "dvr": ("record", "recording"),
    "dvr.retention": ("retention", "keep"),
    "retention_days": ("days", "archive days", "dvr days", "keep days", "retention d"),
    "retention_hours": ("archive hours", "dvr hours", "keep hours", "retention h"),
    "retention_minutes": ("archive minutes", "dvr minutes", "keep minutes", "retention min", "retention mins"),
    "retention_seconds": ("archive seconds", "dvr seconds", "keep seconds", "retention s", "retention sec",
                          "retention secs", "retention in seconds", "dvr retention seconds"),
    "dvr.backups": ("backups", "backup copies"),
    "bitrate_kbps": ("bitrate", "kbps"),
    "cpu_percent": (),
    "private": (),
    "play_token": (),
    "publish_key": (),
    "transcode": (),
    "transcode.device": (),
    "transcode.video_codec": (),
    "transcode.video_kbps": (),
    "transcode.audio_kbps": (),
    "transcode.width": (),
    "transcode.height": (),
    "transcode.fps": (),
    "transcode.renditions": (),
    "source_options.user_agent": ("user agent", "http user agent"),
    "source_options.referer": ("referer", "referrer", "http referer", "http referrer"),
    "source_options.rtsp_transport": ("rtsp transport",),
    "source_options.program": (),
    "source_options.tls_fingerprint": ("tls fingerprint",),
    "channel.id": ("tvg id",),
    "channel.number": ("tvg chno",),
    "channel.logo_url": ("tvg logo",),
    "channel.group": (),
}  # fmt: skip
_LONGEST = 100

FIELDS = tuple(_SPELLINGS)
ADDRESS_PARTS = ("protocol", "host", "port", "path")

_NUMBERED_HEADING = re.compile(r"([a-z]+)([0-9]{1,3})(?:url)?")
_SOURCE_FIELD = re.compile(r"(backup_)?source(?:_([0-9]{1,3}))?")


def folded(heading: str) -> str:
    """Normalises a heading for comparison, by dropping case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", heading[:_LONGEST]).casefold()))


USUAL_HEADINGS = {folded(heading): field for field, others in _SPELLINGS.items() for heading in (field, *others)}


def usual_field(heading: str) -> str:
    """Returns the field of a folded heading, such as `source_3` for `url3`, or "" if it is unknown."""
    if numbered := _NUMBERED_HEADING.fullmatch(heading):
        field = "backup_source" if numbered[1] in ("backup", "fallback") else USUAL_HEADINGS.get(numbered[1], "")
        if source_rank(field):
            return f"{field}_{int(numbered[2])}"
    return USUAL_HEADINGS.get(heading, "")


@lru_cache(maxsize=4096)
def source_rank(field: str) -> tuple[int, int] | None:
    """Returns where a column's URLs come among a row's sources, or None for a field that holds none."""
    if not (parts := _SOURCE_FIELD.fullmatch(field)):
        return None
    if parts[1]:  # the first backup is the second source
        return (int(parts[2]) + 1, 2) if parts[2] else (2, 0)
    return (int(parts[2]), 1) if parts[2] else (0, 0)


def nearest_field(heading: str) -> str | None:
    return USUAL_HEADINGS.get(near_match(folded(heading), USUAL_HEADINGS) or "")
