"""A store in an Azure storage account."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import islice
from typing import Any
from urllib.parse import quote

import requests
from azure.core import MatchConditions
from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError, ResourceModifiedError
from azure.storage.blob import (
    BlobBlock,
    BlobClient,
    BlobProperties,
    BlobServiceClient,
    ContentSettings,
    LinearRetry,
    RehydratePriority,
    generate_blob_sas,
)

from headend.operations.blobstores.headers import from_headers, to_headers
from headend.operations.blobstores.names import after
from headend.operations.blobstores.settings import AzureSettings
from headend.operations.blobstores.store import (
    THREADS,
    Access,
    Alive,
    BlobInfo,
    Key,
    Priority,
    Properties,
    Store,
    Tier,
    Upload,
)
from headend.operations.errors import Code, OperationError

_TIERS = {"Cool": Tier.COOL, "Cold": Tier.COLD, "Archive": Tier.ARCHIVE}
_PUBLIC = {Access.NONE: None, Access.BLOB: "blob", Access.CONTAINER: "container"}
_MOST_TRIES = 20


class AzureStore(Store):
    """Keeps blobs as block blobs in one Azure storage account."""

    max_parts = 50_000

    def __init__(self, name: str, settings: AzureSettings) -> None:
        super().__init__(name, settings.containers)
        self._settings, self.account = settings, settings.account
        self._url = settings.endpoint or f"https://{settings.account}.blob.core.windows.net"
        shared_key = {"account_name": settings.account, "account_key": settings.key or ""}
        session = requests.Session()
        session.mount(self._url, requests.adapters.HTTPAdapter(pool_maxsize=THREADS))
        self.client = BlobServiceClient(
            self._url,
            shared_key if settings.key else _ambient_credential(),
            session=session,
            connection_timeout=5,
            read_timeout=60,
            # Its own pauses last a minute. The worker tries again too, without holding a slot.
            retry_policy=LinearRetry(backoff=0, random_jitter_range=1, retry_total=1),
        )

    def locate(self, uri: str) -> str | None:
        return after(f"{self._url}/", uri)

    def stat(self, key: Key) -> BlobInfo:
        with self.errors(key):
            found = self.blob(key).get_blob_properties()
        tier = _TIERS.get(found.blob_tier or "", Tier.HOT)
        return BlobInfo(found.size, found.etag, tier, _properties(found), bool(found.archive_status))

    def paths(self, container: str, prefix: str, most: int) -> list[str]:
        with self.errors(Key(container, "")):
            return list(
                islice(self.client.get_container_client(container).list_blob_names(name_starts_with=prefix), most)
            )

    def read(self, key: Key, version: str, start: int, length: int) -> bytes:
        with self.errors(key):
            return bytes(
                self.blob(key).download_blob(start, length, decompress=False, **_if_unchanged(version)).readall()
            )

    def begin(self, key: Key, properties: Properties) -> Upload:
        return _Upload(self, key, properties)

    def delete(self, key: Key) -> None:
        """One that has snapshots is refused: someone meant to keep those."""
        with self.errors(key):
            self.blob(key).delete_blob()

    def change_metadata(self, key: Key, change: Callable[[Mapping[str, str]], Mapping[str, str]], alive: Alive) -> None:
        for _ in range(_MOST_TRIES):
            with self.errors(key), suppress(ResourceModifiedError):
                old = _properties(found := self.blob(key).get_blob_properties())
                headers = to_headers(replace(old, metadata=change(old.metadata)), _spelled)
                self.blob(key).set_blob_metadata(headers, **_if_unchanged(found.etag))
                return
        raise self.changed(key)

    def change_tier(self, key: Key, tier: Tier, priority: Priority, alive: Alive) -> None:
        with self.errors(key):
            self.blob(key).set_standard_blob_tier(tier.value, rehydrate_priority=RehydratePriority(priority.value))

    def signed_url(self, key: Key, seconds: int) -> str:
        now = datetime.now(UTC)
        expiry = now + timedelta(seconds=seconds)
        with self.errors(key):
            secret: Any = {"account_key": self._settings.key}
            if not self._settings.key:
                secret = {"user_delegation_key": self.client.get_user_delegation_key(now, expiry)}
        signature = generate_blob_sas(self._settings.account, *key, permission="r", expiry=expiry, **secret)
        return f"{self._url}/{key.container}/{quote(key.path)}?{signature}"

    def has_container(self, container: str) -> bool:
        with self.errors(Key(container, "")):
            return self.client.get_container_client(container).exists()

    def create_container(self, container: str) -> None:
        with suppress(_ExistsError), self.errors(Key(container, "")):
            self.client.create_container(container)

    def delete_container(self, container: str) -> None:
        with self.errors(Key(container, "")):
            self.client.delete_container(container)

    def access(self, container: str) -> Access:
        with self.errors(Key(container, "")):
            public = self.client.get_container_client(container).get_container_properties().public_access
        return next(access for access, word in _PUBLIC.items() if word == public)

    def change_access(self, container: str, access: Access) -> None:
        """The same call sets the stored access policies, on which others' signatures depend."""
        with self.errors(Key(container, "")):
            client = self.client.get_container_client(container)
            kept = {each.id: each.access_policy for each in client.get_container_access_policy()["signed_identifiers"]}
            client.set_container_access_policy(kept, _PUBLIC[access])

    def blob(self, key: Key) -> BlobClient:
        return self.client.get_blob_client(*key)

    @contextmanager
    def errors(self, key: Key, *, creating: bool = False) -> Iterator[None]:
        """Only the error's code is passed on: its text can quote a key or a signature."""
        try:
            yield
        except HttpResponseError as error:
            code = getattr(error, "error_code", None) or ""
            code = getattr(code, "value", code)
            if code == "ContainerAlreadyExists":
                raise _ExistsError from None
            if code == "BlobAlreadyExists":
                raise self.taken(key) from None
            if code in ("InvalidBlockList", "ContainerBeingDeleted"):  # the first, if another writer finished sooner
                raise self.changed(key) from None
            if error.status_code:
                raise self.refused(key, error.status_code, code, creating=creating) from None
            if isinstance(error, ClientAuthenticationError):
                raise OperationError(Code.FORBIDDEN, f"the store {self.name} found no ambient credentials") from None
            raise self.unreachable(error) from None
        except AzureError as error:
            raise self.unreachable(error) from None


