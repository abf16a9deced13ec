"""Telling S3's errors apart by their codes."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import ClientError


def code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def status_of(error: ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


@contextmanager
def unless(*harmless: str) -> Iterator[None]:
    """Suppresses the errors with these codes."""
    try:
        yield
    except ClientError as error:
        if code_of(error) not in harmless:
            raise


@contextmanager
def if_offered() -> Iterator[None]:
    """Suppresses the refusal to show a setting, which a server may not have or the credentials may not read."""
    try:
        yield
    except ClientError as error:
        if status_of(error) not in (400, 403, 404, 405, 501):
            raise
