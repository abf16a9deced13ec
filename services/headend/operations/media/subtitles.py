"""Collects an input's text subtitles: its own tracks, and the files that a request names or that lie beside it."""

import asyncio
import codecs
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from headend.operations.blobstores.blobs import Blob, Folder
from headend.operations.data import Data, Notice
from headend.operations.errors import Code, OperationError
from headend.operations.media.cues import Cue, most_at_once, moved, read_subrip
from headend.operations.media.ffmpeg import Workspace, reading
from headend.operations.media.languages import UNKNOWN, Label, Language, Role, language_of
from headend.operations.media.planning import Cut
from headend.operations.media.probing import Media

MAX_SUBTITLES = 64
MAX_FILE_BYTES = 8 * 2**20
MAX_CUES_AT_ONCE = 32
MAX_NEIGHBOURS = 20_000

_TEXT_CODECS = ("subrip", "ass", "ssa", "webvtt", "mov_text", "text")
_READ, _NOT_READ = ("srt", "vtt", "ass", "ssa"), ("stl", "scc", "ttml", "dfxp", "itt", "sub", "sup")
_ROLES: dict[str, Role] = {"forced": "forced", "sdh": "captions", "cc": "captions"}


class SubtitleFile(Data):
    """A file of subtitles that a request names."""

    blob_uri: str
    language: Language = UNKNOWN
    role: Literal["main", "captions", "forced"] = "main"


@dataclass(frozen=True, slots=True)
class Subtitles:
    """One track of subtitles."""

    label: Label
    cues: Sequence[Cue]


