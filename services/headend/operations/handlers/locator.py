"""`mediaservices.locator.create` and `.delete`."""

import asyncio
import os
import re
import secrets
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, model_validator

from headend.model.errors import quoted
from headend.operations.blobstores.blobs import Folder
from headend.operations.blobstores.threads import run_long_write
from headend.operations.data import Data, Notice, warnings_of
from headend.operations.errors import Code, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.media import segments
from headend.operations.media.bandwidth import declare_peaks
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
_FOLDER, _WARNINGS = "folder", "warnings"


class Publish(Data):
    """The request to publish an encode."""

    container_uri: str
    streaming_policy_name: str
    content_key_policy_name: str = ""
    time_based_filter: Window = Window()
    start_time: AwareDatetime | None = None
    end_time: AwareDatetime | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start_time and self.end_time and self.end_time <= self.start_time:
            raise ValueError("endTime must be after startTime")
        return self


class Published(Data):
    """A new locator with its URLs. An encrypted one has no DASH."""

    locator_name: str
    hls_uri: str
    dash_uri: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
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
    return Published(
        locator_name=name,
        hls_uri=url(HLS),
        dash_uri=None if locator.key else url(DASH),
        start_time=data.start_time,
        end_time=data.end_time,
        warnings=tuple(map(Notice.read, job.notes.get(_WARNINGS, ()))),
    )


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
    _check_key_policy(data.content_key_policy_name, encrypted=bool(key))
    place = stores.folder(data.container_uri)
    if _FOLDER in job.notes:
        await segments.delete_all(stores.folder(job.notes[_FOLDER]), job.alive)
    if data.end_time and data.end_time <= datetime.now(UTC):
        raise OperationError(Code.INVALID_DATA, "data.endTime: it has passed, so the locator would never play")
    blobs, workspace = await renditions_at(place), await open_workspace(job)
    files, warnings = await package(workspace, await fetch_media(workspace, blobs), data.time_based_filter)
    job.notes[_WARNINGS] = [each.written() for each in warnings_of(warnings)]
    if key:
        await run_long_write(place.store, partial(encrypt, files, key), job.alive)
    await asyncio.to_thread(declare_peaks, files)
    # Each run has a folder of its own, so that one that has lost its lease can spoil nothing.
    folder = stores.container(place.store.name, place.container).folder(
        f"{segments.FOLDER}/{name}-{secrets.token_hex(4)}"
    )
    job.notes[_FOLDER] = folder.uri
    await job.save()
    await _upload(files, folder, job)
    start, end = (each.timestamp() if each else None for each in (data.start_time, data.end_time))
    locator = Locator(name, secrets.token_hex(_TOKEN_BYTES), folder.uri, key, start, end)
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


def _check_key_policy(policy: str, *, encrypted: bool) -> None:
    """Refuses a key policy, unless it only repeats AES-128. To ignore one would publish what it was to protect."""
    if policy.strip() and not (encrypted and _ENCRYPTS.get(_plain(policy))):
        why = "needs a DRM licence server or a key service, which Headend does not have"
        raise OperationError(Code.UNSUPPORTED, f"data.contentKeyPolicyName: {quoted(policy)} {why}")


def _plain(policy: str) -> str:
    return re.sub("[-_ ]", "", policy.lower()).removeprefix("predefined")


def _encrypts(policy: str) -> bool:
    plain = _plain(policy)
    if plain in _ENCRYPTS:
        return _ENCRYPTS[plain]
    if _DRM.search(plain):
        message = f"the policy {quoted(policy)} needs a DRM licence server, which Headend does not have: {_POLICIES}"
        raise OperationError(Code.UNSUPPORTED, message)
    raise OperationError(Code.INVALID_DATA, f"data.streamingPolicyName: {quoted(policy)} is not a policy: {_POLICIES}")
