"""Adds the routes through which viewers play, list and download the archive."""

from collections.abc import Mapping
from pathlib import Path

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.viewing.clips import ClipRoute
from headend.agent.viewing.component import Viewing
from headend.agent.viewing.downloads import Downloads
from headend.agent.viewing.hls import ArchiveHls
from headend.agent.viewing.requests import Admission
from headend.agent.viewing.sound import SoundEncoder
from headend.agent.viewing.timeline import TimelineRoute
from headend.programs.children import Children


def add_playback(
    viewing: Viewing,
    streams: Mapping[str, DesiredStream],
    ffmpeg: str,
    children: Children,
    data: Path,
    downloads: Downloads | None = None,
) -> None:
    """`streams` is changed in place as the config changes, and `data` is the agent's data folder."""
    admission = Admission(viewing, streams)
    hls = ArchiveHls(viewing.reader, admission, SoundEncoder(ffmpeg, children))
    viewing.add_route("archive.m3u8", hls.playlist)
    viewing.add_route("init.mp4", hls.header)
    viewing.add_route("segment.m4s", hls.segment)
    viewing.add_route("timeline.json", TimelineRoute(viewing.reader, admission).answer)
    viewing.add_route("clip.mp4", ClipRoute(viewing.reader, admission, data / "clips-in-progress", downloads).answer)