@dataclass(slots=True)
class Collector:
    """Reads subtitles in a workspace, and keeps a warning for each track or file that it cannot use."""

    workspace: Workspace
    warnings: list[Notice] = field(default_factory=list)
    _listed: dict[Folder, list[Blob]] = field(default_factory=dict)

    async def embedded(self, media: Media) -> list[Subtitles]:
        """Reads the text tracks of a file."""
        readable = [track for track in media.texts if track.codec in _TEXT_CODECS]
        for track in media.texts:
            if track.codec not in _TEXT_CODECS:
                self._drop(f"{media.uri}: the subtitles labelled {track.label} are {track.codec}, which is not read")
        _check_count(len(readable))
        found = await self._converted(reading(media.name), [each.index for each in readable], media.uri)
        return [Subtitles(track.label, cues) for track, cues in zip(readable, found, strict=True)]

    async def beside(self, blob: Blob) -> list[Subtitles]:
        """Reads the files that are named after a blob, as `film.es.forced.srt` is after `film.mxf`."""
        stem = f"{blob.path.removesuffix(PurePosixPath(blob.name).suffix)}."
        found: list[Subtitles] = []
        for other in await self._neighbours(blob):
            *words, extension = other.path.removeprefix(stem).lower().split(".")
            if not other.path.startswith(stem) or "/" in other.path[len(stem) :] or extension not in _READ + _NOT_READ:
                continue
            role = _ROLES[words.pop()] if words and words[-1] in _ROLES else "main"
            language = language_of(".".join(words)) if words else UNKNOWN
            if language is None or extension in _NOT_READ:
                self._drop(f"{other.uri} is not named NAME.LANGUAGE.srt, .vtt, .ass or .ssa")
                continue
            _check_count(len(found) + 1)
            try:
                found.append(await self.file(other, Label(language, role)))
            except OperationError as error:
                if error.code.transient:
                    raise
                self._drop(str(error))
        return found

    async def file(self, blob: Blob, label: Label) -> Subtitles:
        """Reads a file of SubRip, WebVTT or SubStation Alpha. Raises OperationError."""
        if (await blob.readable()).size > MAX_FILE_BYTES:
            raise OperationError(Code.UNSUPPORTED, f"{blob.uri} is larger than {MAX_FILE_BYTES // 2**20} MiB")
        await blob.download(file := self.workspace.folder / "subtitles", self.workspace.alive)
        try:
            if not await asyncio.to_thread(_rewrite_as_utf8, file):
                message = f"{blob.uri} is neither UTF-8 nor UTF-16, and is read as Windows-1252"
                self.warnings.append(Notice(code="subtitles_encoding_assumed", message=message))
            opening = ["-protocol_whitelist", "file", "-format_whitelist", "srt,webvtt,ass", "-i", file.name]
            (cues,) = await self._converted(["-copyts", *opening], [0], blob.uri)
        finally:
            file.unlink()
        if not cues:
            raise OperationError(Code.BAD_MEDIA, f"{blob.uri} holds no subtitles")
        return Subtitles(label, cues)

    def joined(self, cuts: Sequence[Cut], tracks: Sequence[Sequence[Subtitles]]) -> list[Subtitles]:
        """Puts each cut's tracks on the output's timeline, where those with the same label become one."""
        joined: dict[tuple[Label, int], list[Cue]] = defaultdict(list)
        at = 0.0
        for cut, own in zip(cuts, tracks, strict=True):
            seen = Counter[Label]()
            for track in own:
                seen[track.label] += 1
                if most_at_once(cues := moved(track.cues, cut.start, cut.end, at)) > MAX_CUES_AT_ONCE:
                    self._drop(f"the subtitles labelled {track.label} show over {MAX_CUES_AT_ONCE} cues at once")
                else:
                    joined[track.label, seen[track.label]] += cues
            at += cut.seconds
        _check_count(len(joined))
        for label in (label for (label, _), cues in joined.items() if not cues):
            self._drop(f"the subtitles labelled {label} have no cue within the output's time")
        return [Subtitles(label, cues) for (label, _), cues in joined.items() if cues]

    async def _converted(self, opening: Sequence[str], streams: Sequence[int], uri: str) -> list[list[Cue]]:
        outputs = [word for each in streams for word in ("-map", f"0:{each}", "-f", "srt", f"cues-{each}")]
        if outputs:
            await self.workspace.ffmpeg("-y", *opening, *outputs, failure=f"{uri} cannot be read as subtitles")
        return [await asyncio.to_thread(_cues_in, self.workspace.folder / f"cues-{each}", uri) for each in streams]

    async def _neighbours(self, blob: Blob) -> list[Blob]:
        folder = Folder(blob.store, blob.container, blob.path.removesuffix(blob.name), blob.container_uri)
        if folder not in self._listed:
            try:
                self._listed[folder] = await folder.blobs(MAX_NEIGHBOURS + 1)
                why = f"it holds over {MAX_NEIGHBOURS:,} blobs" if len(self._listed[folder]) > MAX_NEIGHBOURS else ""
            except OperationError as error:
                if error.code.transient:
                    raise
                self._listed[folder], why = [], str(error)
            if why:
                message = f"{folder.uri} could not be searched for subtitles: {why}"
                self.warnings.append(Notice(code="subtitles_not_searched", message=message))
        return self._listed[folder]

    def _drop(self, why: str) -> None:
        self.warnings.append(Notice(code="subtitles_dropped", message=why))


def _check_count(count: int) -> None:
    if count > MAX_SUBTITLES:
        raise OperationError(Code.UNSUPPORTED, f"there are more tracks of subtitles than the limit of {MAX_SUBTITLES}")


def _cues_in(file: Path, uri: str) -> list[Cue]:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise OperationError(Code.UNSUPPORTED, f"{uri} has subtitles of more than {MAX_FILE_BYTES // 2**20} MiB")
    return read_subrip(file.read_text("utf-8", "replace"))


def _rewrite_as_utf8(file: Path) -> bool:
    """Returns whether the file's encoding was certain. ffmpeg would skip each cue that is not UTF-8."""
    given = file.read_bytes()
    try:
        wide = given.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text, certain = given.decode("utf-16" if wide else "utf-8-sig"), True
    except UnicodeDecodeError:
        text, certain = given.decode("cp1252", "replace"), False
    file.write_bytes(text.encode())
    return certain
