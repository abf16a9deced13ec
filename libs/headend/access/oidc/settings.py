"""The file that `--oidc` names: the provider, and which values of a claim give which role."""

from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)
from yarl import URL

from headend.model.patterns import valid_stream_pattern
from headend.rpc.loopback import is_loopback

Text = Annotated[str, StringConstraints(min_length=1)]


def private_url(text: str) -> str:
    """Return the URL, or raise ValueError if others could read or change what travels to it."""
    url = URL(text)
    if not (url.host and (url.scheme == "https" or (url.scheme == "http" and is_loopback(url.host)))):
        raise ValueError("must be an https:// URL, or an http:// one on loopback")
    return text


class Grant(BaseModel):
    """What one value of the role claim gives."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    role: Literal["admin", "operator", "read-only", "orchestrator", "viewer"]
    streams: tuple[Annotated[str, AfterValidator(valid_stream_pattern)], ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_role_alone(cls, given: object) -> object:
        return {"role": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_streams(self) -> Self:
        if self.streams and self.role != "viewer":
            raise ValueError("only a viewer can be limited to some streams")
        return self


class OidcSettings(BaseModel):
    """The whole file. docs/sign-in.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    issuer: str
    client_id: Text
    client_secret_file: Path | None = None
    ca_file: Path | None = None
    audiences: tuple[Text, ...] = ()
    scopes: tuple[Text, ...] = ("profile", "email")
    name_claim: str = ""
    role_claim: Text = "groups"
    streams_claim: str = ""
    roles: Annotated[dict[Text, Grant], Field(min_length=1)]

    @field_validator("issuer")
    @classmethod
    def _check_issuer(cls, issuer: str) -> str:
        url = URL(private_url(issuer))
        if url.user or url.query_string or url.fragment or "/.well-known/" in url.path:
            raise ValueError("must be the `iss` of the provider's tokens, with no login, query or /.well-known/")
        return issuer

    @model_validator(mode="after")
    def _check_viewers(self) -> Self:
        for value, grant in self.roles.items():
            if grant.role == "viewer" and not (grant.streams or self.streams_claim):
                raise ValueError(f"roles.{value}: a viewer needs `streams`, or else set streams_claim")
        return self


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that a group named 0012 stays that, and refuses to pick one of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise ValueError(f"{key} is given twice")
        return super().construct_mapping(node, deep)


def read_settings(file: Path) -> OidcSettings:
    """Read the file, or raise a ValueError that says what is wrong. Its paths start at its own folder."""
    try:
        content = yaml.load(file.read_bytes(), _TextLoader)
    except OSError as error:
        raise ValueError(error.strerror) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("it is not valid YAML" + (f", at line {mark.line + 1}" if mark else "")) from None
    if not isinstance(content, dict):
        raise ValueError("it must have the keys issuer, client_id and roles")
    for key in ("client_secret_file", "ca_file"):
        if isinstance(path := content.get(key), str):
            content[key] = file.parent / path if path else None
    try:
        return OidcSettings.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        words = {
            "extra_forbidden": "there is no such setting",
            "missing": "is required",
            "tuple_type": "must be a list",
        }
        message = words.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise ValueError(": ".join(filter(None, (".".join(map(str, first["loc"])), message)))) from None
