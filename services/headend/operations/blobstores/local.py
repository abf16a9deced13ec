"""A store in a folder: the blob `CONTAINER/PATH` is the file of that name, which people may also put there themselves.

All else is in `.headend`, a name that no container can have. A blob's properties are stored under its version, and
before it is renamed into place, so a crash never pairs a blob with another's. Several processes may share the folder.
"""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from headend.files.folders import sync_folder
from headend.operations.blobstores.blobs import content_type_of
from headend.operations.blobstores.names import after
from headend.operations.blobstores.settings import SETTLE_SECONDS
from headend.operations.blobstores.signing import Signer
from headend.operations.blobstores.store import (
    Access,
    Alive,
    BlobInfo,
    ChangeKind,
    Key,
    Priority,
    Properties,
    Store,
    Tier,
    Upload,
)
from headend.operations.errors import Code, OperationError

_CODES = {
    errno.EACCES: Code.FORBIDDEN,
    errno.EPERM: Code.FORBIDDEN,
    errno.EROFS: Code.FORBIDDEN,
    errno.ENAMETOOLONG: Code.INVALID_DATA,
    errno.EXDEV: Code.UNSUPPORTED,
}


class LocalStore(Store):
    """Keeps blobs as files under one folder."""

    max_parts = 2**40

    def __init__(
        self,
        name: str,
        folder: Path,
        public_url: str,
        containers: Collection[str] | None = None,
        watched: Collection[str] = (),
        settle_seconds: float = SETTLE_SECONDS,
    ) -> None:
        super().__init__(name, containers)
        self.watched, self.settle_seconds = watched, settle_seconds
        self._root = folder.resolve()
        self._own = self._root / ".headend"
        self._url = f"{public_url}/blobs/{name}/"

    def locate(self, uri: str) -> str | None:
        return after(self._url, uri)

    def stat(self, key: Key) -> BlobInfo:
        with self._errors(key):
            if not stat.S_ISREG((found := self._file(key).stat()).st_mode):
                raise self.missing(key)
            try:
                stored = json.loads(self._sidecar(key, _version(found)).read_bytes())
            except FileNotFoundError:
                return BlobInfo(found.st_size, _version(found), Tier.HOT, Properties(content_type_of(key.path)))
            return BlobInfo(found.st_size, _version(found), Tier(stored.pop("tier")), Properties(**stored))

    def paths(self, container: str, prefix: str, most: int) -> list[str]:
        if not self.has_container(container):
            raise self.missing(Key(container, ""))
        with self._errors(key := Key(container, prefix[: prefix.rfind("/") + 1])):
            found = _files(self._file(key), key.path) if self._file(key).is_dir() else ()
            return list(islice((path for path in found if path.startswith(prefix)), most))

    def versions(self, container: str) -> dict[str, str]:
        """Returns the version of every file in a container, by path."""
        found = {}
        with self._errors(key := Key(container, "")):
            for path in _files(folder := self._file(key), ""):
                with suppress(FileNotFoundError):
                    found[path] = _version(os.lstat(os.path.join(folder, path)))
        return found

    def notifies(self, key: Key, kind: ChangeKind) -> bool:
        """Its own writes are known by their `writer`, which no other program copies here."""
        return kind is ChangeKind.DELETED and key.container in self.watched and super().notifies(key, kind)

    def read(self, key: Key, version: str, start: int, length: int) -> bytes:
        with self._errors(key), self._file(key).open("rb") as file:
            file.seek(start)
            chunk = file.read(length)
            if _version(os.fstat(file.fileno())) != version:
                raise self.changed(key)
            return chunk

    def begin(self, key: Key, properties: Properties) -> Upload:
        return _Upload(self, key, properties)

    def delete(self, key: Key) -> None:
        with self._locked(key):
            sidecar = self._sidecar(key, self.stat(key).version)
            self._file(key).unlink()
            sidecar.unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(key.path).parents[:-1]:
                    (self._root / key.container / folder).rmdir()

    def change_metadata(self, key: Key, change: Callable[[Mapping[str, str]], Mapping[str, str]], alive: Alive) -> None:
        with self._locked(key):
            info = self.stat(key)
            properties = replace(info.properties, metadata=change(info.properties.metadata))
            self._save_sidecar(key, info.version, info.tier, properties)

    def change_tier(self, key: Key, tier: Tier, priority: Priority, alive: Alive) -> None:
        with self._locked(key):
            info = self.stat(key)
            self._save_sidecar(key, info.version, tier, info.properties)

    def signed_url(self, key: Key, seconds: int) -> str:
        return self._url + self.signer().signed(key, int(time.time()) + seconds)

    def signer(self) -> Signer:
        """Reads the signing key, or creates it. It is not cached, since another process may roll it."""
        with self._errors(Key("", "")):
            if not (file := self._own / "signing-key").exists():
                with self._locked(Key("", "")):
                    if not file.exists():
                        self._save(file, Signer.new().written())
            return Signer.read(file.read_text())

    def roll_key(self, operation: str) -> None:
        self.signer()
        with self._locked(Key("", "")):
            self._save(self._own / "signing-key", self.signer().rolled(operation).written())

    def has_container(self, container: str) -> bool:
        with self._errors(key := Key(container, "")):
            return self._file(key).is_dir()

    def create_container(self, container: str) -> None:
        with self._locked(Key(container, "")):
            self._create(container)

    def delete_container(self, container: str) -> None:
        with self._locked(key := Key(container, "")):
            try:
                # Folder by folder, so that a file that has just come is never lost.
                for folder, _, _ in os.walk(self._file(key), topdown=False):
                    os.rmdir(folder)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise
                raise OperationError(Code.CONFLICT, f"{self.named(key)} still holds files or links") from None
            self._delete_sidecars(container)

    def access(self, container: str) -> Access:
        with self._errors(Key(container, "")):
            file = self._sidecar_folder(container) / "access"
            return Access(file.read_text()) if file.exists() else Access.NONE

    def change_access(self, container: str, access: Access) -> None:
        with self._locked(key := Key(container, "")):
            if not self.has_container(container):
                raise self.missing(key)
            self._save(self._sidecar_folder(container) / "access", access.value)

    def _create(self, container: str) -> None:
        if not self.has_container(container):
            self._delete_sidecars(container)  # one that was removed by hand may have been public
            (self._root / container).mkdir()
            sync_folder(self._root)

    def _delete_sidecars(self, container: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._sidecar_folder(container))

    def _file(self, key: Key) -> Path:
        file = self._root / key.container / key.path
        if os.path.realpath(file) != str(file):
            raise OperationError(Code.FORBIDDEN, f"{self.named(key)} leads through a symbolic link")
        return file

    def _sidecar_folder(self, container: str) -> Path:
        return self._own / "containers" / container

    def _sidecar(self, key: Key, version: str) -> Path:
        """Returns the file of a blob's properties.

        Its name has the blob's time in seconds, which is all that tar and many other backups keep.
        """
        nanoseconds, size = map(int, version.split("-"))
        name = hashlib.sha256(os.fsencode(key.path)).hexdigest()
        return self._sidecar_folder(key.container) / f"{name}-{nanoseconds // 10**9}-{size}"

    def _save_sidecar(self, key: Key, version: str, tier: Tier, properties: Properties) -> None:
        self._save(self._sidecar(key, version), json.dumps(asdict(properties) | {"tier": tier}))

    def _save(self, file: Path, text: str) -> None:
        """Replaces a file atomically. The caller holds the lock."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(self._own / "saving", "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as draft:
            draft.write(text)
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, file)
        sync_folder(file.parent)

    def _new_partial(self, key: Key) -> BinaryIO:
        """Opens a file for an upload.

        It stays locked while in use, so unlocked ones were left by a crash and are removed.
        """
        with self._locked(key):
            for left in (self._own / "partial").iterdir():
                with suppress(OSError), left.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    left.unlink()
            new = (self._own / "partial" / uuid.uuid4().hex).open("xb")
            fcntl.flock(new, fcntl.LOCK_EX)
            return new

    def _put_in_place(self, key: Key, whole: Path, properties: Properties, overwrite: bool) -> None:
        with self._locked(key):
            file = self._file(key)
            if file.is_dir():
                raise OperationError(Code.CONFLICT, f"{self.named(key)} is a folder")
            if (old := _version(file.stat()) if file.exists() else None) and not overwrite:
                raise self.taken(key)
            self._create(key.container)
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                raise OperationError(Code.CONFLICT, f"a blob has the name of a folder of {self.named(key)}") from None
            # The kernel's own stamp is too coarse to tell two quick writes apart.
            os.utime(whole, ns=(now := time.time_ns(),) * 2)
            if old and self._sidecar(key, old) == self._sidecar(key, _version(whole.stat())):
                os.utime(whole, ns=(now + 10**9,) * 2)
            self._save_sidecar(key, _version(whole.stat()), Tier.HOT, properties)
            whole.replace(file)
            for folder in Path(key.path).parents:
                sync_folder(self._root / key.container / folder)
            if old:
                self._sidecar(key, old).unlink(missing_ok=True)

    @contextmanager
    def _locked(self, key: Key) -> Iterator[None]:
        with self._errors(key):
            (self._own / "partial").mkdir(parents=True, exist_ok=True)
            with (self._own / "lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield

    @contextmanager
    def _errors(self, key: Key) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            raise self.missing(key) from None
        except OSError as error:
            code = _CODES.get(error.errno or 0, Code.UNAVAILABLE)
            raise OperationError(code, f"{self.named(key)}: {error.strerror}") from None


class _Upload:
    """Writes a partial file, and renames it into place at the end."""

    def __init__(self, store: LocalStore, key: Key, properties: Properties) -> None:
        self._store, self._key, self._properties = store, key, properties
        self._partial: BinaryIO | None = None

    def add(self, part: BytesIO) -> None:
        self._append(part)

    def finish(self, last_part: BytesIO, overwrite: bool) -> None:
        partial = self._append(last_part)
        with self._store._errors(self._key):
            os.fsync(partial.fileno())
        try:
            self._store._put_in_place(self._key, Path(partial.name), self._properties, overwrite)
        except OperationError as error:
            # NOT_FOUND would have the caller create the container and send the last part again.
            raise self._store.changed(self._key) if error.code is Code.NOT_FOUND else error from None

    def close(self) -> None:
        if self._partial:
            with suppress(OSError), self._partial:
                os.unlink(self._partial.name)

    def _append(self, part: BytesIO) -> BinaryIO:
        self._partial = self._partial or self._store._new_partial(self._key)
        with self._store._errors(self._key):
            shutil.copyfileobj(part, self._partial)
            self._partial.flush()
        return self._partial


def _version(found: os.stat_result) -> str:
    """Returns a file's version. It leaves out the inode, so that it survives a backup and a restore."""
    return f"{found.st_mtime_ns}-{found.st_size}"


def _files(folder: Path, prefix: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(Path(entry), f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                yield prefix + entry.name
