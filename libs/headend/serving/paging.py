"""Page sizes and tokens. A token holds the last key that was sent, so edits between pages skip and repeat nothing."""

import base64
import zlib

from headend.rpc.refusal import invalid


def page_size(asked: int, default: int, most: int) -> int:
    if asked < 0:
        raise invalid("page_size", "must not be negative")
    return min(asked or default, most)


def page_token(last_key: str, query: str) -> str:
    """Make the token of the page after `last_key`.

    `query` is what must not change between pages, such as the filter.
    """
    return base64.urlsafe_b64encode(f"{_checksum(last_key, query)}:{last_key}".encode()).decode()


def key_after(token: str, query: str) -> str:
    """The key after which this page starts: empty for the first page."""
    if not token:
        return ""
    try:
        checksum, _, last_key = base64.urlsafe_b64decode(token).decode().partition(":")
    except ValueError:
        checksum = last_key = ""
    if checksum != _checksum(last_key, query):
        raise invalid("page_token", "is not the next_page_token of this same query")
    return last_key


def _checksum(last_key: str, query: str) -> str:
    return f"{zlib.crc32(f'{query}:{last_key}'.encode()):08x}"
