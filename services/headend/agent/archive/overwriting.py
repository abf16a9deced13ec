"""When a disk counts as short of room, and which segments make room first. It reads no clock and no disk."""

import heapq
from collections.abc import Iterable, Iterator, Mapping

from headend.agent.archive.folder import Folder
from headend.agent.archive.retention import Instruction, on_hold

_RESERVE_BYTES = 2 * 10**9


def shortfall(used: int, free: int) -> int:
    """Return how many bytes to free, so that a disk keeps 2 GB free, but from a hundredth to a tenth of its size.

    That is seconds of the fastest recording, while a pass comes twice a second. It must also be no less than the room
    at which a disk stops counting as full.
    """
    size = used + free
    return max(0, max(size // 100, min(_RESERVE_BYTES, size // 10)) - free)


def overwrite_order(folders: Iterable[Folder], instructions: Mapping[str, Instruction]) -> Iterator[tuple[Folder, int]]:
    """Yield the segments that may be overwritten: those of the lowest priority first, and among them the oldest."""

    def segments(folder: Folder, instruction: Instruction) -> Iterator[tuple[int, int, Folder]]:
        for start in folder.starts[:-1] if instruction.recording else folder.starts:
            if not on_hold(instruction, start, start):
                yield instruction.priority, start, folder

    allowed = [
        segments(folder, instruction)
        for folder in folders
        if (instruction := instructions.get(folder.stream)) and instruction.overwrite
    ]
    return ((folder, start) for _, start, folder in heapq.merge(*allowed, key=lambda each: each[:2]))
