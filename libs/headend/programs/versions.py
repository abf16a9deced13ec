"""Tells whether the installed ffmpeg and MediaMTX are of versions that Headend works with."""

import asyncio
import logging
import re
from contextlib import closing
from pathlib import Path

from headend.programs.children import Children

# That of ffmpeg 5.1. A build from git has no release number, but its libraries have theirs.
_OLDEST_LIBAVFORMAT = (59, 27)
_OLDEST_MEDIAMTX, _NEWEST_MEDIAMTX = (1, 17), (1, 18)
_ANSWER_SECONDS = 20.0
log = logging.getLogger(__name__)


async def ffmpeg_problem(program: str) -> str:
    """Return why this ffmpeg or ffprobe is not supported, or "" if it is, or does not tell its version."""
    answer = await _answer(program, "-version")
    if not (library := re.search(r"^libavformat +(\d+)\. *(\d+)", answer, re.MULTILINE)):
        log.warning("cannot tell the version of %s, which says: %.200s", program, answer or "nothing")
        return ""
    if (int(library[1]), int(library[2])) >= _OLDEST_LIBAVFORMAT:
        return ""
    release = re.search(r" version (\S+)", answer)
    return f"{program} is {f'version {release[1]}' if release else 'too old'}: install ffmpeg 5.1 or later"


async def mediamtx_problem(program: str) -> str:
    """Return why this MediaMTX is not supported, or "" if it is, or if nothing tells its version.

    It is never started as a server, since a version that is too new would listen on every interface.
    """
    release = re.search(r"^v?(\d+)\.(\d+)\.\d+", await _answer(program, "--version"), re.MULTILINE)
    if release and (version := (int(release[1]), int(release[2]))) != (0, 0):
        found = "" if _OLDEST_MEDIAMTX <= version <= _NEWEST_MEDIAMTX else f"version {release[0].lstrip('v')}"
    else:
        found = await asyncio.to_thread(_unsupported_build, Path(program))
    return found and f"{program} is {found}: install MediaMTX 1.17 or 1.18"


def _unsupported_build(program: Path) -> str:
    """Judge a build that calls itself v0.0.0, as conda-forge's does, by the JSON fields that Go compiled into it."""
    try:
        contents = program.read_bytes()
    except OSError:  # a program may be run without being readable
        contents = b""
    if b'json:"rtspAddress' not in contents:
        log.warning("cannot tell the version of %s; the agent needs MediaMTX 1.17 or 1.18", program)
        return ""
    if b'json:"moq' in contents:
        return "version 1.19 or later"
    return "" if b'json:"inboundBytes' in contents else "older than version 1.17"


async def _answer(*command: str) -> str:
    """Return what a command prints, or why it printed nothing."""
    try:
        with closing(Children()) as children:
            async with children.running(*command) as process, asyncio.timeout(_ANSWER_SECONDS):
                return (await process.communicate())[0].decode(errors="replace").strip()
    except OSError as error:  # which includes a time-out
        return error.strerror or ""
