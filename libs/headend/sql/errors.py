"""Errors that a process can catch without importing SQLAlchemy, which takes half a second."""


class UnusableDatabaseError(Exception):
    """The URL or the database is one that this release cannot use. Trying again will not help."""


class DatabaseDownError(Exception):
    """The database did not answer. A write may or may not have been stored."""
