"""Subtitles as lists of cues: reading SubRip, moving cues along a timeline, and writing SubRip and WebVTT."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

_TIME = r"(\d+):(\d\d):(\d\d),(\d{3})"
_HEAD = re.compile(rf"^\d+\n{_TIME} --> {_TIME}.*\n", re.MULTILINE)
_OTHER_STYLES = re.compile(r"</?font\b[^<>]*>|\{\\[^{}]*\}")
_ESCAPED_STYLE = re.compile(r"&lt;(/?[biu])&gt;")


@dataclass(frozen=True, slots=True)
class Cue:
    """A text, and when it is shown, in milliseconds. Its only markup is `<b>`, `<i>` and `<u>`."""

    start: int
    end: int
    text: str


def read_subrip(text: str) -> list[Cue]:
    """Reads SubRip as ffmpeg writes it."""
    parts, cues = _HEAD.split(text), []
    for at in range(1, len(parts), 9):
        lines = [line for line in _OTHER_STYLES.sub("", parts[at + 8]).splitlines() if line.strip()]
        cues.append(Cue(_milliseconds(parts[at : at + 4]), _milliseconds(parts[at + 4 : at + 8]), "\n".join(lines)))
    return [cue for cue in cues if cue.text]


def moved(cues: Iterable[Cue], start: float, end: float, to: float = 0) -> list[Cue]:
    """Returns what is shown from `start` to `end` seconds, on a timeline where that stretch begins at `to`."""
    first, last, shift = round(start * 1000), round(end * 1000), round(to * 1000) - round(start * 1000)
    cut = (Cue(max(cue.start, first) + shift, min(cue.end, last) + shift, cue.text) for cue in cues)
    return [cue for cue in cut if cue.start < cue.end]


def subrip(cues: Sequence[Cue]) -> str:
    """Writes SubRip. Cues that overlap are shown together, since an MP4 holds only one at a time."""
    starting, written = defaultdict(list), []
    for cue in cues:
        starting[cue.start].append(cue)
    shown: list[Cue] = []
    for start, end in pairwise(sorted({time for cue in cues for time in (cue.start, cue.end)})):
        if shown := [cue for cue in (*shown, *starting[start]) if cue.end > start]:
            written.append(f"{_time(start, ',')} --> {_time(end, ',')}\n" + "\n".join(cue.text for cue in shown))
    return "".join(f"{number}\n{text}\n\n" for number, text in enumerate(written, 1))


def webvtt(cues: Iterable[Cue]) -> str:
    """Writes WebVTT, in which any other markup in a cue stays text."""
    blocks = ["WEBVTT"]
    for cue in cues:
        text = _ESCAPED_STYLE.sub(r"<\1>", html.escape(cue.text, quote=False))
        blocks.append(f"{_time(cue.start, '.')} --> {_time(cue.end, '.')}\n{text}")
    return "\n\n".join(blocks) + "\n"


def most_at_once(cues: Iterable[Cue]) -> int:
    most = shown = 0
    for _, step in sorted(edge for cue in cues for edge in ((cue.start, 1), (cue.end, -1))):
        most = max(most, shown := shown + step)
    return most


def _milliseconds(parts: Sequence[str]) -> int:
    hours, minutes, seconds, rest = map(int, parts)
    return ((hours * 60 + minutes) * 60 + seconds) * 1000 + rest


def _time(milliseconds: int, point: str) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{rest:03}"
