"""What both logs refuse, so that what works on one works on the other."""

from collections.abc import Iterable

from headend.eventlog.log import MAX_RECORD_BYTES, Record


def check_sizes(records: Iterable[Record]) -> None:
    """Raise ValueError, which unlike LogError says that trying again is no use."""
    for key, value, headers in records:
        size = len(key.encode()) + len(value or b"")
        if headers:
            size += sum(len(name.encode()) + len(text.encode()) for name, text in headers.items())
        if size > MAX_RECORD_BYTES:
            raise ValueError(f"record {key[:200]!r} takes {size:,} bytes; the limit is {MAX_RECORD_BYTES:,}")
