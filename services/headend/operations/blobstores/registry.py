"""The stores that are configured, by name, and which of them a URI is in. A URI in none is refused."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from aiohttp import web

from headend.model.errors import near_match, quoted
from headend.operations.blobstores.blobs import Blob, Folder
from headend.operations.blobstores.local import LocalStore
from headend.operations.blobstores.names import after, checked_container, decoded
from headend.operations.blobstores.remote import Origin, origin_of
from headend.operations.blobstores.serving import ANY_ORIGIN, allow_any_origin, refusal, serve_blob
from headend.operations.blobstores.settings import LocalSettings, S3Settings, Settings, StoresFileError, read_settings
from headend.operations.blobstores.store import Access, OwnChanges, Store
from headend.operations.blobstores.threads import run_read
from headend.operations.errors import Code, OperationError

__all__ = ["Stores", "StoresFileError", "open_stores"]

DEFAULT_STORE = "local"
_SCHEME = "store://"
_FORM = f"{_SCHEME}NAME/CONTAINER/PATH"


class Stores:
    """Resolves names and URIs in the configured stores. Its methods raise OperationError, and call no store."""

    def __init__(self, stores: Iterable[Store], copy_from: Iterable[Origin] = ()) -> None:
        self._stores = {store.name: store for store in stores}
        self._copy_from = frozenset(copy_from)

    def named(self, name: str) -> Store:
        return self._called(name)[0]

    def is_download(self, uri: str) -> bool:
        """Returns whether a copy's source is to be read as a URL, and not as a blob of a store."""
        in_a_store = "?" not in uri and any(store.locate(uri) is not None for store in self._stores.values())
        if in_a_store or not uri.lower().startswith(("http://", "https://")):
            return False
        if origin_of(uri) in self._copy_from:
            return True
        if any(store.locate(uri) is not None for store in self._stores.values()):
            return False  # `blob` says that a blob's URI has no query
        advice = "an admin may allow its server with `copy_from`"
        raise OperationError(Code.FORBIDDEN, f"the URI is outside every configured store: write {_FORM}, or {advice}")

    def watched(self) -> list[tuple[LocalStore, str]]:
        """Returns the containers in which files are looked for."""
        local = [store for store in self._stores.values() if isinstance(store, LocalStore)]
        return [(store, container) for store in local for container in store.watched]

    def note_own_changes_in(self, changes: OwnChanges) -> None:
        for store in self._stores.values():
            store.own_changes = changes

    def container(self, store_name: str, name: str) -> Folder:
        store = _store_holding(self._called(store_name), name)
        return Folder(store, name, "", f"{_SCHEME}{store.name}/{name}")

    def folder(self, uri: str) -> Folder:
        """A container, or a folder in one."""
        container, path = self._split(uri)
        return container.folder(path.removesuffix("/")) if path else container

    def blob(self, uri: str) -> Blob:
        container, path = self._split(uri)
        return container.blob(path)

    def routes(self) -> list[web.RouteDef]:
        route = "/blobs/{store}/{container}/{path:.+}"
        return [web.get(route, self._serve), web.options(route, allow_any_origin)]

    def _called(self, name: str) -> list[Store]:
        """Returns the store of this name, or else those in the Azure account of this name."""
        if store := self._stores.get(name.lower()):
            return [store]
        if name and (found := [store for store in self._stores.values() if store.account == name.lower()]):
            return found
        hint = f": did you mean {meant}?" if (meant := near_match(name, self._stores)) else ""
        raise OperationError(Code.FORBIDDEN, f"{quoted(name)} is not the name of a configured store{hint}")

    def _split(self, uri: str) -> tuple[Folder, str]:
        stores, rest = self._locate(uri)
        container, _, typed_path = rest.partition("/")
        path = decoded(rest).partition("/")[2]
        # The tail of every form is the path as it was typed.
        container_uri = uri.removesuffix(typed_path).removesuffix("/")
        return Folder(_store_holding(stores, container), container, "", container_uri), path

    def _locate(self, uri: str) -> tuple[list[Store], str]:
        if (rest := after(_SCHEME, uri)) is not None:
            name, _, rest = rest.partition("/")
            return self._called(name), rest
        found = {store: tail for store in self._stores.values() if (tail := store.locate(uri)) is not None}
        if not found:
            # It is not quoted, since it may hold a password or a signature.
            raise OperationError(Code.FORBIDDEN, f"the URI is outside every configured store: write {_FORM}")
        rest = min(found.values(), key=len)  # one endpoint may lie inside another
        return [store for store, tail in found.items() if tail == rest], rest

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        """Serves a public or signed blob of a local store.

        Whoever may not read it does not learn whether it is there.
        """
        names = request.match_info
        try:
            blob = self.container(names["store"], names["container"]).blob(names["path"])
            if not isinstance(store := blob.store, LocalStore):
                allowed = False
            elif "signature" in request.query:
                allowed = (await run_read(store, store.signer)).allows(blob.key, request.query, time.time())
            else:
                allowed = await run_read(store, store.access, blob.container) is not Access.NONE
        except OperationError as error:
            return refusal(error, ANY_ORIGIN)
        if not allowed:
            return refusal(
                OperationError(Code.FORBIDDEN, "the URL is not signed, has expired or was altered"), ANY_ORIGIN
            )
        return await serve_blob(request, blob, ANY_ORIGIN)


def _store_holding(stores: list[Store], container: str) -> Store:
    checked_container(container)
    match [store for store in stores if store.includes(container)]:
        case [store]:
            return store
        case []:
            raise OperationError(Code.FORBIDDEN, f"{container!r} is not among the containers of a configured store")
        case several:
            names = " or ".join(store.name for store in several)
            raise OperationError(Code.INVALID_DATA, f"the URI could be in {names}: write {_FORM}")


def open_stores(file: Path | None, local_folder: Path, public_url: str) -> Stores:
    """Opens the default store and those in `file`.

    Raises StoresFileError. No store is called, so one that is down does not stop the start.
    """
    stores: dict[str, Store] = {DEFAULT_STORE: LocalStore(DEFAULT_STORE, local_folder, public_url)}
    if not file:
        return Stores(stores.values())
    named, copy_from = read_settings(file)
    stores |= {name: _opened(name, settings, file, public_url) for name, settings in named.items()}
    return Stores(stores.values(), copy_from)


def _opened(name: str, settings: Settings, file: Path, public_url: str) -> Store:
    if isinstance(settings, LocalSettings):
        # It is not created: a disk that failed to mount would fill the one beneath it.
        if not os.path.isdir(folder := file.parent / os.path.expanduser(settings.folder)):
            raise StoresFileError(f"{file}: stores.{name}.folder: there is no folder {folder}")
        return LocalStore(name, folder, public_url, settings.containers, settings.watch, settings.settle_seconds)
    try:
        if isinstance(settings, S3Settings):
            from headend.operations.blobstores.s3 import S3Store

            return S3Store(name, settings)
        from headend.operations.blobstores.azure import AzureStore

        return AzureStore(name, settings)
    except ModuleNotFoundError:
        extra = "s3" if isinstance(settings, S3Settings) else "azure"
        raise StoresFileError(f"{file}: stores.{name}: install Headend with its extra, as headend[{extra}]") from None
    except ValueError as error:
        raise StoresFileError(f"{file}: stores.{name}: {error}") from None
