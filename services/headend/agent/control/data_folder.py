"""The data folder: the lock on it, and the last config, which carries the cluster's identity."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headend.agent.settings import StartError
from headend.client import Config
from headend.files.folders import sync_folder

_FORMAT = b"headend-agent-config 1"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the data folder and lock it. Raises StartError if another agent holds the lock."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(f"another agent is using {folder}: give each its own --data") from None
        yield


def write_private(file: Path, content: bytes, *, durable: bool) -> None:
    """Replace a file atomically with one that only its owner can read.

    With `durable`, the new content also survives a power cut.
    """
    temporary = file.with_name(f"{file.name}.new")
    with open(temporary, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        output.write(content)
        if durable:
            output.flush()
            os.fsync(output.fileno())
    temporary.replace(file)
    if durable:
        sync_folder(file.parent)


class ConfigFile:
    """The saved config: three lines (the format, the streamer's name, a CRC-32), then `Config.to_bytes()`."""

    def __init__(self, folder: Path, streamer: str) -> None:
        self.path = folder / "config"
        self._streamer = streamer.encode()

    def save(self, config: Config) -> None:
        body = config.to_bytes()
        write_private(self.path, b"\n".join([_FORMAT, self._streamer, _checksum(body), body]), durable=True)

    def load(self) -> Config | None:
        """Return the saved config, or None if there is none.

        One that cannot be read raises StartError: going on would forget which cluster the archives belong to.
        """
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            return None
        try:
            return self._parsed(content)
        except ValueError as error:
            advice = "Remove it to join whichever cluster --server names"
            raise StartError(f"cannot use {self.path}: {error}. {advice}") from None

    def _parsed(self, content: bytes) -> Config:
        kind, streamer, checksum, body = (*content.split(b"\n", 3), b"", b"", b"")[:4]
        if kind != _FORMAT and kind.startswith(_FORMAT[:-1]):
            raise ValueError("a newer version of Headend wrote it")
        if kind != _FORMAT or checksum != _checksum(body):
            raise ValueError("it is damaged")
        if streamer != self._streamer:
            raise ValueError(f"it belongs to the streamer {streamer.decode(errors='replace')}")
        return Config.from_bytes(body)


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)
