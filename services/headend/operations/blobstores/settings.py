"""The file of stores. No message about it holds a key."""

import json
import os
import re
from base64 import b64decode
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from headend.clusterfile.errors import ClusterFileError, FieldPath, MalformedError, Problem, format_path
from headend.clusterfile.tree import Positions, Tree, position_of
from headend.clusterfile.yaml_tree import parse_yaml
from headend.model.errors import near_match, quoted
from headend.operations.blobstores.names import CONTAINER
from headend.operations.blobstores.remote import Origin, origin_of

MAX_FILE_BYTES = 2**20
SETTLE_SECONDS = 30.0

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class StoresFileError(Exception):
    """The file of stores cannot be used."""


def _endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[@?#\s]", url):
            return url.rstrip("/")
    except ValueError:
        pass
    raise ValueError("must be an http:// or https:// URL, with no user, password or query")


def _base64(key: str) -> str:
    try:
        b64decode(key, validate=True)
    except ValueError:
        raise ValueError("must be the account's key in base64, and not a connection string") from None
    return key


Endpoint = Annotated[str, AfterValidator(_endpoint)]


class _Settings(BaseModel):
    """What every kind of store's settings share. A value `${NAME}` is read from the environment."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, str_min_length=1, defer_build=True
    )

    containers: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _filled_in(cls, given: dict[str, Any]) -> dict[str, Any]:
        for name, value in given.items():
            if name not in cls.model_fields:
                hint = f": did you mean {meant}?" if (meant := near_match(name, cls.model_fields)) else ""
                raise ValueError(f"{quoted(name)} is not a field{hint}")
            # An empty list of containers, or an empty endpoint, must not come to mean all, or Amazon's.
            if not value:
                raise ValueError(f"{name} has no value")
            if isinstance(value, str) and (variable := _VARIABLE.fullmatch(value)):
                if not (text := os.environ.get(variable[1])):
                    raise ValueError(f"{name}: the environment variable {variable[1]} is not set")
                given = given | {name: text}
        return given


class LocalSettings(_Settings):
    """The settings of a store in a folder."""

    folder: str
    watch: list[Annotated[str, Field(pattern=f"^{CONTAINER.pattern}$")]] = []
    settle_seconds: Annotated[float, Field(ge=0.1, le=86_400)] = SETTLE_SECONDS

    @model_validator(mode="after")
    def _watches_its_own(self) -> Self:
        if self.containers and not set(self.watch) <= set(self.containers):
            raise ValueError("watch names a container that is not among the containers")
        return self


class S3Settings(_Settings):
    """The settings of a store in S3."""

    endpoint: Endpoint | None = None
    region: Annotated[str, Field(pattern=r"^[A-Za-z0-9]+(-[A-Za-z0-9]+)*$")] = "us-east-1"
    access_key_id: str | None = None
    secret_access_key: str | None = Field(None, repr=False)
    credentials: Literal["ambient"] | None = None

    @model_validator(mode="after")
    def _one_kind_of_credentials(self) -> Self:
        if {self.access_key_id is None, self.secret_access_key is None} != {self.credentials is not None}:
            raise ValueError("give either access_key_id and secret_access_key, or `credentials: ambient`")
        return self


class AzureSettings(_Settings):
    """The settings of a store in an Azure storage account."""

    account: Annotated[str, Field(pattern=r"^[a-z0-9]+$")]
    endpoint: Endpoint | None = None
    key: Annotated[str, AfterValidator(_base64)] | None = Field(None, repr=False)
    credentials: Literal["ambient"] | None = None

    @model_validator(mode="after")
    def _one_kind_of_credentials(self) -> Self:
        if (self.key is None) == (self.credentials is None):
            raise ValueError("give either key or `credentials: ambient`")
        return self


Settings = LocalSettings | S3Settings | AzureSettings
_KINDS: dict[str, type[Settings]] = {"local": LocalSettings, "s3": S3Settings, "azure": AzureSettings}


class StoresFile(NamedTuple):
    """Each store's settings by name, and the servers from whose URLs a blob may be copied."""

    stores: dict[str, Settings]
    copy_from: list[Origin]


def read_settings(file: Path) -> StoresFile:
    """Reads the file. Raises StoresFileError."""
    positions: Positions = {}
    try:
        root = parse_yaml(text_of(file), positions)
    except MalformedError as error:
        raise StoresFileError(ClusterFileError(str(file), [error.problem])) from None
    if not (
        isinstance(root, dict)
        and root
        and root.keys() <= {"stores", "copy_from"}
        and isinstance(named := root.get("stores", {}), dict)
    ):
        wanted = "`stores:`, with the settings of each store by name, and `copy_from:`"
        raise StoresFileError(f"{file}: it must hold only {wanted}")
    stores: dict[str, Settings] = {}
    faults: list[tuple[FieldPath, str]] = []
    for name, fields in named.items():
        try:
            stores[name] = _store(name, fields)
        except ValidationError as error:
            faults += [
                (("stores", name, *each["loc"]), each["msg"].removeprefix("Value error, ")) for each in error.errors()
            ]
        except ValueError as error:
            faults.append((("stores", name), str(error)))
    listed = root.get("copy_from", [])
    origins = [_origin(url) for url in listed] if isinstance(listed, list) else [None]
    if None in origins:
        faults.append(
            (("copy_from",), "must be a list of servers such as https://files.example.com, with no path or *")
        )
    if faults:
        problems = [Problem(position_of(at, root, positions), format_path(at), message) for at, message in faults]
        raise StoresFileError(ClusterFileError(str(file), problems))
    return StoresFile(stores, list(filter(None, origins)))


def _origin(url: Tree) -> Origin | None:
    return origin_of(url) if isinstance(url, str) and re.fullmatch(r"\w+://[^/?]+/?", url) else None


def text_of(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            if len(data := opened.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise StoresFileError(f"{file}: is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise StoresFileError(f"{file}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StoresFileError(f"{file}: is not UTF-8 or UTF-16 text: save the file as UTF-8") from None


def _store(name: str, fields: Tree) -> Settings:
    if not _NAME.fullmatch(name):
        raise ValueError("a store's name is up to 63 lower-case letters, digits, - and _")
    if not (isinstance(fields, dict) and (kind := _KINDS.get(str(fields.get("kind")).lower()))):
        raise ValueError("needs a kind: local, s3 or azure")
    return kind.model_validate({field: value for field, value in fields.items() if field != "kind"})
