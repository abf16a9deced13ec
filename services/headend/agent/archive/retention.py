"""What may be deleted. It reads no clock and no disk; times are in microseconds."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from datetime import timedelta

from headend.model.deletion import DeletionReason

# How long a folder's newest segment must lie unchanged to count as finished. A stalled source keeps its file open.
_IDLE_WHILE_RECORDING = 60_000_000
_IDLE = 2_000_000
# Few steps, since a change of segment length restarts the recorder.
_SEGMENT_DURATIONS = (
    (timedelta(hours=6), timedelta(minutes=10)),
    (timedelta(minutes=10), timedelta(minutes=1)),
    (timedelta(minutes=1), timedelta(seconds=5)),
)
EVERYTHING = 1 << 62
Reason = DeletionReason


@dataclass(frozen=True, slots=True)
class Instruction:
    """What the config says of one archive."""

    recording: bool = False
    max_age: int | None = None
    delete_time: int | None = None
    unaccounted: bool = False
    holds: tuple[tuple[int, int], ...] = ()  # each from its start up to its end
    overwrite: bool = False
    priority: int = 0


def segment_duration(retention: timedelta) -> timedelta:
    """Return the segment length for a retention. Segments are deleted whole, so an archive may outlive it by this."""
    return next((duration for least, duration in _SEGMENT_DURATIONS if retention >= least), timedelta(seconds=1))


def cutoff(instruction: Instruction, now: int, *, current: bool) -> int | None:
    """Return the time before which segments are deleted, or None to keep all.

    A config that may be out of date never deletes a whole archive.
    """
    if instruction.max_age is not None and instruction.max_age > 0:
        return now - instruction.max_age
    if instruction.delete_time is not None and instruction.delete_time <= now and current and not instruction.recording:
        return EVERYTHING
    return None


def on_hold(instruction: Instruction, start: int, end: int) -> bool:
    """Return whether any of the time from `start` to `end` is on hold."""
    return any(start < held_end and held_start <= end for held_start, held_end in instruction.holds)


def may_go(instruction: Instruction, start: int, end: int, before: int) -> bool:
    """Return whether the segment from `start` to `end` lies wholly before the cutoff, with none of it on hold."""
    return end < before and not on_hold(instruction, start, end)


def may_be_open(instruction: Instruction, modified: int, now: int) -> bool:
    """Whether the recorder may still be writing the newest segment of a folder."""
    return abs(now - modified) < (_IDLE_WHILE_RECORDING if instruction.recording else _IDLE)


def next_hold(
    held: Set[str],
    instructions: Mapping[str, Instruction],
    archives: Set[str],
    size: Callable[[str], int],
    *,
    current: bool,
) -> frozenset[str]:
    """Return the orphans that must wait for an operator's approval.

    Unaccounted orphans are held when they are most of the archives, by count or by bytes. While any is held, every
    other is held with it. Only a current config that names an archive and accounts for it releases it. A config that
    omits it, a missing disk and a change in the proportions do not.
    """
    kept = frozenset(name for name in held if not current or name not in instructions or instructions[name].unaccounted)
    orphans = {name for name in archives if name in instructions and instructions[name].unaccounted}
    if orphans <= kept:
        return kept
    if orphans & kept or 2 * len(orphans) > len(archives) or 2 * sum(map(size, orphans)) > sum(map(size, archives)):
        return kept | orphans
    return kept
