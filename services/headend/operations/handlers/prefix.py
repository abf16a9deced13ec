"""`blob.list` and `blob.prefix.delete`: the blobs whose paths begin with some text."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, model_validator

from headend.operations.blobstores.blobs import Blob
from headend.operations.blobstores.names import checked_path, is_path
from headend.operations.blobstores.store import LOCATORS_FOLDER, BlobInfo, Tier
from headend.operations.blobstores.threads import run_read
from headend.operations.data import Data, Notice, Paged, RequestOptions
from headend.operations.errors import Code, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.handlers.blob import VERSIONS_KEPT
from headend.operations.job import Job
from headend.operations.media.segments import for_each_concurrently
from headend.operations.protocol import MAX_DATA_BYTES, dumps, folded

MAX_LISTED = 100_000
MAX_DELETED = 10_000
_PAGE_BYTES = MAX_DATA_BYTES - 16_384  # the rest is for the token


class Listing(Paged):
    """The request to list blobs."""

    container_uri: str
    prefix: str = ""


class Entry(Data):
    """One blob of a list."""

    blob_uri: str
    size: int
    content_type: str
    access_tier: Tier
    blob_metadata: dict[str, str]


class Listed(Data):
    """One page of blobs, in order of path."""

    blobs: list[Entry]
    next_page_token: str


class Deletion(Data):
    """The request to delete by prefix. An empty one, such as from a variable that was not set, is refused."""

    container_uri: str
    prefix: Annotated[str, Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _with_no_other_field(cls, given: Any) -> Any:
        """Refuses what other requests ignore, since a field such as `dryRun` is meant to delete less."""
        fields = [*cls.model_fields.values(), *RequestOptions.model_fields.values()]
        known = {folded(field.alias or "") for field in fields}
        for key in given if isinstance(given, dict) else ():
            if folded(key) not in known:
                raise ValueError(f"{key[:100]!r} is not a field of this request, so nothing was deleted")
        return given


class Deleted(Data):
    """How many blobs were there to delete."""

    container_uri: str
    prefix: str
    blob_count: int
    warnings: tuple[Notice, ...] = ()


@handles("blob.list")
async def list_blobs(data: Listing, job: Job) -> Listed:
    blobs = await _matching(data, job, MAX_LISTED)
    rest = [blob for blob in blobs if blob.path > data.page_token]
    page = rest[: data.page_size]
    states, entries, size = await _states(page, job), list[Entry](), 0
    for index, blob in enumerate(page):
        if info := states.get(blob.path):
            entry = _entry(blob, info)
            if (size := size + len(dumps(entry.written())) + 1) > _PAGE_BYTES and index:
                return Listed(blobs=entries, next_page_token=page[index - 1].path)
            entries.append(entry)
    return Listed(blobs=entries, next_page_token=page[-1].path if len(rest) > len(page) else "")


@handles("blob.prefix.delete", lane=Lane.TRANSFER)
async def delete(data: Deletion, job: Job) -> Deleted:
    """Deletes the blobs that its first run found, so a run after a crash takes none that has arrived since."""
    blobs = await _matching(data, job, MAX_LISTED if "marks" in job.notes else MAX_DELETED)
    if "marks" not in job.notes:
        job.notes["marks"] = [_mark(path, info) for path, info in (await _states(blobs, job)).items()]
    marks = set(job.notes["marks"])
    folder = job.dependencies.stores.folder(data.container_uri)
    versioned = bool(marks) and await run_read(folder.store, folder.store.keeps_versions, folder.container)
    warnings = (VERSIONS_KEPT,) * versioned
    deleted = Deleted(container_uri=data.container_uri, prefix=data.prefix, blob_count=len(marks), warnings=warnings)
    await job.announce(data=deleted.written())

    async def delete_if_marked(blob: Blob) -> None:
        if (info := await blob.find()) and _mark(blob.path, info) in marks:
            await blob.delete()

    await for_each_concurrently(blobs, delete_if_marked, job.alive)
    return deleted


async def _matching(data: Listing | Deletion, job: Job, most: int) -> list[Blob]:
    """Returns the blobs in order of path, without the segments of locators. Refuses more than `most`."""
    folder = job.dependencies.stores.folder(data.container_uri)
    if prefix := folder.prefix + data.prefix:
        checked_path(f"{prefix}x")  # it may end anywhere in a name
    paths = await run_read(folder.store, folder.store.paths, folder.container, prefix, MAX_LISTED + 1)
    wanted = sorted(path for path in paths if not path.startswith(f"{LOCATORS_FOLDER}/"))
    if len(paths) > MAX_LISTED or len(wanted) > most:
        raise OperationError(Code.UNSUPPORTED, f"more blobs match than the limit of {most:,}: give a longer prefix")
    container = replace(folder, prefix="")
    return await run_read(folder.store, lambda: [container.blob(path) for path in wanted if is_path(path)])


async def _states(blobs: Sequence[Blob], job: Job) -> dict[str, BlobInfo]:
    """Returns the state of each blob that is still there, by path."""
    states: dict[str, BlobInfo] = {}

    async def look_at(blob: Blob) -> None:
        if info := await blob.find():
            states[blob.path] = info

    await for_each_concurrently(blobs, look_at, job.alive)
    return states


def _entry(blob: Blob, info: BlobInfo) -> Entry:
    return Entry(
        blob_uri=blob.uri,
        size=info.size,
        content_type=info.properties.content_type,
        access_tier=info.tier,
        blob_metadata=dict(info.properties.metadata),
    )


def _mark(path: str, info: BlobInfo) -> str:
    """Names one version of one blob, in few bytes."""
    return hashlib.sha256(dumps([path, info.version, info.properties.writer]).encode()).hexdigest()[:20]
