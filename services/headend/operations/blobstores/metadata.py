"""Which metadata a request may add to a blob. The rules are the same in every store."""

import re
from collections.abc import Mapping

from headend.model.errors import quoted
from headend.operations.blobstores.headers import RESERVED
from headend.operations.errors import Code, OperationError

MAX_METADATA_BYTES = 4_096
MAX_METADATA_NAMES = 64

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


def checked_metadata(metadata: dict[str, str]) -> dict[str, str]:
    """Returns the metadata if every store can hold its names and values, and raises ValueError if not."""
    seen: dict[str, str] = {}
    for name, value in metadata.items():
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"{quoted(name)} is not a name: use ASCII letters, digits, - and _, and begin with a letter"
            )
        if _folded(name) in RESERVED:
            raise ValueError(f"the name {name!r} is Headend's own")
        if (earlier := seen.setdefault(_folded(name), name)) != name:
            raise ValueError(f"{quoted(earlier)} and {quoted(name)} are one name to a store")
        value.encode()  # half of a surrogate pair is not text
    return metadata


def merged(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Adds `new` to `old`, replacing names that a store takes for the same.

    Raises OperationError if the result is too large.
    """
    replaced = set(map(_folded, new))
    both = {name: value for name, value in old.items() if _folded(name) not in replaced} | dict(new)
    if len(both) > MAX_METADATA_NAMES or len("".join([*both, *both.values()]).encode()) > MAX_METADATA_BYTES:
        limit = f"{MAX_METADATA_NAMES} names and {MAX_METADATA_BYTES:,} bytes"
        raise OperationError(Code.INVALID_DATA, f"data.blobMetadata: a blob's metadata is limited to {limit}")
    return both


def _folded(name: str) -> str:
    return name.lower().replace("-", "_")
