"""Makes a thumbnail, and sprite sheets with the WebVTT that says which part of a sheet shows which time."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from urllib.parse import quote

from headend.operations.errors import Code, OperationError
from headend.operations.media.encoding import LENGTH_TOLERANCE_SECONDS, PREROLL_SECONDS, into_bt709
from headend.operations.media.ffmpeg import Workspace, reading
from headend.operations.media.hdr import tone_mapping, write_table
from headend.operations.media.planning import Cut
from headend.operations.media.presets import Preset, fitted
from headend.operations.media.profiles import Sprites

MAX_TILES = 10_000

_USUAL_TILES = 100
_SHORTEST_USUAL_MS = 1_000
_OPENING = 0.1  # the part of a film that is taken for titles
_SEARCH_SECONDS = 60
_NOT_BLACK = "blackframe=amount=0,metadata=select:key=lavfi.blackframe.pblack:value=95:function=less"
_ONE_STILL = ("-frames:v", "1", "-update", "1", "still.png")
_JPEG = ("-c:v", "mjpeg", "-pix_fmt", "yuvj420p", "-q:v", "3")

Progress = Callable[[float], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Still:
    """One file that is made: an image, or the WebVTT, which has no size."""

    name: str  # of its blob
    file: str  # in the workspace
    width: int = 0
    height: int = 0


class Stills:
    """The stills that a transform makes of some cuts. `files` is known before any is made. Raises OperationError."""

    def __init__(self, preset: Preset, cuts: Sequence[Cut], stem: str, thumbnail_seconds: float | None) -> None:
        self.files: list[Still] = []
        self._cuts, self._at = cuts, thumbnail_seconds
        self._seconds = sum(cut.seconds for cut in cuts)
        self._thumbnail, self._sprites = preset.profile.thumbnail, preset.profile.sprites
        if not (self._thumbnail or self._sprites):
            return
        if (first := next((cut.media.picture for cut in cuts if cut.media.picture), None)) is None:
            if not preset.profile.encodes:
                raise OperationError(Code.BAD_MEDIA, f"{preset.name} needs a picture, and the inputs have none")
            return
        self._shape, stem = (first.width, first.height), stem + preset.tag
        if self._thumbnail:
            if (thumbnail_seconds or 0) >= self._seconds:
                message = f"data.thumbnailTimeSeconds: the media ends at {self._seconds:.1f} s"
                raise OperationError(Code.INVALID_DATA, message)
            name = f"thumbnail.{self._thumbnail.format}"
            self.files.append(Still(f"{stem}-{name}", name, *fitted(*self._shape, self._thumbnail.height)))
        if sprites := self._sprites:
            if (tiles := self._tiles_before(self._seconds, sprites)) > MAX_TILES:
                message = f"{preset.name} would make {tiles:,} stills, and the limit is {MAX_TILES:,}"
                raise OperationError(Code.UNSUPPORTED, f"{message}: raise its every_seconds")
            (width, height), (columns, rows) = fitted(*self._shape, sprites.height), self._grid(sprites)
            for name in (f"sprite-{number + 1}.jpg" for number in range(ceil(tiles / (columns * rows)))):
                self.files.append(Still(f"{stem}-{name}", name, width * columns, height * rows))
            self.files.append(Still(f"{stem}-sprite.vtt", "sprite.vtt"))

    async def make(self, workspace: Workspace, progress: Progress) -> None:
        """Writes the files. `progress` is called with the part that is done, from 0 to 1."""
        if not self.files:
            return
        for transfer in {cut.media.picture.hdr for cut in self._cuts if cut.media.picture} - {""}:
            await asyncio.to_thread(write_table, workspace.folder, transfer)
        if self._thumbnail:
            await self._make_thumbnail(workspace, self.files[0])
        if self._sprites:
            await self._make_sprites(workspace, self._sprites, progress)

    async def _make_thumbnail(self, workspace: Workspace, still: Still) -> None:
        """Takes the frame at the time asked for, or else the first after the opening that is not black."""
        at = self._seconds * _OPENING if self._at is None else self._at
        timeline = [(offset, cut) for offset, cut in self._timeline() if self._at is not None or cut.media.picture]
        offset, cut = next(((o, each) for o, each in timeline if at < o + each.seconds), timeline[-1])
        start = cut.start + (at - offset if 0 <= at - offset < cut.seconds else 0)
        size, taken = (still.width, still.height), workspace.folder / _ONE_STILL[-1]
        if self._at is None:
            searched = f"fps=2,trim=start=0:end={min(_SEARCH_SECONDS, cut.end - start):.6f}"
            await _extract(workspace, cut, start, searched, size, _ONE_STILL, _NOT_BLACK)
        if not taken.exists():
            await _extract(workspace, cut, start, "fps=1000:round=up,trim=start=0", size, _ONE_STILL)
        if not taken.exists():
            raise OperationError(Code.BAD_MEDIA, f"{cut.media.uri} has no picture at {start:.1f} s")
        codec = _JPEG if still.file.endswith(".jpg") else ("-c:v", "copy")
        await workspace.ffmpeg(
            *("-f", "image2", "-i", taken.name, *codec, "-f", "image2", "-update", "1", still.file),
            failure="the thumbnail cannot be written",
        )
        await asyncio.to_thread(taken.unlink)

    async def _make_sprites(self, workspace: Workspace, sprites: Sprites, progress: Progress) -> None:
        step, size = self._step_ms(sprites), fitted(*self._shape, sprites.height)
        for offset, cut in self._timeline():
            first = self._tiles_before(offset, sprites) if offset else 0
            if not (numbers := range(first, self._tiles_before(offset + cut.seconds, sprites))):
                continue

            async def reached(seconds: float, offset: float = offset) -> None:
                await progress(min(1, max(offset, seconds) / self._seconds))

            start = cut.start + first * step / 1000 - offset
            # Each file is numbered by its time, so a gap in the picture or a change of its size shifts no later tile.
            choosing = f"fps=1000/{step}:round=up,trim=start_pts=0:end_pts={len(numbers)},setpts=PTS+{first}"
            writing = ("-enc_time_base", f"{step}/1000", "-frame_pts", "1", "still-%d.png")
            await _extract(workspace, cut, start, choosing, size, writing, "", reached)
            last = await asyncio.to_thread(_last_still, workspace.folder, numbers)
            missing_from, picture = start + (last + 1 - first) * step / 1000, cut.media.picture
            stated_end = picture.end if picture and cut.media.length_is_stated else 0
            if last < numbers[-1] and missing_from < stated_end - LENGTH_TOLERANCE_SECONDS:
                message = f"{cut.media.uri} is cut short or damaged: it has no picture at {missing_from:.1f} s"
                raise OperationError(Code.BAD_MEDIA, message)
        await asyncio.to_thread(_fill_gaps, workspace.folder, self._tiles_before(self._seconds, sprites))
        columns, rows = self._grid(sprites)
        await workspace.ffmpeg(
            *("-f", "image2", "-i", "still-%d.png", "-vf", f"tile={columns}x{rows}", "-fps_mode", "passthrough"),
            *(*_JPEG, "-f", "image2", "sprite-%d.jpg"),
            failure="the sprite sheets cannot be written",
        )
        await asyncio.to_thread((workspace.folder / self.files[-1].file).write_text, self._webvtt(sprites), "utf-8")

    def _webvtt(self, sprites: Sprites) -> str:
        (width, height), (columns, rows) = fitted(*self._shape, sprites.height), self._grid(sprites)
        sheets, step, cues = self.files[bool(self._thumbnail) :], self._step_ms(sprites), ["WEBVTT\n"]
        for number in range(self._tiles_before(self._seconds, sprites)):
            sheet, place = divmod(number, columns * rows)
            end = min((number + 1) * step, round(self._seconds * 1000))
            region = f"{place % columns * width},{place // columns * height},{width},{height}"
            cues.append(f"{_stamp(number * step)} --> {_stamp(end)}\n{quote(sheets[sheet].name)}#xywh={region}\n")
        return "\n".join(cues)

    def _timeline(self) -> list[tuple[float, Cut]]:
        """Returns each cut with the time at which it begins in the output."""
        return [(sum(each.seconds for each in self._cuts[:index]), cut) for index, cut in enumerate(self._cuts)]

    def _step_ms(self, sprites: Sprites) -> int:
        if sprites.every_seconds:
            return round(sprites.every_seconds * 1000)
        return max(_SHORTEST_USUAL_MS, ceil(self._seconds * 1000 / _USUAL_TILES))

    def _tiles_before(self, seconds: float, sprites: Sprites) -> int:
        """Counts the tiles up to a time. Sound often outlasts the picture by a moment, which earns no tile."""
        return max(1, ceil((seconds * 1000 - 50) / self._step_ms(sprites)))

    def _grid(self, sprites: Sprites) -> tuple[int, int]:
        tiles = self._tiles_before(self._seconds, sprites)
        return min(sprites.columns, tiles), min(sprites.rows, ceil(tiles / sprites.columns))


async def _extract(
    workspace: Workspace,
    cut: Cut,
    start: float,
    choosing: str,
    size: tuple[int, int],
    writing: Sequence[str],
    keeping: str = "",
    reached: Progress | None = None,
) -> None:
    """Writes frames as PNG, to the files that `writing` names. With no picture they are black.

    `choosing` filters frames whose times count from `start`, and `keeping` filters them again once they are small.
    """
    width, height = size
    arguments, chain = [], [f"color=black:s={width}x{height}", choosing]
    if picture := cut.media.picture:
        seek = max(0.0, start - PREROLL_SECONDS)
        arguments = [*(["-ss", f"{seek:.6f}"] if seek else []), *reading(cut.media.name)]
        fit = f"scale=w='clip(2*round({height}*dar/2),2,{width})':h='clip(2*round({width}/dar/2),2,{height})'"
        chain = [
            f"[0:{picture.index}]yadif=deint=interlaced",
            f"setpts=PTS-floor({start - seek + 0.000_001:.6f}/TB)",
            choosing,
        ]
        if picture.hdr:
            chain += [fit, "format=yuv444p16le", *tone_mapping(picture.hdr)]
        else:
            chain += [f"{fit}:out_range=tv", "format=yuv420p"]
        chain += [
            keeping or "null",
            f"pad={width}:{height}:-1:-1",
            f"scale=flags=accurate_rnd+full_chroma_int{into_bt709(picture)}",
        ]
    await workspace.ffmpeg(
        *(*arguments, "-filter_complex", ",".join([*chain, "format=rgb24", "setsar=1"]), "-an", "-sn"),
        *("-fps_mode", "passthrough", "-c:v", "png", "-f", "image2", *writing),
        failure=f"no still can be made of {cut.media.uri}",
        reached=reached,
    )


def _last_still(folder: Path, numbers: range) -> int:
    return next((each for each in reversed(numbers) if (folder / f"still-{each}.png").exists()), numbers.start - 1)


def _fill_gaps(folder: Path, count: int) -> None:
    """Repeats the nearest earlier still, or else the first, for each time that has sound and no picture."""
    files = [folder / f"still-{number}.png" for number in range(count)]
    if (shown := next(filter(Path.exists, files), None)) is None:
        raise OperationError(Code.BAD_MEDIA, "the inputs have no picture at any of the sprites' times")
    for file in files:
        shown = file if file.exists() else shutil.copyfile(shown, file)


def _stamp(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"