class _ExistsError(Exception):
    """What was to be created exists already."""


class _Upload:
    """Writes a block blob, in several blocks if it is large."""

    def __init__(self, store: AzureStore, key: Key, properties: Properties) -> None:
        self._store, self._key, self._properties = store, key, properties
        self._blocks: list[BlobBlock] = []

    def add(self, part: BytesIO) -> None:
        block = BlobBlock(uuid.uuid4().hex)  # two writers of one name share its uncommitted blocks
        with self._store.errors(self._key):
            self._store.blob(self._key).stage_block(block.id, part, part.getbuffer().nbytes)
        self._blocks.append(block)

    def finish(self, last_part: BytesIO, overwrite: bool) -> None:
        if last_part.getbuffer().nbytes:
            self.add(last_part)
        settings = ContentSettings(self._properties.content_type)
        condition: Any = {} if overwrite else {"match_condition": MatchConditions.IfMissing}
        with self._store.errors(self._key, creating=True):
            headers = to_headers(self._properties, _spelled)
            self._store.blob(self._key).commit_block_list(self._blocks, settings, headers, **condition)

    def close(self) -> None:
        """Azure has no call for it, and drops uncommitted blocks after a week."""


def _ambient_credential() -> Any:
    from azure.identity import DefaultAzureCredential  # it is large, and a store with a key has no use for it

    return DefaultAzureCredential()


def _spelled(name: str) -> str:
    """A name must be an identifier, which one from S3 may not be."""
    return re.sub(r"^(?=\d)|\W", "_", name.lower(), flags=re.ASCII)


def _properties(found: BlobProperties) -> Properties:
    return from_headers(found.content_settings.content_type, found.metadata, _spelled)


def _if_unchanged(version: str) -> Any:
    return {"etag": version, "match_condition": MatchConditions.IfNotModified}
