"""Reads ffmpeg's log: the tracks of its input, whether its output has begun, and its first error."""

import re
from dataclasses import dataclass

_LINE = re.compile(r"(?P<parts>(?:\[[^\]]*\] )*?)\[(?P<level>info|warning|error|fatal|panic)\] +(?P<text>.*)")
_PROGRAM = re.compile(r"Program (\d+)|No Program")
_TRACK = re.compile(r"Stream #0:(?P<index>\d+)\S*: (?P<kind>Video|Audio): (?P<codec>\w+)(?P<details>.*)")
_MEMORY_ADDRESS = re.compile(r" @ 0x[0-9a-f]+")
# What decoders say while they wait for their first keyframe.
_DECODER_NOISE = re.compile(r"\[(h264|hevc|mpeg2video|mjpeg|mp3float|NULL)[ \]]|Last message repeated")


@dataclass(frozen=True, slots=True)
class Track:
    """One video or sound track of the input."""

    index: int
    video: bool
    codec: str
    program: int | None
    known: bool  # whether enough of it came to tell its picture size or sample rate


class FfmpegLog:
    """Follows the log of one ffmpeg that was started with `arguments.LOGGING`."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.listed = False  # whether `tracks` is complete
        self.publishing = False
        self.error = ""  # the first, since later ones follow from it. It may hold secrets.
        self._program: int | None = None

    @property
    def programs(self) -> list[int]:
        """The numbers of the programmes that have video, in the input's order, or of all if none has."""
        tracks = [track for track in self.tracks if track.video] or self.tracks
        return list(dict.fromkeys(track.program for track in tracks if track.program))

    def read(self, line: str) -> None:
        if (parts := _LINE.fullmatch(line)) is None:
            return
        text = parts["text"]
        if parts["level"] not in ("info", "warning"):
            if not self.error and not _DECODER_NOISE.match(parts["parts"] + text):
                self.error = _MEMORY_ADDRESS.sub("", parts["parts"] + text)
        elif text.startswith("Stream mapping:"):
            self.listed = True
        elif text.startswith("Output #0"):
            self.listed, self.publishing, self.error = True, True, ""
        elif self.listed:
            return
        elif program := _PROGRAM.fullmatch(text):
            self._program = int(program[1] or 0) or None
        elif track := _TRACK.match(text):
            known = bool(re.search(r", [1-9]\d*(x\d+| Hz)", track["details"]))
            self.tracks.append(
                Track(int(track["index"]), track["kind"] == "Video", track["codec"], self._program, known)
            )
