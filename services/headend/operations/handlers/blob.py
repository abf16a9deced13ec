"""`blob.copy`, `blob.delete`, `blob.metadata.create`, `blob.tier.change` and `blob.sas-url.create`."""

from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool

from headend.operations.blobstores.blobs import Blob
from headend.operations.blobstores.metadata import checked_metadata, merged
from headend.operations.blobstores.remote import open_url, without_query
from headend.operations.blobstores.store import Priority, Tier
from headend.operations.blobstores.threads import run_read
from headend.operations.data import Data, Notice
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.job import Job

MAX_SIGNED_SECONDS = 7 * 86_400  # the most that S3 allows

VERSIONS_KEPT = Notice(
    code="versions_kept", message="the container has versioning, so the content may stay as a version"
)


class Named(Data):
    """A request that names one blob."""

    blob_uri: str


class Described(Named):
    """A blob with its metadata."""

    blob_metadata: dict[str, str]


class Deleted(Described):
    """A blob that has been deleted."""

    warnings: tuple[Notice, ...] = ()


class Copy(Data):
    """The request to copy a blob."""

    source_uri: str
    destination_uri: str
    overwrite: StrictBool = False


class NewMetadata(Named):
    """The request to add metadata to a blob."""

    blob_metadata: Annotated[dict[str, str], AfterValidator(checked_metadata)]


class TierChange(Named):
    """The request to change a blob's tier, which is also its response."""

    access_tier: Tier
    rehydrate_priority: Priority = Priority.STANDARD


class Signing(Named):
    """The request for a signed URL."""

    sec_to_live: Annotated[int, Field(gt=0, le=MAX_SIGNED_SECONDS)]


class Signed(Data):
    """A URL with which anyone can read a blob until it expires."""

    sas_url: str
    warnings: tuple[Notice, ...] = ()


@handles("blob.copy", success="blob.created.success", lane=Lane.TRANSFER)
async def copy(data: Copy, job: Job) -> Described:
    stores = job.dependencies.stores
    source = None if stores.is_download(data.source_uri) else stores.blob(data.source_uri)
    destination = stores.blob(data.destination_uri)
    if source == destination:
        raise OperationError(Code.INVALID_DATA, "data.destinationUri: it is the same blob as the source")
    if found := await destination.find():
        if found.properties.writer == job.key:
            return Described(blob_uri=data.destination_uri, blob_metadata=dict(found.properties.metadata))
        if not data.overwrite:
            message = f'{destination.uri} already exists: to replace it, add "overwrite": true'
            raise OperationError(Code.ALREADY_EXISTS, message)
    if source is None:
        return await _download(data, destination, job)
    info = await source.readable()
    metadata = dict(info.properties.metadata)
    await job.announce(
        data={"sourceUri": data.source_uri, "destinationUri": data.destination_uri, "blobMetadata": metadata}
    )
    await destination.write(
        source.read(info=info),
        job.alive,
        writer=job.key,
        overwrite=data.overwrite,
        metadata=metadata,
        content_type=info.properties.content_type,
        size=info.size,
    )
    return Described(blob_uri=data.destination_uri, blob_metadata=metadata)


async def _download(data: Copy, destination: Blob, job: Job) -> Described:
    async with open_url(data.source_uri) as (chunks, content_type, size):
        source = without_query(data.source_uri)
        await job.announce(data={"sourceUri": source, "destinationUri": data.destination_uri, "blobMetadata": {}})
        await destination.write(
            chunks, job.alive, writer=job.key, overwrite=data.overwrite, content_type=content_type, size=size
        )
    return Described(blob_uri=data.destination_uri, blob_metadata={})


@handles("blob.delete")
async def delete(data: Named, job: Job) -> Deleted:
    blob = job.dependencies.stores.blob(data.blob_uri)
    if "version" not in job.notes:
        info = await blob.stat()
        job.notes.update(version=[info.version, info.properties.writer], metadata=dict(info.properties.metadata))
    deleted = Described(blob_uri=data.blob_uri, blob_metadata=job.notes["metadata"])
    await job.announce(data=deleted.written())
    if found := await blob.find():
        # An earlier run may have deleted the blob that was meant, and this be a newer one of the same name.
        if [found.version, found.properties.writer] != job.notes["version"]:
            raise OperationError(Code.CONFLICT, f"{blob.uri} has changed since its delete began, and was left as it is")
        await blob.delete()
    versioned = await run_read(blob.store, blob.store.keeps_versions, blob.container)
    return Deleted(
        blob_uri=deleted.blob_uri, blob_metadata=deleted.blob_metadata, warnings=(VERSIONS_KEPT,) * versioned
    )


@handles("blob.metadata.create", family="blob.metadata", deadline_seconds=3_600)
async def add_metadata(data: NewMetadata, job: Job) -> Described:
    blob = job.dependencies.stores.blob(data.blob_uri)
    info = await blob.readable()
    change = partial(merged, new=data.blob_metadata)
    info = await blob.change(partial(blob.store.change_metadata, blob.key, change), job.alive, info)
    return Described(blob_uri=data.blob_uri, blob_metadata=dict(info.properties.metadata))


# A deep archive takes many hours to give a blob back.
@handles("blob.tier.change", family="blob.tier", lane=Lane.TRANSFER, deadline_seconds=3 * 86_400)
async def change_tier(data: TierChange, job: Job) -> TierChange:
    blob = job.dependencies.stores.blob(data.blob_uri)
    info = await blob.stat()
    if info.rehydrating and data.access_tier is Tier.ARCHIVE:
        raise OperationError(Code.CONFLICT, f"{blob.uri} is being rehydrated: ask again when that is done")
    if info.tier is not data.access_tier and not info.rehydrating:
        if archived := info.tier is Tier.ARCHIVE:
            await job.announce(data=data.written())
        work = partial(blob.store.change_tier, blob.key, data.access_tier, data.rehydrate_priority)
        info = await blob.change(work, job.alive, info)
        if info.tier is not data.access_tier and not archived:
            raise OperationError(Code.UNSUPPORTED, f"the store {blob.store.name} left the blob in the {info.tier} tier")
    if info.tier is not data.access_tier:
        await job.announce(data=data.written())
        raise NotYetError("the blob to be rehydrated")
    return data


@handles("blob.sas-url.create", family="blob.sas-url")
async def sign(data: Signing, job: Job) -> Signed:
    blob = job.dependencies.stores.blob(data.blob_uri)
    await blob.stat()
    url = await run_read(blob.store, blob.store.signed_url, blob.key, data.sec_to_live)
    why = await run_read(blob.store, blob.store.why_signed_url_ends_early, data.sec_to_live)
    return Signed(sas_url=url, warnings=(Notice(code="url_ends_early", message=why),) if why else ())
