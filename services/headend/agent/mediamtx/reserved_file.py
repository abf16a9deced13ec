"""Replaces MediaMTX's config file in space that was set aside, so that streams can change while the disk is full."""

import os
from contextlib import suppress
from pathlib import Path

_ROOM_BYTES = 64 * 1024  # for about 200 more streams


def replace_in_reserve(file: Path, content: bytes) -> None:
    """Replace `file` atomically with `content` and trailing spaces. Only its owner can read it.

    The file and a spare one take turns, and each is overwritten where it lies. That needs no free block, unless the
    content has outgrown the room or the file system copies on write.
    """
    spare, leaving = file.with_name(f"{file.name}.spare"), file.with_name(f"{file.name}.old")
    _overwrite(spare, content)
    leaving.unlink(missing_ok=True)
    with suppress(OSError):  # there is no file yet, or the file system has no hard links
        os.link(file, leaving)
    spare.replace(file)
    with suppress(OSError):
        if leaving.exists():
            leaving.replace(spare)
        else:
            _overwrite(spare, b" " * len(content))


def _overwrite(file: Path, content: bytes) -> None:
    with open(file, "r+b", opener=lambda path, flags: os.open(path, flags | os.O_CREAT, 0o600)) as output:
        with suppress(OSError):
            os.posix_fallocate(output.fileno(), 0, len(content) + _ROOM_BYTES)
        output.write(content.ljust(os.fstat(output.fileno()).st_size))
