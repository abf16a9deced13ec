"""What each kind of store must do. Every method blocks, and raises OperationError. Others use `blobs.py` instead."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import StrEnum
from io import BytesIO
from typing import NamedTuple, Protocol, Self

from headend.operations.errors import Code, OperationError

THREADS = 32
LOCATORS_FOLDER = ".locators"  # in a container, it holds the segments that locators publish

_CODES = {
    400: Code.INVALID_DATA,
    401: Code.FORBIDDEN,
    403: Code.FORBIDDEN,
    405: Code.UNSUPPORTED,
    409: Code.CONFLICT,
    501: Code.UNSUPPORTED,
}

Alive = Callable[[], None]


class _CaseInsensitiveEnum(StrEnum):
    """An enum whose values are read in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((word for word in cls if word.lower() == str(value).lower()), None)


class Tier(_CaseInsensitiveEnum):
    """A blob's access tier. An archived blob must be rehydrated before it can be read."""

    HOT = "Hot"
    COOL = "Cool"
    COLD = "Cold"
    ARCHIVE = "Archive"


class Priority(_CaseInsensitiveEnum):
    """How quickly an archived blob is rehydrated."""

    STANDARD = "Standard"
    HIGH = "High"


class Access(_CaseInsensitiveEnum):
    """What anyone may do without a signature."""

    NONE = "None"
    BLOB = "Blob"  # read a blob whose name they know
    CONTAINER = "BlobContainer"  # and list the names


class ChangeKind(StrEnum):
    """A change to a blob of which a store may tell."""

    CREATED = "created"
    REWRITTEN = "rewritten"  # its metadata or its tier, in a store that calls that a new blob
    DELETED = "deleted"


class OwnChanges(Protocol):
    """Keeps the changes that Headend makes, so that they are not reported as someone else's."""

    async def note(self, uri: str, kind: ChangeKind) -> int: ...

    async def forget(self, number: int) -> None: ...


class Key(NamedTuple):
    """A blob's name within its store. An empty path names the container."""

    container: str
    path: str


@dataclass(frozen=True, slots=True)
class Properties:
    """What is stored with a blob besides its content."""

    content_type: str
    metadata: Mapping[str, str] = field(default_factory=dict)
    writer: str = ""  # the operation that wrote the blob, so that its next run knows its own work


@dataclass(frozen=True, slots=True)
class BlobInfo:
    """A blob's state at one moment."""

    size: int
    version: str  # changes when the content does
    tier: Tier
    properties: Properties
    rehydrating: bool = False


class Upload(Protocol):
    """A blob that is being written in parts. Nothing shows under its name before `finish`."""

    def add(self, part: BytesIO) -> None: ...

    def finish(self, last_part: BytesIO, overwrite: bool) -> None: ...

    def close(self) -> None:
        """Discards what is not finished."""


class Store(ABC):
    """One configured store. Each kind implements the abstract methods, and shares the errors below."""

    max_parts = 10_000
    account = ""  # a second name, at its provider
    notified_kinds: Collection[ChangeKind] = (ChangeKind.CREATED, ChangeKind.DELETED)
    own_changes: OwnChanges | None = None

    def __init__(self, name: str, containers: Collection[str] | None = None) -> None:
        self.name = name
        self._containers = containers
        # Its own, so that a store that hangs holds up nothing else.
        self.threads = ThreadPoolExecutor(THREADS, f"store-{name}")

    @abstractmethod
    def locate(self, uri: str) -> str | None:
        """`CONTAINER/PATH`, still encoded, if the URI is in one of this store's own forms. It does not block."""

    @abstractmethod
    def stat(self, key: Key) -> BlobInfo: ...

    @abstractmethod
    def paths(self, container: str, prefix: str, most: int) -> list[str]: ...

    @abstractmethod
    def read(self, key: Key, version: str, start: int, length: int) -> bytes: ...

    @abstractmethod
    def begin(self, key: Key, properties: Properties) -> Upload:
        """Starts an upload. It does not block."""

    @abstractmethod
    def delete(self, key: Key) -> None: ...

    @abstractmethod
    def change_metadata(self, key: Key, change: Callable[[Mapping[str, str]], Mapping[str, str]], alive: Alive) -> None:
        pass

    @abstractmethod
    def change_tier(self, key: Key, tier: Tier, priority: Priority, alive: Alive) -> None:
        """Changes a blob's tier. A rehydration may only begin: call again until `stat` shows the tier."""

    @abstractmethod
    def signed_url(self, key: Key, seconds: int) -> str: ...

    @abstractmethod
    def has_container(self, container: str) -> bool: ...

    @abstractmethod
    def create_container(self, container: str) -> None:
        """Creates a private container, unless it exists."""

    @abstractmethod
    def delete_container(self, container: str) -> None:
        """Deletes a container that the caller has found empty."""

    @abstractmethod
    def access(self, container: str) -> Access: ...

    @abstractmethod
    def change_access(self, container: str, access: Access) -> None: ...

    def make_new_public(self, container: str, access: Access) -> None:
        """Changes the access of a container that the caller has just created."""
        self.change_access(container, access)

    def keeps_versions(self, container: str) -> bool:
        """Whether deleted and replaced blobs may stay in the container, so that it cannot be deleted."""
        return False

    def has_versions(self, container: str) -> bool:
        """Whether a container that keeps versions holds any."""
        return False

    def delete_versions(self, container: str, alive: Alive) -> None:  # noqa: B027
        """Deletes every version of every blob for good, in a container that keeps versions."""

    def why_signed_url_ends_early(self, seconds: int) -> str:
        """Says why a URL that was just signed may not last as long as was asked, or returns an empty string."""
        return ""

    def notifies(self, key: Key, kind: ChangeKind) -> bool:
        """Returns whether a notification of this change could be taken for one of someone else's."""
        return kind in self.notified_kinds and not key.path.startswith(f"{LOCATORS_FOLDER}/")

    def includes(self, container: str) -> bool:
        return self._containers is None or container in self._containers

    def named(self, key: Key) -> str:
        return f"store://{self.name}/{key.container}/{key.path}".removesuffix("/")

    def missing(self, key: Key) -> OperationError:
        return OperationError(Code.NOT_FOUND, f"there is no {'blob' if key.path else 'container'} {self.named(key)}")

    def taken(self, key: Key) -> OperationError:
        return OperationError(Code.ALREADY_EXISTS, f"{self.named(key)} already exists, and was left as it is")

    def changed(self, key: Key) -> OperationError:
        return OperationError(Code.UNAVAILABLE, f"{self.named(key)} changed while it was in use")

    def unreachable(self, error: Exception) -> OperationError:
        return OperationError(Code.UNAVAILABLE, f"the store {self.name} does not answer ({type(error).__name__})")

    def refused(self, key: Key, status: int, reason: str, *, creating: bool) -> OperationError:
        """Returns the error for a server's HTTP status and its own error code."""
        if status == 404:
            return self.missing(key)
        if status == 412:
            return self.taken(key) if creating else self.changed(key)
        message = f"the store {self.name} answered {reason or status} for {self.named(key)}"
        return OperationError(_CODES.get(status, Code.UNAVAILABLE), message)
