"""Reads the secrets that a cluster file names as `{env: NAME}` or `{file: PATH}`.

Only a file that the operator's own command has opened is given a `SecretReader`. Without one a reference is an error,
so settings that reach a server never make it read its environment or its files.
"""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from headend.clusterfile.tree import Tree
from headend.clusterfile.values import text
from headend.model import bounds
from headend.model.errors import quoted

# Takes `env` or `file`, and the name or the path. Raises ValueError.
SecretReader = Callable[[str, str], str]

_KINDS = ("env", "file")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MOST_BYTES = 4 * bounds.MAX_URL_LENGTH


def local_secrets(folder: Path) -> SecretReader:
    """Returns a reader of this process's environment, and of files whose paths start at `folder`."""

    @cache
    def read(kind: str, name: str) -> str:
        return secret_from_env(name) if kind == "env" else secret_from_file(folder / os.path.expanduser(name))

    return read


def placeholder_secrets(kind: str, name: str) -> str:
    """Reads nothing, for commands that use no secret. Its answer is valid as a password, a key and a source."""
    return "rtsp://secret.invalid"


def secret_from_env(name: str) -> str:
    if not _VARIABLE.fullmatch(name):
        raise ValueError("needs the name of a variable, such as CAMERA_PASSWORD, with no '$'")
    if name not in os.environ:
        raise ValueError(f"the environment variable {name} is not set")
    return secret_from_bytes(os.fsencode(os.environ[name]), f"the environment variable {name}")


def secret_from_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return secret_from_bytes(file.read(_MOST_BYTES + 1), f"the file {path}")
    except OSError as error:
        raise ValueError(f"the file {path} cannot be read: {error.strerror}") from None


def secret_from_bytes(data: bytes, origin: str) -> str:
    """Decodes a secret, without the line ending that an editor adds. An empty one would open a stream to everyone."""
    if len(data) > _MOST_BYTES:
        raise ValueError(f"{origin} is too long for a secret")
    try:
        secret = data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise ValueError(f"{origin} is not UTF-8 text") from None
    if not secret:
        raise ValueError(f"{origin} is empty")
    if "\n" in secret or "\r" in secret:
        raise ValueError(f"{origin} has several lines: it must hold the secret alone")
    return secret


def secret_text(value: Tree, read: SecretReader | None) -> str:
    """Returns text as it is, and for a reference the secret that it names."""
    if not isinstance(value, dict):
        return text(value)
    if len(value) != 1 or (kind := next(iter(value))) not in _KINDS:
        raise ValueError("must be text, {env: NAME} or {file: PATH}. If this is text, put it in quotes")
    if read is None:
        raise ValueError(f"must be the value itself: only a file given to the command may use {quoted(kind)}")
    return read(kind, text(value[kind]))
