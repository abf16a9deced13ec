"""Blobs and folders, as handlers use them. `Stores.blob` and `Stores.folder` make them. All raise OperationError.

    await stores.blob(data.blob_uri).download(file, job.alive)
    await stores.folder(data.output_container).blob("720p.mp4").upload(file, job.alive, writer=job.key)

A write creates its container, shows nothing under its name until it is whole, and replaces only a blob of the same
`writer` unless it is told to `overwrite`.
"""

import mimetypes
import sys
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from headend.operations.blobstores.names import checked_path, is_path
from headend.operations.blobstores.store import Alive, BlobInfo, ChangeKind, Key, Properties, Store, Tier
from headend.operations.blobstores.threads import run_long_write, run_read, run_write
from headend.operations.errors import Code, OperationError

PART_BYTES = 8 * 2**20
# Small, since the allocator keeps a few chunks for each thread that has ever read one.
CHUNK_BYTES = 2 * 2**20

# Python's own table, and not the machine's, so that every worker gives the same answer.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".m3u8": "application/vnd.apple.mpegurl",
    ".m4a": "audio/mp4",
    ".m4s": "video/iso.segment",
    ".vtt": "text/vtt",
    ".mkv": "video/x-matroska",
    ".mpd": "application/dash+xml",
    ".mxf": "application/mxf",
    ".ts": "video/mp2t",
}


def content_type_of(path: str) -> str:
    return _TYPES.get(PurePosixPath(path).suffix.lower(), "application/octet-stream")


def _ignore_activity() -> None:
    pass


