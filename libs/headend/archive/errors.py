"""The errors of an export. No message holds a key."""


class ExportError(Exception):
    """No file was written. Another try may succeed."""


class NoRecordingError(ExportError):
    """Every machine answered, and none has video in the range."""


class NotFoundError(ExportError):
    """No video was found in the range, but not every machine could be read."""


class TooManyFormatsError(ExportError):
    """The video changes its format more often than one export can take."""
