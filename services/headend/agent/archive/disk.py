"""One archive disk, and what it held at the latest scan. A folder is listed again only when it has changed."""

import logging
import os
import shutil
import stat
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from headend.agent.archive.folder import Folder, opened, segment_start
from headend.model.names import valid_stream_name

# For this long, a disk that cannot be read is taken to hold what it held.
_LOST_AFTER_SECONDS = 600
# File systems keep coarse times: a folder that changed this lately may change again under the same time.
_SETTLED_NANOS = 2_000_000_000
log = logging.getLogger(__name__)


class Disk:
    """The folders and the free space of one archive folder, as last scanned.

    One thread scans. Others may read the attributes, which are replaced and never changed in place.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders: Mapping[str, Folder] = {}
        self.unreadable: Mapping[str, str] = {}  # why, by path; the empty path is the whole disk
        self.lost = True
        self.used = self.free = self.device = 0
        self._seen = 0.0

    def scan(self, still_there: Callable[[], bool] = lambda: True) -> None:
        """List what has changed. Unless the disk is `still_there` afterwards, what was listed is not believed."""
        try:
            status, usage = os.stat(self.root), shutil.disk_usage(self.root)
            folders, unreadable = self._walk()
        except OSError as error:
            self.set_unreadable(error.strerror or "unreadable")
            return
        if not still_there():
            self.set_unreadable("the disk is gone")
            return
        self._note_unreadable(unreadable)
        self.folders, self.used, self.free, self.lost = folders, usage.used, usage.free, False
        self.device, self._seen = status.st_dev, time.monotonic()

    def read_error(self, stream: str) -> str | None:
        """Return why some of a stream's archive cannot be read, or None if all of it can."""
        for path, why in self.unreadable.items():
            if not path or f"{stream}/".startswith(f"{path}/") or path.startswith(f"{stream}/_"):
                return f"cannot read {self.root / path}: {why}"
        return None

    def forget(self) -> None:
        """Drop what the disk held, because another takes its place."""
        self.folders = {}

    def set_unreadable(self, why: str) -> None:
        """Note that none of the disk can be read."""
        self._note_unreadable({"": why})
        if time.monotonic() - self._seen > _LOST_AFTER_SECONDS:
            self.folders, self.lost = {}, True

    def _note_unreadable(self, unreadable: Mapping[str, str]) -> None:
        for path in unreadable.keys() - self.unreadable.keys():
            log.warning("cannot read %s: %s", self.root / path, unreadable[path])
        self.unreadable = unreadable

    def _walk(self) -> tuple[dict[str, Folder], dict[str, str]]:
        folders, unreadable, waiting = {}, {}, [""]
        while waiting:
            path = waiting.pop()
            try:
                folder = self._list_folder(path)
            except OSError as error:
                if not path:
                    raise
                if isinstance(error, FileNotFoundError):
                    os.stat(self.root)  # the whole disk may have gone during the walk
                    continue
                unreadable[path] = error.strerror or "unreadable"
                folder = self.folders.get(path)
            if folder:
                folders[path] = folder
                waiting += folder.children
        return folders, unreadable

    def _list_folder(self, path: str) -> Folder | None:
        status = os.lstat(f"{self.root}/{path}")
        if not stat.S_ISDIR(status.st_mode):
            return None
        stamp = status.st_dev, status.st_ino, status.st_ctime_ns
        if (known := self.folders.get(path)) and known.stamp == stamp:
            return known
        settled = abs(time.time_ns() - status.st_ctime_ns) > _SETTLED_NANOS
        stream = _owner(path)
        starts, children = [], []
        with opened(self.root, path) as descriptor, os.scandir(descriptor) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    child = f"{path}/{entry.name}" if path else entry.name
                    if _owner(child) or _owner(f"{child}/x"):  # `all` is reserved, and `all/x` is not
                        children.append(child)
                elif stream and entry.is_file(follow_symlinks=False) and (start := segment_start(entry.name)):
                    starts.append(start)
        return Folder(self.root, path, stream, tuple(sorted(starts)), tuple(children), stamp if settled else None)


def _owner(path: str) -> str:
    """Return the stream to which a folder belongs, or "" if its path is no stream's."""
    parent, _, last = path.rpartition("/")
    try:
        return valid_stream_name(parent if last.startswith("_") else path)
    except ValueError:
        return ""
