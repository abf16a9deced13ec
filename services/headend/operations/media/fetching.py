"""Downloads blobs into a workspace, since ffmpeg is given no URL and no path of a store."""

from collections.abc import Sequence

from headend.operations.blobstores.blobs import Blob
from headend.operations.job import Job
from headend.operations.media.ffmpeg import Workspace
from headend.operations.media.probing import Media, examine


async def open_workspace(job: Job) -> Workspace:
    return Workspace(await job.scratch(), job.alive)


async def fetch(workspace: Workspace, blob: Blob, number: int = 0) -> str:
    """Downloads a blob, and returns the file's name.

    The name has no extension, so that content alone decides the format.
    """
    name = f"input-{number}"
    await blob.download(workspace.folder / name, workspace.alive)
    return name


async def fetch_media(workspace: Workspace, blobs: Sequence[Blob]) -> list[Media]:
    return [
        await examine(workspace, await fetch(workspace, blob, number), blob.uri) for number, blob in enumerate(blobs)
    ]
