"""The last step of an export: ffmpeg turns joined fragments into an ordinary MP4."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from headend.archive.errors import ExportError
from headend.archive.fmp4 import Header
from headend.programs.children import running_at_low_priority
from headend.programs.versions import ffmpeg_problem

# A G.711 camera is recorded as raw sound, which few players take in an MP4.
_RAW_SOUND = b"ipcm"


@dataclass(frozen=True, slots=True)
class Part:
    """One input of ffmpeg: a fragmented MP4 whose format does not change."""

    name: str
    header: Header
    filled: frozenset[int]  # the tracks that have samples
    seconds: float

    def tracks(self, kind: bytes) -> list[int]:
        """Return the numbers of the tracks of one kind, in the order in which ffmpeg counts them."""
        return [number for number, track in self.header.tracks.items() if track.kind == kind]


def find_ffmpeg() -> Path:
    if found := shutil.which("ffmpeg"):
        return Path(found).absolute()
    raise ExportError("ffmpeg is not on PATH: install it to export clips")


async def write_mp4(ffmpeg: Path, folder: Path, parts: Sequence[Part], output: str, tags: Mapping[str, str]) -> None:
    """Have ffmpeg join `parts` into `output`, with `tags` as its metadata. All names are of files in `folder`.

    The input format is forced, so that no input can point ffmpeg at anything else.
    """
    inputs = [word for part in parts for word in ("-protocol_whitelist", "file", "-f", "mp4", "-i", part.name)]
    codec_arguments = _copy(parts[0]) if len(parts) == 1 else _reencode(parts)
    metadata = [word for name, value in tags.items() for word in ("-metadata", f"{name}={value}")]
    container = [*metadata, "-movflags", "+faststart", "-f", "mp4"]
    arguments = ["-nostdin", "-v", "error", *inputs, *codec_arguments, *container, output]
    async with running_at_low_priority(str(ffmpeg), *arguments, folder=folder) as process:
        messages, _ = await process.communicate()
    if process.returncode:
        if problem := await ffmpeg_problem(str(ffmpeg)):
            raise ExportError(problem)
        last = "; ".join(messages.decode(errors="replace").splitlines()[-3:])
        raise ExportError(f"ffmpeg ended with status {process.returncode}: {last}")


def _copy(part: Part) -> list[str]:
    """Return the arguments that copy the tracks, and convert only raw sound."""
    arguments = ["-map", "0", "-c", "copy"]
    for index, number in enumerate(part.tracks(b"soun")):
        if part.header.tracks[number].codec == _RAW_SOUND:
            arguments += [f"-c:a:{index}", "aac"]
    return arguments


def _reencode(parts: Sequence[Part]) -> list[str]:
    """Return the arguments that encode all parts as H.264 at the largest picture size, with AAC.

    There are as many sound tracks as the part with the most has. A part that lacks picture or a sound track gets black
    or silence.
    """
    tracks = [track for part in parts for track in part.header.tracks.values()]
    pictures = [(track.width, track.height) for track in tracks if track.kind == b"vide"]
    sounds = max(len(part.tracks(b"soun")) for part in parts)
    width, height = (side + side % 2 for side in max(pictures, key=lambda size: size[0] * size[1], default=(0, 0)))
    fit = (
        f"scale={width}:{height}:force_original_aspect_ratio=decrease:force_divisible_by=2,"
        f"pad={width}:{height}:-1:-1,setsar=1,format=yuv420p"
    )
    filters, labels = [], ""
    for index, part in enumerate(parts):
        if pictures:
            source = f"[{index}:v:0]" if part.tracks(b"vide") else f"color=black:d={part.seconds:.6f},"
            filters.append(f"{source}{fit}[v{index}]")
            labels += f"[v{index}]"
        heard = {sound for sound, number in enumerate(part.tracks(b"soun")) if number in part.filled}
        for sound in range(sounds):
            source = f"[{index}:a:{sound}]" if sound in heard else f"anullsrc=d={part.seconds:.6f},"
            label = f"[a{index}_{sound}]"
            filters.append(f"{source}aresample=48000:async=1:first_pts=0,aformat=channel_layouts=stereo{label}")
            labels += label
    filters.append(f"{labels}concat=n={len(parts)}:v={int(bool(pictures))}:a={sounds}")
    video = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-fps_mode", "vfr", "-enc_time_base:v", "1:90000"]
    return ["-filter_complex", ";".join(filters), *(video if pictures else []), *(["-c:a", "aac"] if sounds else [])]
