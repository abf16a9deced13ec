"""What is wrong with an archive disk, in words."""

from headend.cli.terminal.output import Row
from headend.model.streamer import DiskFault
from headend.model.wording import first_few

_STREAMS_NAMED = 3


def disk_problem_in_words(streamer: str, problem: Row) -> str:
    """Says what is wrong, what the disk held if it cannot be read, and how to go on without that."""
    text = f"the disk {problem['path']} of {streamer} {problem['detail']}"
    if count := problem["stream_count"]:
        names = problem["streams"][:_STREAMS_NAMED]
        held = first_few(names, count) if names else f"recordings of {count:,} of the streams"
        text += f"; it held {held}, from {problem['start_time']} to {problem['end_time']}"
    if problem["fault"] in (DiskFault.MISSING, DiskFault.REPLACED):
        text += "; put it back, or run `headend accept-disk` there for a new one"
    return text