@dataclass(frozen=True, slots=True)
class Blob:
    """The name of a blob in a store, which need not exist, and the means to read and write it."""

    store: Store
    container: str
    path: str
    container_uri: str = field(compare=False)  # in the form that the caller used

    @property
    def uri(self) -> str:
        return f"{self.container_uri}/{quote(self.path)}"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def key(self) -> Key:
        return Key(self.container, self.path)

    async def stat(self) -> BlobInfo:
        return await run_read(self.store, self.store.stat, self.key)

    async def find(self) -> BlobInfo | None:
        """Returns what `stat` does, or None if the blob does not exist."""
        try:
            return await self.stat()
        except OperationError as error:
            if error.code is Code.NOT_FOUND:
                return None
            raise

    async def readable(self) -> BlobInfo:
        """Returns what `stat` does, but refuses an archived blob.

        Every store does so, so that a workflow can move between them.
        """
        if (info := await self.stat()).tier is Tier.ARCHIVE:
            advice = "it is being rehydrated" if info.rehydrating else "change its tier to Hot or Cool first"
            raise OperationError(Code.CONFLICT, f"{self.store.named(self.key)} is in the Archive tier: {advice}")
        return info

    async def read(
        self, start: int = 0, stop: int = sys.maxsize, *, info: BlobInfo | None = None, chunk_bytes: int = CHUNK_BYTES
    ) -> AsyncIterator[bytes]:
        """Yields the bytes `[start:stop]`, all of one version: that of `info`, if `readable` was called already."""
        info = info or await self.readable()
        stop = min(stop, info.size)
        for offset in range(start, stop, chunk_bytes):
            length = min(chunk_bytes, stop - offset)
            chunk = await run_read(self.store, self.store.read, self.key, info.version, offset, length)
            if len(chunk) != length:
                raise self.store.changed(self.key)
            yield chunk

    async def download(self, file: Path, alive: Alive = _ignore_activity) -> BlobInfo:
        """Copies the blob into a scratch file, which holds only a part if this fails."""
        info = await self.readable()
        with await run_write(self.store, lambda: file.open("wb")) as output:
            async for chunk in self.read(info=info):
                await run_write(self.store, output.write, chunk)
                alive()
        return info

    async def upload(
        self,
        file: Path,
        alive: Alive = _ignore_activity,
        *,
        writer: str = "",
        overwrite: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        with await run_write(self.store, lambda: file.open("rb")) as source:

            async def chunks() -> AsyncIterator[bytes]:
                while chunk := await run_write(self.store, source.read, CHUNK_BYTES):
                    yield chunk

            size = (await run_read(self.store, file.stat)).st_size
            await self.write(chunks(), alive, writer=writer, overwrite=overwrite, metadata=metadata, size=size)

    async def check_free(self, writer: str = "") -> bool:
        """Refuses a name that another writer's blob has, which is worth knowing before long work.

        Returns whether `writer` has a blob there.
        """
        if (found := await self.find()) and not (writer and found.properties.writer == writer):
            raise self.store.taken(self.key)
        return found is not None

    async def write(
        self,
        chunks: AsyncIterable[bytes],
        alive: Alive = _ignore_activity,
        *,
        writer: str = "",
        overwrite: bool = False,
        metadata: Mapping[str, str] | None = None,
        content_type: str = "",
        size: int = 0,
    ) -> None:
        """Writes the blob in parts.

        `size` is a hint, without which the limit is `Store.max_parts` times `PART_BYTES`.
        """
        overwrite = overwrite or await self.check_free(writer)
        part_bytes = max(PART_BYTES, size // self.store.max_parts + 1)
        properties = Properties(content_type or content_type_of(self.path), metadata or {}, writer)
        upload = self.store.begin(self.key, properties)
        part = BytesIO()  # written over for each part, and never copied
        try:
            async for chunk in chunks:
                if part.tell() >= part_bytes:
                    await self._send(part, upload.add)
                part.write(chunk)
                alive()
            async with self._own_change(ChangeKind.CREATED):
                await self._send(part, lambda last: upload.finish(last, overwrite))
        except OperationError as error:
            # A store's client sends a request again when the answer is lost, and then meets its own blob.
            if not (error.code is Code.ALREADY_EXISTS and await self.check_free(writer)):
                raise
        finally:
            await run_write(self.store, upload.close)

    async def delete(self) -> None:
        """Deletes the blob. One that is not there is no error."""
        try:
            async with self._own_change(ChangeKind.DELETED):
                await run_write(self.store, self.store.delete, self.key)
        except OperationError as error:
            if error.code is not Code.NOT_FOUND:
                raise

    async def change(self, work: Callable[[Alive], None], alive: Alive, before: BlobInfo) -> BlobInfo:
        """Runs work that may change the blob's metadata or tier, and returns the state that it leaves."""
        async with self._own_change(ChangeKind.REWRITTEN) as forget:
            await run_long_write(self.store, work, alive)
            after = await self.stat()
            if (after.tier, after.properties) == (before.tier, before.properties):
                await forget()
        return after

    @asynccontextmanager
    async def _own_change(self, kind: ChangeKind) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Notes a change before it is made, since its notification can come before the store's answer.

        It yields the means to take the note back, and does so itself if the change fails.
        """
        changes = self.store.own_changes if self.store.notifies(self.key, kind) else None
        number = await changes.note(self.store.named(self.key), kind) if changes else 0

        async def forget() -> None:
            if changes:
                await changes.forget(number)

        try:
            yield forget
        except OperationError:
            await forget()
            raise

    async def _send(self, part: BytesIO, send: Callable[[BytesIO], None]) -> None:
        """Sends one part.

        It creates the container only on need, since credentials that may write blobs often may not do that.
        """
        part.truncate()
        part.seek(0)
        try:
            await run_write(self.store, send, part)
        except OperationError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            await run_write(self.store, self.store.create_container, self.container)
            part.seek(0)
            await run_write(self.store, send, part)
        part.seek(0)


@dataclass(frozen=True, slots=True)
class Folder:
    """A container, or the blobs in it whose paths begin with `prefix`."""

    store: Store
    container: str
    prefix: str  # empty, or with a slash at its end
    container_uri: str = field(compare=False)

    @property
    def uri(self) -> str:
        return f"{self.container_uri}/{quote(self.prefix)}".removesuffix("/")

    def blob(self, path: str) -> Blob:
        """Names a blob in the folder. `path` is plain text, not part of a URI, and may come from anyone."""
        return Blob(self.store, self.container, checked_path(self.prefix + path), self.container_uri)

    def folder(self, path: str) -> "Folder":
        return Folder(self.store, self.container, f"{self.blob(path).path}/", self.container_uri)

    async def blobs(self, most: int = sys.maxsize) -> list[Blob]:
        """Lists the blobs at any depth that a URI can name, sorted by path. A missing container is NOT_FOUND."""
        paths = await run_read(self.store, partial(self.store.paths, self.container, self.prefix, most))
        return [Blob(self.store, self.container, path, self.container_uri) for path in sorted(paths) if is_path(path)]
