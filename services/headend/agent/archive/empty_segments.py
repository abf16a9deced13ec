"""Removes the empty files that MediaMTX leaves, one with every try, while a disk has no room."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from headend.agent.archive.deletion import Deleter
from headend.agent.archive.disk import Disk
from headend.agent.archive.folder import Folder, opened, segment_name
from headend.agent.archive.retention import Instruction, Reason
from headend.v1.renderer_pb2 import StreamConfig

_WHOLE_IN_A_ROW = 3  # the search goes back from the newest segment until it has met this many


def remove_empty_segments(disk: Disk, streams: Mapping[str, StreamConfig], deleter: Deleter) -> None:
    """Delete the empty files among the newest segments of these streams. They hold nothing that a hold could keep."""
    for folder in disk.folders.values():
        if folder.starts and (stream := streams.get(folder.stream)):
            with suppress(OSError):  # the disk's own problem is reported
                if empty := sorted(_empty(folder)):
                    deleter.delete(folder, empty, Reason.EMPTY, Instruction(stream.record), time.time_ns() // 1000)


def _empty(folder: Folder) -> Iterator[int]:
    whole = 0
    with opened(folder.root, folder.path) as descriptor:
        for start in reversed(folder.starts):
            with suppress(FileNotFoundError):
                whole = whole + 1 if os.lstat(segment_name(start), dir_fd=descriptor).st_size else 0
                if whole == _WHOLE_IN_A_ROW:
                    return
                if not whole:
                    yield start
