"""The field that a column's heading stands for."""

import unicodedata

from headend.model.errors import near_match

_SPELLINGS = {
    "name": ("stream name",),
    "title": ("camera", "camera name", "camera title", "channel name", "channel title", "display name"),
    "source": ("sources", "url", "uri", "link", "rtsp", "rtsp url", "rtsp link", "stream url", "source url",
               "camera url", "main url", "main stream", "main stream url", "url 1", "source 1"),
    "backup_source": ("backup url", "fallback url", "url 2", "source 2"),
    "username": ("user", "login"),
    "password": ("pass", "pwd"),
    "namespace": (),
    "labels": ("label", "tags", "tag"),
    "group": ("groups", "group title", "category"),
    "disabled": (),
    "enabled": ("active",),
    "priority": (),
    "dvr": ("record", "recording"),
    "dvr.retention": ("retention", "keep"),
    "retention_days": ("days", "archive days", "dvr days", "keep days"),
    "retention_hours": ("archive hours", "dvr hours"),
    "dvr.backups": ("backups", "backup copies"),
    "bitrate_kbps": ("bitrate", "kbps"),
    "cpu_percent": (),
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
}  # fmt: skip
_LONGEST = 100

FIELDS = tuple(_SPELLINGS)


def folded(heading: str) -> str:
    """Normalises a heading for comparison, by dropping case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", heading[:_LONGEST]).casefold()))


USUAL_HEADINGS = {folded(heading): field for field, others in _SPELLINGS.items() for heading in (field, *others)}


def nearest_field(heading: str) -> str | None:
    return USUAL_HEADINGS.get(near_match(folded(heading), USUAL_HEADINGS) or "")
