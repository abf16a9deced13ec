"""A blob's properties as S3 and Azure keep them, in HTTP headers: which hold only ASCII, and lose a name's case."""

import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from email.errors import HeaderParseError
from email.header import decode_header, make_header

from headend.operations.blobstores.store import Properties

_WRITER, _NAMES = "headendwriter", "headendnames"
RESERVED = (_WRITER, _NAMES)

_PLAIN = re.compile(r"[!-~]+( [!-~]+)*")


def to_headers(properties: Properties, spelled: Callable[[str], str] = str.lower) -> dict[str, str]:
    """Writes properties as metadata headers. `spelled` gives a name as the store allows it."""
    headers = {spelled(name): _encoded(value) for name, value in properties.metadata.items()}
    own = {
        _WRITER: properties.writer,
        _NAMES: " ".join(name for name in properties.metadata if spelled(name) != name),
    }
    return headers | {name: value for name, value in own.items() if value}


def from_headers(
    content_type: str | None, headers: Mapping[str, str], spelled: Callable[[str], str] = str.lower
) -> Properties:
    own = {name.lower(): value for name, value in headers.items() if name.lower() in RESERVED}
    names = {spelled(name): name for name in own.get(_NAMES, "").split()}
    metadata = {
        names.get(name.lower(), name): _decoded(value) for name, value in headers.items() if name.lower() not in own
    }
    return Properties(content_type or "application/octet-stream", metadata, own.get(_WRITER, ""))


def _encoded(value: str) -> str:
    """Encodes a value that is not plain ASCII by RFC 2047, as S3 itself does."""
    return (
        value if _PLAIN.fullmatch(value) and "=?" not in value else f"=?UTF-8?B?{b64encode(value.encode()).decode()}?="
    )


def _decoded(value: str) -> str:
    try:
        return str(make_header(decode_header(value))) if value.startswith("=?") else value
    except (HeaderParseError, LookupError, UnicodeError):
        return value
