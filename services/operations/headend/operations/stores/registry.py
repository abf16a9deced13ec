"""The stores that are configured, by name, and which of them a URI is in. A URI in none is refused."""

import time
from collections.abc import Iterable
from pathlib import Path

from aiohttp import web

from headend.model.errors import near_match, quoted
from headend.operations.errors import Code, OperationError
from headend.operations.stores.blobs import Blob, Folder
from headend.operations.stores.local import LocalStore
from headend.operations.stores.names import checked_container, decoded
from headend.operations.stores.serving import refusal, serve_blob
from headend.operations.stores.store import Access, Store
from headend.operations.stores.threads import look

DEFAULT_STORE = "local"
_SCHEME = "store://"


class StoresFileError(Exception):
    """The file of stores cannot be used."""


class Stores:
    """`named`, `container`, `folder` and `blob` raise OperationError, and ask no store anything."""

    def __init__(self, stores: Iterable[Store]) -> None:
        self._stores = {store.name: store for store in stores}

    def named(self, name: str) -> Store:
        if (store := self._stores.get(name.lower())) is None:
            hint = f": did you mean {meant}?" if (meant := near_match(name, self._stores)) else ""
            raise OperationError(Code.FORBIDDEN, f"{quoted(name)} is not the name of a configured store{hint}")
        return store

    def container(self, store_name: str, name: str) -> Folder:
        store = self.named(store_name)
        return Folder(store, checked_container(name), "", f"{_SCHEME}{store.name}/{name}")

    def folder(self, uri: str) -> Folder:
        """A container, or a folder in one."""
        container, path = self._split(uri)
        return container.folder(path.removesuffix("/")) if path else container

    def blob(self, uri: str) -> Blob:
        container, path = self._split(uri)
        return container.blob(path)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/blobs/{store}/{container}/{path:.+}", self._serve)]

    def _split(self, uri: str) -> tuple[Folder, str]:
        store, rest = self._locate(uri)
        container, _, path = decoded(rest).partition("/")
        # The tail of every form is the path as it was typed.
        container_uri = uri.removesuffix(rest.partition("/")[2]).removesuffix("/")
        if "/" in decoded(rest.partition("/")[0]):
            raise OperationError(Code.INVALID_DATA, "the slash after a container's name cannot be written as %2F")
        return Folder(store, checked_container(container), "", container_uri), path

    def _locate(self, uri: str) -> tuple[Store, str]:
        if uri[: len(_SCHEME)].lower() == _SCHEME:
            name, _, rest = uri[len(_SCHEME) :].partition("/")
            return self.named(name), rest
        found = [(store, tail) for store in self._stores.values() if (tail := store.locate(uri)) is not None]
        if len(found) > 1:
            names = " and ".join(store.name for store, _ in found)
            raise OperationError(Code.INVALID_DATA, f"the URI could be in {names}: write {_SCHEME}NAME/CONTAINER/PATH")
        if not found:
            # It is not quoted, since it may hold a password or a signature.
            message = f"the URI is outside every configured store: write {_SCHEME}NAME/CONTAINER/PATH"
            raise OperationError(Code.FORBIDDEN, message)
        return found[0]

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        """Whoever may not read a blob does not learn whether it is there."""
        names = request.match_info
        try:
            blob = self.container(names["store"], names["container"]).blob(names["path"])
            if not isinstance(store := blob.store, LocalStore):
                allowed = False
            elif "signature" in request.query:
                allowed = (await look(store, store.signer)).allows(blob.key, request.query, time.time())
            else:
                allowed = await look(store, store.access, blob.container) is not Access.NONE
        except OperationError as error:
            return refusal(error)
        if not allowed:
            return refusal(OperationError(Code.FORBIDDEN, "the URL is not signed, has expired or was altered"))
        return await serve_blob(request, blob)


def open_stores(file: Path | None, local_folder: Path, public_url: str) -> Stores:
    return Stores([LocalStore(DEFAULT_STORE, local_folder, public_url)])
