"""What may be deleted. It reads no clock and no disk; times are in microseconds."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from datetime import timedelta

# How long a folder's newest segment must lie unchanged to count as finished. A stalled source keeps its file open.
_QUIET_WHILE_RECORDING = 60_000_000
_QUIET = 2_000_000
# Few steps, since a change of segment length restarts the recorder.
_SEGMENT_DURATIONS = (
    (timedelta(hours=6), timedelta(minutes=10)),
    (timedelta(minutes=10), timedelta(minutes=1)),
    (timedelta(minutes=1), timedelta(seconds=5)),
)
EVERYTHING = 1 << 62


@dataclass(frozen=True, slots=True)
class Instruction:
    """What the config says of one archive."""

    recording: bool = False
    max_age: int | None = None
    delete_time: int | None = None
    unaccounted: bool = False


def segment_duration(retention: timedelta) -> timedelta:
    """Segments go whole, so their length is how far an archive may outlive its retention."""
    return next((duration for least, duration in _SEGMENT_DURATIONS if retention >= least), timedelta(seconds=1))


def cutoff(instruction: Instruction, now: int, *, current: bool) -> int | None:
    """What ended before this time goes. A config that may be out of date never takes a whole archive."""
    if instruction.max_age is not None and instruction.max_age > 0:
        return now - instruction.max_age
    if instruction.delete_time is not None and instruction.delete_time <= now and current and not instruction.recording:
        return EVERYTHING
    return None


def may_be_open(instruction: Instruction, modified: int, now: int) -> bool:
    """Whether the recorder may still be writing the newest segment of a folder."""
    return abs(now - modified) < (_QUIET_WHILE_RECORDING if instruction.recording else _QUIET)


def next_hold(
    held: Set[str],
    instructions: Mapping[str, Instruction],
    archives: Set[str],
    size: Callable[[str], int],
    *,
    current: bool,
) -> frozenset[str]:
    """The orphans that wait for an operator.

    Only a current config that names an archive and accounts for it releases it. Silence, a missing disk and a new
    balance do not. While any waits, every other unaccounted orphan waits with it.
    """
    kept = frozenset(name for name in held if not current or name not in instructions or instructions[name].unaccounted)
    orphans = {name for name in archives if name in instructions and instructions[name].unaccounted}
    if orphans <= kept:
        return kept
    if orphans & kept or 2 * len(orphans) > len(archives) or 2 * sum(map(size, orphans)) > sum(map(size, archives)):
        return kept | orphans
    return kept
