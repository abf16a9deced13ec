"""The key file: one key a line, in base64. The first encrypts, and all decrypt. `#` begins a comment."""

import asyncio
import logging
import os
import secrets
import stat
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Sequence
from pathlib import Path

from headend.encryption.cipher import KEY_BYTES, NO_KEY, PLAIN, Cipher, key_id
from headend.files.folders import sync_folder
from headend.tasks.retries import repeat

log = logging.getLogger(__name__)

_READ_EVERY_SECONDS = 1.0
_MAX_FILE_BYTES = 65_536
_HEADING = "# Headend's keys. The first encrypts, and all decrypt. Without them, the stored secrets are lost.\n"


class KeyFileError(Exception):
    """The key file cannot be read or written."""


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def read_keys(path: Path) -> list[bytes | None]:
    """Returns at least one key. The line `none` gives None. Raises KeyFileError."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise KeyFileError(f"cannot read the key file {path}: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise KeyFileError(f"{path} is no key file: it is larger than {_MAX_FILE_BYTES >> 10} KiB")
    lines = (line.partition(b"#")[0].strip() for line in content.splitlines())
    keys = [_key(line, path, number) for number, line in enumerate(lines, 1) if line]
    if not keys:
        raise KeyFileError(f"the key file {path} holds no key")
    return keys


def _key(line: bytes, path: Path, number: int) -> bytes | None:
    if line == NO_KEY.encode():
        return None
    try:
        key = b64decode(line, validate=True)
    except ValueError:
        key = b""
    if len(key) != KEY_BYTES:
        raise KeyFileError(f"line {number} of the key file {path} is no key: one is {KEY_BYTES} bytes in base64")
    return key


def write_keys(path: Path, keys: Sequence[bytes | None], *, replace: bool) -> None:
    """Writes the file durably and in one step. A new one is its owner's alone, and a replaced one keeps its access."""
    lines = (f"{b64encode(key).decode()}  # {key_id(key)}\n" if key else f"{NO_KEY}\n" for key in keys)
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".key-file-") as folder:
            draft = Path(folder) / "keys"
            draft.touch(mode=0o600)
            with draft.open("w") as file:
                file.write(_HEADING + "".join(lines))
                file.flush()
                os.fsync(file.fileno())
            if replace:
                before = target.stat()
                os.chown(draft, before.st_uid, before.st_gid)
                draft.chmod(stat.S_IMODE(before.st_mode))
                draft.replace(target)
            else:
                os.link(draft, target)  # fails if there is one
        sync_folder(target.parent)
    except FileExistsError:
        raise KeyFileError(f"{path} exists, and its keys may be in use: `headend key-file rotate` adds one") from None
    except OSError as error:
        raise KeyFileError(f"cannot write the key file {path}: {error.strerror}") from None


class KeyFile:
    """Holds a process's cipher, which follows the file while `run` runs. Without a path, nothing is encrypted.

    A process forgets no key, and starts to encrypt with another only if the file still has the present one. So a file
    that is emptied or overwritten by mistake changes nothing that is stored. Raises KeyFileError.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.cipher = Cipher(read_keys(path), str(path)) if path else PLAIN
        self.problem = ""

    async def run(self) -> None:
        if self.path:
            await repeat(lambda: asyncio.to_thread(self.read_again), pause=_READ_EVERY_SECONDS)

    def read_again(self) -> None:
        if self.path is None:
            return
        known, problem = self.cipher.keys, ""
        try:
            found = read_keys(self.path)
        except KeyFileError as error:
            found, problem = list(known), f"{error}; the keys that were read before stay in use"
        if known[0] and known[0] not in found:
            found.insert(0, known[0])
            problem = f"the key file {self.path} has lost the key {key_id(known[0])}, which is in use: put it back"
        if found[0] != known[0] or not set(found) <= set(known):
            self.cipher = Cipher([*found, *known], str(self.path))
            log.info("the key file has changed, and its first key is %s", key_id(found[0]))
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem


NO_KEY_FILE = KeyFile()
