"""The manifest of a clip: what the file is, where its video came from, and what it lacks."""

import hashlib
import json
from datetime import datetime
from pathlib import Path

from headend.archive.export import Clip
from headend.archive.timeline import Span, Stretch
from headend.archive.times import to_text


def manifest_text(stream: str, asked: Span, clip: Clip, file: Path, exported: datetime) -> str:
    """Return the manifest of an exported file, as JSON. It reads the whole file."""
    with file.open("rb") as video:
        digest, size = hashlib.file_digest(video, "sha256").hexdigest(), video.tell()
    manifest = {
        "stream": stream,
        "file": file.name,
        "bytes": size,
        "sha256": digest,
        **_range(asked),
        "export_time": to_text(exported),
        "reencoded": clip.reencoded,
        "sources": [{"streamer": stretch.streamer, **_range(stretch)} for stretch in clip.stretches],
        "gaps": [_range(gap) for gap in clip.gaps],
        "unreachable": dict(clip.unreachable),
    }
    return json.dumps(manifest, indent=2) + "\n"


def _range(span: Span | Stretch) -> dict[str, str]:
    return {"start": to_text(span.start), "end": to_text(span.end)}
