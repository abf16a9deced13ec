"""Reports a blob that someone else has created or deleted.

A change that a request has made is not reported here, since that request has its own responses.
"""

import time
from functools import partial

from pydantic import StrictBool

from headend.operations.blobstores.blobs import Blob
from headend.operations.blobstores.local import LocalStore
from headend.operations.blobstores.store import LOCATORS_FOLDER, BlobInfo, ChangeKind
from headend.operations.data import Data, Notice
from headend.operations.errors import NotYetError, OperationError
from headend.operations.handler import handles
from headend.operations.job import Job
from headend.operations.protocol import NOTIFICATION
from headend.operations.storage.blob_changes import claim_own, forget_unclaimed

_WAIT_FOR_STORE_SECONDS = 600
_DEADLINE_SECONDS = 7 * 86_400


class Notified(Data):
    """What a store has said of a blob."""

    blob_uri: str
    copied: StrictBool = False  # it may be S3's copy of a blob onto itself
    one_version: StrictBool = False  # a version was deleted, which need not be the latest


class Changed(Data):
    """A blob that has arrived or is gone."""

    blob_uri: str
    blob_metadata: dict[str, str]
    warnings: tuple[Notice, ...] = ()


@handles("blob.created", prefix=NOTIFICATION, deadline_seconds=_DEADLINE_SECONDS)
async def created(data: Notified, job: Job) -> Changed | None:
    blob, info, problem = _blob(data, job), None, "the blob is outside every configured store"
    if blob:
        info, problem = await _look_at(blob, job)
        if _is_segment(blob) or await _is_own_write(blob, info, data, job):
            return None
    if info:
        return Changed(blob_uri=data.blob_uri, blob_metadata=dict(info.properties.metadata))
    warning = Notice(code="metadata_not_read", message=problem)
    return Changed(blob_uri=data.blob_uri, blob_metadata={}, warnings=(warning,))


@handles("blob.deleted", prefix=NOTIFICATION, family="blob.delete", deadline_seconds=_DEADLINE_SECONDS)
async def deleted(data: Notified, job: Job) -> Changed | None:
    if blob := _blob(data, job):
        if _is_segment(blob) or (data.one_version and (await _look_at(blob, job))[0]):
            return None
        if await _claim(blob, ChangeKind.DELETED, job):
            return None
    return Changed(blob_uri=data.blob_uri, blob_metadata={})


def _blob(data: Notified, job: Job) -> Blob | None:
    try:
        return job.dependencies.stores.blob(data.blob_uri)
    except OperationError:
        return None


def _is_segment(blob: Blob) -> bool:
    return blob.path.startswith(f"{LOCATORS_FOLDER}/")


async def _look_at(blob: Blob, job: Job) -> tuple[BlobInfo | None, str]:
    """Returns the blob's state, or why there is none. A store that stays down delays a report, but does not lose it."""
    try:
        return await blob.stat(), ""
    except OperationError as error:
        if error.code.transient and time.time() - job.notes.setdefault("since", time.time()) < _WAIT_FOR_STORE_SECONDS:
            raise NotYetError(f"the store: {error}") from None
        return None, str(error)


async def _is_own_write(blob: Blob, info: BlobInfo | None, data: Notified, job: Job) -> bool:
    """In S3 and Azure the blob's `writer` is not enough to tell, since other programs copy it with the metadata."""
    if isinstance(blob.store, LocalStore):
        if info:  # a delete of a file that was never reported leaves its note behind
            uri = blob.store.named(blob.key)
            await job.dependencies.database.write(partial(forget_unclaimed, uri=uri, kind=ChangeKind.DELETED.value))
        return bool(info and info.properties.writer)
    if (info is None or info.properties.writer) and await _claim(blob, ChangeKind.CREATED, job):
        return True
    return data.copied and await _claim(blob, ChangeKind.REWRITTEN, job)


async def _claim(blob: Blob, kind: ChangeKind, job: Job) -> bool:
    claim = partial(claim_own, uri=blob.store.named(blob.key), kind=kind.value, operation=job.key)
    return await job.dependencies.database.write(claim)
