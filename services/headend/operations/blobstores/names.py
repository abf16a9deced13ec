"""Which names of containers and blobs are allowed. They are the same in every store, so that any copy can be made."""

import re
import unicodedata
from urllib.parse import unquote

from headend.operations.errors import Code, OperationError

MAX_PATH_BYTES = 1_024
CONTAINER = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


def after(start: str, uri: str) -> str | None:
    """What follows `start`, which is a scheme and a host, and so may be in any letter case."""
    return uri[len(start) :] if uri[: len(start)].lower() == start.lower() else None


def decoded(text: str) -> str:
    """The part of a URI after its store, as plain text."""
    if len(text) > 4 * MAX_PATH_BYTES:
        raise _too_long()
    _refuse_traversal(text)
    if "?" in text or "#" in text:
        raise _invalid("a blob's URI has no query or fragment: in a name, write ? as %3F and # as %23")
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        raise OperationError(Code.FORBIDDEN, "the URI's % escapes are not UTF-8") from None


def checked_container(name: str) -> str:
    _refuse_traversal(name[:MAX_PATH_BYTES])
    if not CONTAINER.fullmatch(name):
        raise _invalid("a container's name is a letter or a digit, then up to 62 of those, dots, - and _")
    return name


def checked_path(path: str) -> str:
    if len(path.encode(errors="replace")) > MAX_PATH_BYTES:
        raise _too_long()
    _refuse_traversal(path)
    if "\\" in path or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in path):
        raise _invalid("a blob's path cannot hold a backslash or a control character")
    if {"", "."} & set(path.split("/")):
        raise _invalid("a blob's path cannot be empty, end with a slash, or hold // or /./")
    return path


def is_path(path: str) -> bool:
    try:
        return bool(checked_path(path))
    except OperationError:
        return False


def _refuse_traversal(text: str) -> None:
    """Refuses `..` however often it is encoded, since a proxy or a store may decode once more than we do."""
    while (plainer := unicodedata.normalize("NFKC", unquote(text))) != text:
        text = plainer
    if ".." in re.split(r"[/\\]", text):
        raise OperationError(Code.FORBIDDEN, "a path cannot hold ..")


def _too_long() -> OperationError:
    return _invalid(f"a blob's path is longer than the limit of {MAX_PATH_BYTES:,} bytes")


def _invalid(message: str) -> OperationError:
    return OperationError(Code.INVALID_DATA, message)
