"""Why recordings are deleted, and how far a machine's clock may be off for that."""

from enum import StrEnum

MAX_CLOCK_SKEW_SECONDS = 60


class DeletionReason(StrEnum):
    """Names why a segment is deleted. The values appear in logs, reports and metrics."""

    RETENTION = "retention"  # it is older than the stream's retention
    GRACE_OVER = "grace_over"  # the stream is gone or does not record, and the grace period has passed
    DISK_FULL = "disk_full"  # it was overwritten
    EMPTY = "empty"  # it holds no video
