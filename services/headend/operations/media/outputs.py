"""An encode's files in a store: writing them all or none, and finding those of one encode again."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from headend.operations.blobstores.blobs import Blob, Folder
from headend.operations.errors import Code, OperationError
from headend.operations.job import Job

MAX_LISTED = 200_000

_OUTPUT = re.compile(r"(?P<ladder>.+-adaptive)-\d+p(-\d+k)?\.mp4|.+-\d+p\.mp4|.+-audio\.m4a")
_PUBLISHABLE = (".mp4", ".m4v", ".m4a", ".mov")
# No store shows several blobs at once, so each says which encode it is of, and how many that made.
_ENCODE, _RENDITIONS = "headend_encode", "headend_renditions"
_NEW = "new"


@asynccontextmanager
async def reserved(job: Job, blobs: Sequence[Blob], *, overwrite: bool) -> AsyncIterator[None]:
    """Refuses names that are taken. If the work then fails or is stopped, removes the blobs that it added."""
    for blob in () if overwrite else blobs:
        await blob.check_free(job.key)
    if _NEW not in job.notes:
        job.notes[_NEW] = [blob.name for blob in blobs if not await blob.find()]
        await job.save()
    try:
        yield
    except BaseException:
        with suppress(OperationError):
            for blob in blobs:
                if blob.name in job.notes[_NEW] and (found := await blob.find()) and found.properties.writer == job.key:
                    await job.save()  # raises if the operation, and so the blob, is now another worker's
                    await blob.delete()
        raise


async def store(job: Job, files: Mapping[Blob, Path], *, overwrite: bool) -> None:
    """Uploads an encode's files, each marked with the encode's key and its number of renditions."""
    metadata = {_ENCODE: job.key, _RENDITIONS: str(len(files))}
    for blob, file in files.items():
        await job.save()  # an encode outlasts an outage of the database, and may have lost its lease in it
        await blob.upload(file, job.alive, writer=job.key, overwrite=overwrite, metadata=metadata)


async def renditions_at(place: Folder) -> list[Blob]:
    """Finds the renditions of the one encode in a folder, or else its one MP4.

    `place` may also name a file, or a rung of a ladder.
    """
    path = place.prefix.removesuffix("/")
    if path.lower().endswith(_PUBLISHABLE) and await (file := replace(place, prefix="").blob(path)).find():
        if (title := _title(file)) == file.name:
            return [file]
        return await _whole((await _titles_in(replace(place, prefix=path.removesuffix(file.name))))[title])
    titles = await _titles_in(place)
    found = [blobs for blobs in titles.values() if _OUTPUT.fullmatch(blobs[0].name)] or list(titles.values())
    if not found:
        raise OperationError(Code.NOT_FOUND, f"{place.uri} is no MP4 file, and holds none: encode into it first")
    if len(found) > 1:
        message = f"{place.uri} holds {len(found)} things that could be published: set containerUri to one of them"
        raise OperationError(Code.CONFLICT, message, [blobs[0].uri for blobs in found])
    return await _whole(found[0])


async def _titles_in(folder: Folder) -> Mapping[str, list[Blob]]:
    """Groups the publishable blobs that lie directly in a folder by the title that they are renditions of."""
    if len(blobs := await folder.blobs(MAX_LISTED + 1)) > MAX_LISTED:
        raise OperationError(Code.UNSUPPORTED, f"{folder.uri} holds more blobs than the limit of {MAX_LISTED:,}")
    titles = defaultdict(list)
    for blob in blobs:
        if blob.path == folder.prefix + blob.name and blob.name.lower().endswith(_PUBLISHABLE):
            titles[_title(blob)].append(blob)
    return titles


def _title(blob: Blob) -> str:
    return (output["ladder"] if (output := _OUTPUT.fullmatch(blob.name)) else None) or blob.name


async def _whole(ladder: list[Blob]) -> list[Blob]:
    """Returns the ladder if it holds all the renditions of one encode, and raises OperationError if not."""
    marks = set()
    for blob in ladder:
        metadata = (await blob.stat()).properties.metadata
        marks.add((metadata.get(_ENCODE), metadata.get(_RENDITIONS)))
    if len(marks) > 1 or marks.pop()[1] not in (None, str(len(ladder))):
        message = f"the ladder of {ladder[0].uri} lacks a rendition, or has one of another encode"
        advice = "encode it again into a folder of its own"
        raise OperationError(Code.CONFLICT, f"{message}: {advice}", [blob.uri for blob in ladder])
    return ladder
