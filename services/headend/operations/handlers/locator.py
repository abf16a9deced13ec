"""`mediaservices.locator.create` and `.delete`."""

import asyncio
import os
import re
import secrets
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path

from headend.model.errors import quoted
from headend.operations.blobstores.blobs import Folder
from headend.operations.blobstores.threads import run_long_write
from headend.operations.data import Data, Notice
from headend.operations.errors import Code, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.media import segments
from headend.operations.media.fetching import fetch_media, open_workspace
from headend.operations.media.outputs import renditions_at
from headend.operations.media.packaging import DASH, HLS, KEY_BYTES, encrypt, package
from headend.operations.media.web import url_of
from headend.operations.media.window import Window
from headend.operations.storage import locators
from headend.operations.storage.records import Locator

_ENCRYPTS = {"clearstreamingonly": False, "clearkey": True, "aes128": True}
_POLICIES = "use clearStreamingOnly or aes128"
_DRM = re.compile("drm|cenc|cbcs|widevine|playready|fairplay")
_TOKEN_BYTES = 20
_FOLDER = "folder"


class Publish(Data):
    """The request to publish an encode."""

    container_uri: str
    streaming_policy_name: str
    time_based_filter: Window = Window()


class Published(Data):
    """A new locator with its URLs. An encrypted one has no DASH."""

    locator_name: str
    hls_uri: str
    dash_uri: str | None = None
    warnings: tuple[Notice, ...] = ()


class Unpublish(Data):
    """The request to delete a locator, which is also its response."""

    locator_name: str


@handles("mediaservices.locator.create", lane=Lane.TRANSFER)
async def create(data: Publish, job: Job) -> Published:
    name = str(uuid.uuid5(uuid.NAMESPACE_URL, f"headend:locator:{job.key}"))
    locator = await job.dependencies.database.read(partial(locators.named, name=name))
    locator = locator or await _publish(name, data, job)
    url = partial(url_of, job.dependencies.public_url, locator)
    return Published(locator_name=name, hls_uri=url(HLS), dash_uri=None if locator.key else url(DASH))


# It is short so that a revocation waits behind nothing. Only the clearing up that follows can be long.
@handles("mediaservices.locator.delete", deadline_seconds=3_600)
async def delete(data: Unpublish, job: Job) -> Unpublish:
    database, name = job.dependencies.database, data.locator_name.strip().lower()
    if _FOLDER not in job.notes:
        if not (name.isprintable() and (locator := await database.read(partial(locators.named, name=name)))):
            raise OperationError(Code.NOT_FOUND, f"there is no locator named {quoted(data.locator_name)}")
        job.notes[_FOLDER] = locator.folder
        await job.save()
    await database.write(partial(locators.revoke, name=name))
    await segments.delete_all(job.dependencies.stores.folder(job.notes[_FOLDER]), job.alive)
    return data


async def _publish(name: str, data: Publish, job: Job) -> Locator:
    stores, database = job.dependencies.stores, job.dependencies.database
    key = secrets.token_bytes(KEY_BYTES) if _encrypts(data.streaming_policy_name) else b""
    place = stores.folder(data.container_uri)
    if _FOLDER in job.notes:
        await segments.delete_all(stores.folder(job.notes[_FOLDER]), job.alive)
    blobs, workspace = await renditions_at(place), await open_workspace(job)
    files = await package(workspace, await fetch_media(workspace, blobs), data.time_based_filter)
    if key:
        await run_long_write(place.store, partial(encrypt, files, key), job.alive)
    # Each run has a folder of its own, so that one that has lost its lease can spoil nothing.
    folder = stores.container(place.store.name, place.container).folder(
        f"{segments.FOLDER}/{name}-{secrets.token_hex(4)}"
    )
    job.notes[_FOLDER] = folder.uri
    await job.save()
    await _upload(files, folder, job)
    locator = Locator(name, secrets.token_hex(_TOKEN_BYTES), folder.uri, key)
    await database.write(partial(locators.put, locator=locator))
    return locator


async def _upload(files: Path, folder: Folder, job: Job) -> None:
    try:
        names = await asyncio.to_thread(os.listdir, files)
        await segments.for_each_concurrently(
            names, lambda name: folder.blob(name).upload(files / name, overwrite=True), job.alive
        )
        await job.save()  # only the holder of the lease goes on to make the locator
    except BaseException:
        with suppress(OperationError):
            await segments.delete_all(folder, job.alive)
        raise


def _encrypts(policy: str) -> bool:
    plain = re.sub("[-_ ]", "", policy.lower()).removeprefix("predefined")
    if plain in _ENCRYPTS:
        return _ENCRYPTS[plain]
    if _DRM.search(plain):
        message = f"the policy {quoted(policy)} needs a DRM licence server, which Headend does not have: {_POLICIES}"
        raise OperationError(Code.UNSUPPORTED, message)
    raise OperationError(Code.INVALID_DATA, f"data.streamingPolicyName: {quoted(policy)} is not a policy: {_POLICIES}")
