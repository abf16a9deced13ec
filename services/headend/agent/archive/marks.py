"""The mark by which an archive disk is known again: a folder `_headend-disk-ID` in its root.

No stream's name starts with `_`, and the mark is not hidden, so `rm -r DIR/*` takes it too. It is a folder so that a
path can lead through it: such a path reaches the marked disk or nothing.
"""

import hashlib
import os
import secrets
from pathlib import Path

ACCEPTANCE = "_headend-accept"  # a folder by which an operator says that this disk takes the place of the known one
_PREFIX = "_headend-disk-"


def find_mark(root: Path) -> str:
    """Return the name of the mark that a disk has, or "" if none can be seen."""
    return min((mark.name for mark in root.glob(f"{_PREFIX}*")), default="")


def find_or_make_mark(root: Path) -> str:
    """Return the name of the mark that a disk has, after giving it one if it has none."""
    if not (mark := find_mark(root)):
        mark = _PREFIX + secrets.token_hex(8)
        (root / mark).mkdir()
    return mark


def guarded_path(root: Path, mark: str, links: Path) -> Path:
    """Return a link in `links` that leads to `root` only while the marked disk is there.

    MediaMTX creates whatever folders its path lacks, and would fill the system disk beneath an empty mount point. It
    cannot create anything through a dangling link, however soon after the disk's loss it tries.
    """
    target = root / mark / ".."
    link = links / hashlib.sha256(bytes(target)).hexdigest()[:16]
    if not link.is_symlink():
        links.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    return link


def mount_point_of(root: Path) -> str:
    """Return where the file system that holds `root` is mounted."""
    return str(next(folder for folder in (root, *root.parents) if os.path.ismount(folder)))
