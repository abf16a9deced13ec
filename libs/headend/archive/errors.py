"""The errors of an export. No message holds a key."""


class ExportError(Exception):
    """No file was written. Another try may succeed."""


class NoRecordingError(ExportError):
    """Every machine answered, and none has video in the range."""
