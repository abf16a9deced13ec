"""Tells what an HTTP answer holds, and rewrites HLS playlists and DASH manifests before ffmpeg sees them.

A rewritten one names only HTTP URLs, and only the best variant of each track, since ffmpeg would fetch them all.
"""

import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import PurePosixPath
from urllib.parse import urljoin, urlsplit
from xml.etree import ElementTree

SNIFF_BYTES = 1024
_TS_PACKET_BYTES = 188
_URI = re.compile(r'(?<=[:,])(\s*URI=)(?:"([^"]*)"?|([^,]*))')
_SCHEME = re.compile(r"\s*[^/?#]*:")
_DASH_URL_ATTRIBUTES = ("media", "initialization", "sourceURL", "index")
_SEGMENT_SUFFIXES = (".ts", ".m4s", ".mp4", ".m4a", ".m4v", ".aac", ".ac3", ".ec3", ".mp3")

Locate = Callable[[str], str]  # gives the URL under which ffmpeg is to ask for an http or https URL


class SourceError(Exception):
    """A source cannot be taken. The text says why, and holds no secret."""


class Content(StrEnum):
    """What an HTTP source sends. Each value is the name of ffmpeg's demuxer for it."""

    HLS = "hls"
    DASH = "dash"
    MPEGTS = "mpegts"
    MJPEG = "mjpeg"
    FLV = "flv"


def sniff(head: bytes) -> Content | None:
    """Tell the content from its first `SNIFF_BYTES`. Servers' content types and file names are too often wrong."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"#EXTM3U"):
        return Content.HLS
    if text.startswith(b"<"):
        return Content.DASH if re.search(rb"<(\w+:)?MPD\b", text) else None
    if head.startswith(b"FLV\x01"):
        return Content.FLV
    if any(head[start::_TS_PACKET_BYTES][:4] == b"GGGG" for start in range(_TS_PACKET_BYTES)):
        return Content.MPEGTS
    return Content.MJPEG if b"\xff\xd8\xff" in head else None


def rewrite_playlist(body: bytes, url: str, locate: Locate) -> bytes:
    """Rewrite the HLS playlist that was fetched from `url`. Raises SourceError."""
    lines = [line.strip() for line in re.split(r"[\r\n\0]", body.decode("utf-8-sig", errors="replace")) if line.strip()]
    variants = [at for at, line in enumerate(lines) if line.startswith("#EXT-X-STREAM-INF:")]
    if variants:
        lines = _best_variant(lines, variants)
    elif not any(line.startswith("#EXT-X-TARGETDURATION") for line in lines):
        raise SourceError("it is a list of channels and not a stream: give the URL of one channel, or import the list")
    suffix = ".m4s" if any(line.startswith("#EXT-X-MAP") for line in lines) else ".ts"

    def attribute(match: re.Match[str]) -> str:
        target = match[2] or match[3] or ""
        return match[0] if target.startswith("data:") else f'{match[1]}"{locate(_absolute(url, target))}"'

    def entry(line: str) -> str:
        target = locate(_absolute(url, line))
        # ffmpeg refuses a segment whose name has another ending. A fragment gives it one, and is never sent.
        return (
            target
            if variants or PurePosixPath(urlsplit(target).path).suffix in _SEGMENT_SUFFIXES
            else f"{target}#{suffix}"
        )

    return "".join(f"{_URI.sub(attribute, line) if line.startswith('#') else entry(line)}\n" for line in lines).encode()


def _best_variant(lines: list[str], variants: list[int]) -> list[str]:
    def bandwidth(at: int) -> int:
        found = re.search(r"[:,] *BANDWIDTH=(\d{1,12})", lines[at])
        return int(found[1]) if found else 0

    best = max(variants, key=bandwidth)
    group = re.search(r'[:,] *AUDIO=("[^"]*")', lines[best])
    media = [line for line in lines if line.startswith("#EXT-X-MEDIA:") and "TYPE=AUDIO" in line]
    sound = [line for line in media if group and f"GROUP-ID={group[1]}" in line]
    return ["#EXTM3U", *sound, lines[best], *[line for line in lines[best:] if not line.startswith("#")][:1]]


def rewrite_mpd(body: bytes, url: str, locate: Locate) -> bytes:
    """Rewrite the DASH manifest that was fetched from `url`. Raises SourceError."""
    try:
        root = ElementTree.fromstring(body.lstrip())
    except ElementTree.ParseError as error:
        raise SourceError(f"its DASH manifest is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for tracks in list(root.iter("AdaptationSet")):
        variants = tracks.findall("Representation")
        variants.sort(key=lambda variant: variant.get("bandwidth", "").zfill(20))
        for variant in variants[:-1]:
            tracks.remove(variant)
    _resolve(root, url, locate)
    rewritten: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return rewritten


def _resolve(element: ElementTree.Element, base: str, locate: Locate, depth: int = 0) -> None:
    """Leave an absolute BaseURL in each Representation and none elsewhere, and check every other URL."""
    if depth > 20:
        raise SourceError("its DASH manifest is nested too deeply")
    bases = [child for child in element if child.tag.lower() == "baseurl"]  # ffmpeg ignores the case
    if bases:
        base = _absolute(base, (bases[0].text or "").strip())
    for child in bases:
        element.remove(child)
    for name, value in element.items():
        if name.lower() in map(str.lower, _DASH_URL_ATTRIBUTES) and (_SCHEME.match(value) or value.startswith("//")):
            element.set(name, locate(_absolute(base, value)))
    for child in element:
        _resolve(child, base, locate, depth + 1)
    if element.tag.lower() == "representation":
        if _SCHEME.match(element.get("id", "")) and "/" in element.get("id", ""):
            _absolute(base, element.get("id", ""))  # a template can make a URL of it
        templated = not bases or base.endswith("/")
        element.insert(0, own := ElementTree.Element("BaseURL"))
        own.text = locate(urljoin(base, ".") if templated else base)


def _absolute(base: str, reference: str) -> str:
    try:
        parts = urlsplit(url := urljoin(base, reference))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise SourceError("its playlist or manifest names something that is not an HTTP URL")
