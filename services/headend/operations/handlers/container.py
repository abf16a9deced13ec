"""`blob.container.create`, `.delete` and `.access.change`."""

from contextlib import suppress
from functools import partial

from pydantic import StrictBool

from headend.operations.blobstores.blobs import Blob
from headend.operations.blobstores.names import is_path
from headend.operations.blobstores.store import Access, Key, Store
from headend.operations.blobstores.threads import run_long_write, run_read, run_write
from headend.operations.data import Data
from headend.operations.errors import Code, OperationError
from headend.operations.handler import handles
from headend.operations.job import Job

_BATCH = 1_000


class Container(Data):
    """Names a container in a store."""

    storage_account_name: str
    container_name: str


class Creation(Container):
    """The request to create a container."""

    access_type: Access | None = None


class Deletion(Container):
    """The request to delete a container."""

    delete_blobs: StrictBool = False


class AccessChange(Container):
    """The request to change who may read a container, which is also its response."""

    access_type: Access


@handles("blob.container.create")
async def create(data: Creation, job: Job) -> Container:
    store, name = _store_of(data, job), data.container_name
    if "existed" not in job.notes:
        job.notes["existed"] = await run_read(store, store.has_container, name)
        await job.save()
    if not job.notes["existed"]:
        await run_write(store, store.create_container, name)
        if data.access_type is None or data.access_type is Access.NONE:
            return _named(data)
        # If it holds blobs, someone else may have made it since an earlier run of this request.
        if not await run_read(store, store.paths, name, "", 1):
            await _make_public(store, name, data.access_type)
            return _named(data)
    # Two workflows that pick one name must not publish each other's blobs.
    if data.access_type and (access := await run_read(store, store.access, name)) is not data.access_type:
        message = f"{store.named(Key(name, ''))} already exists with the accessType {access}, and was left as it is"
        raise OperationError(Code.ALREADY_EXISTS, message)
    return _named(data)


async def _make_public(store: Store, name: str, access: Access) -> None:
    """If the store refuses, removes the new container, which would make the same request fail as `already_exists`."""
    try:
        await run_write(store, store.make_new_public, name, access)
    except OperationError as error:
        if error.code.transient:
            raise
        left = "The container could not be removed again, and is private"
        with suppress(OperationError):
            if not await run_read(store, store.paths, name, "", 1):
                await run_write(store, store.delete_container, name)
                left = "The container was removed again"
        raise OperationError(error.code, f"{error}. {left}") from None


@handles("blob.container.delete", deadline_seconds=6 * 3_600)
async def delete(data: Deletion, job: Job) -> Container:
    store, name = _store_of(data, job), data.container_name
    if not await run_read(store, store.has_container, name):
        if job.notes.get("emptied"):
            return _named(data)
        raise store.missing(Key(name, ""))
    uri = store.named(Key(name, ""))
    if not job.notes.get("emptied") and await run_read(store, store.keeps_versions, name):
        if data.delete_blobs:
            await run_long_write(store, partial(store.delete_versions, name), job.alive)
        elif await run_read(store, store.has_versions, name):
            message = f'{uri} holds blobs or their earlier versions: to delete them too, add "deleteBlobs": true'
            raise OperationError(Code.CONFLICT, message)
    # Not every store refuses to delete a container that holds blobs.
    while paths := await run_read(store, store.paths, name, "", _BATCH):
        if job.notes.get("emptied"):
            raise OperationError(Code.CONFLICT, f"{uri} has new blobs since its delete began, and was left as it is")
        if not data.delete_blobs:
            raise OperationError(Code.CONFLICT, f'{uri} holds blobs: to delete them too, add "deleteBlobs": true')
        if not all(is_path(path.removesuffix("/")) for path in paths):
            raise OperationError(Code.CONFLICT, f"{uri} holds a blob whose name is not allowed: delete it in the store")
        for path in paths:
            await Blob(store, name, path, uri).delete()
            job.alive()
    job.notes["emptied"] = True
    await job.save()
    await run_write(store, store.delete_container, name)
    return _named(data)


@handles("blob.container.access.change")
async def change_access(data: AccessChange, job: Job) -> AccessChange:
    store = _store_of(data, job)
    await run_write(store, store.change_access, data.container_name, data.access_type)
    return data


def _store_of(data: Container, job: Job) -> Store:
    return job.dependencies.stores.container(data.storage_account_name, data.container_name).store


def _named(data: Container) -> Container:
    return Container(storage_account_name=data.storage_account_name, container_name=data.container_name)
