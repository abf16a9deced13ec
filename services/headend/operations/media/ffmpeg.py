"""Runs ffmpeg and ffprobe in a run's scratch folder, on files that anyone may have written.

All media goes through `reading`, under a name of ours, and nothing of a request but numbers and checked language tags
reaches a command line.
"""

import re
import shutil
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from headend.operations.errors import Code, OperationError
from headend.programs.children import lines, running_at_low_priority
from headend.programs.versions import ffmpeg_problem

# Formats that hold all their media themselves. Playlists, concat lists, image sequences and the like name other files
# or URLs, and are left out. So can a QuickTime file, but ffmpeg follows that only when told to.
_FORMATS = "mov,matroska,mpegts,mpeg,mxf,avi,flv,asf,ogg,dv,wav,aiff,flac,mp3,aac,ac3,eac3"
_REFUSED_FORMAT = "Format not on whitelist"
_PROGRESS = re.compile(r"(\w+)=(.*)")
_LOG_PREFIX = re.compile(r"\[[^]]* @ 0x[0-9a-f]+\] *")
_MAX_ERROR_LINES = 10
_INTERRUPTED = 255  # a supervisor may signal every process of a service at once


def reading(name: str) -> list[str]:
    """Returns the arguments that open a local file as an input, in one of the allowed formats."""
    return ["-protocol_whitelist", "file", "-format_whitelist", _FORMATS, "-i", name]


@dataclass(frozen=True, slots=True)
class Workspace:
    """A folder in which ffmpeg and ffprobe run. `alive` is called whenever they make progress."""

    folder: Path
    alive: Callable[[], None]

    async def ffprobe(self, *arguments: str, failure: str) -> None:
        await self._run("ffprobe", arguments, failure, None)

    async def ffmpeg(
        self, *arguments: str, failure: str, reached: Callable[[float], Awaitable[None]] | None = None
    ) -> float:
        """Runs ffmpeg, and returns the seconds that it wrote.

        `reached` gets that figure as it grows, and `failure` begins the message of an error.
        """
        return await self._run("ffmpeg", ["-nostdin", "-progress", "pipe:1", *arguments], failure, reached)

    async def _run(
        self, name: str, arguments: Sequence[str], failure: str, reached: Callable[[float], Awaitable[None]] | None
    ) -> float:
        error_lines: deque[str] = deque(maxlen=_MAX_ERROR_LINES)
        progress: dict[str, str] = {}
        command = [_program(name), "-v", "error", *arguments]
        async with running_at_low_priority(*command, folder=self.folder) as process:
            async for line in lines(process):
                if not (entry := _PROGRESS.fullmatch(line)):
                    error_lines.append(_LOG_PREFIX.sub("", line))
                elif entry[1] in ("frame", "out_time_us") and progress.get(entry[1]) != entry[2]:
                    progress[entry[1]] = entry[2]
                    self.alive()
                    if reached:
                        await reached(_seconds_in(progress))
            if status := await process.wait():
                error = _error(name, status, failure, list(error_lines))
                if error.code is Code.BAD_MEDIA and (problem := await ffmpeg_problem(command[0])):
                    raise OperationError(Code.UNSUPPORTED, f"the worker's {problem}")
                raise error
        self.alive()
        return _seconds_in(progress)


def _program(name: str) -> str:
    if (program := shutil.which(name)) is None:
        raise OperationError(Code.UNSUPPORTED, f"{name} is not on the worker's PATH: install ffmpeg")
    return str(Path(program).absolute())


def _seconds_in(progress: Mapping[str, str]) -> float:
    text = progress.get("out_time_us", "")
    return int(text) / 1e6 if text.isdecimal() else 0.0


def _error(name: str, status: int, failure: str, error_lines: Sequence[str]) -> OperationError:
    output = "\n".join(error_lines)
    if "No space left on device" in output:
        return OperationError(Code.UNAVAILABLE, "the worker's disk is full", error_lines)
    if missing := re.search(r"^(Unknown encoder|No such filter):? '\w+'", output, re.MULTILINE):
        return OperationError(Code.UNSUPPORTED, f"the worker's ffmpeg cannot do this: {missing[0]}")
    if _REFUSED_FORMAT in output:
        why = "its format is not one that is read. Playlists, and other files that name further files, never are"
        return OperationError(Code.BAD_MEDIA, f"{failure}: {why}", [f"formats that are read: {_FORMATS}"])
    if status < 0 or (status == _INTERRUPTED and not error_lines):
        return OperationError(Code.UNAVAILABLE, f"{name} was stopped by a signal", error_lines)
    cause = error_lines[0] if error_lines else f"{name} ended with status {status}"
    return OperationError(Code.BAD_MEDIA, f"{failure}: {cause}", error_lines)
