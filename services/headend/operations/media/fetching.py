"""Brings blobs onto a workbench, since ffmpeg is given no URL and no path of a store."""

from collections.abc import Sequence

from headend.operations.blobstores.blobs import Blob
from headend.operations.engine.job import Job
from headend.operations.media.ffmpeg import Workbench
from headend.operations.media.probing import Media, examine


async def workbench(job: Job) -> Workbench:
    return Workbench(await job.scratch(), job.alive)


async def fetch(bench: Workbench, blob: Blob, number: int = 0) -> str:
    """Gives the file's name. It has no extension, so its content alone tells its format."""
    name = f"input-{number}"
    await blob.download(bench.folder / name, bench.alive)
    return name


async def fetch_media(bench: Workbench, blobs: Sequence[Blob]) -> list[Media]:
    return [await examine(bench, await fetch(bench, blob, number), blob.uri) for number, blob in enumerate(blobs)]
