"""Counts a request's list entries before it is parsed: an empty one takes 2 bytes to send, and up to 200 to hold."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError

from headend.rpc.refusal import RefusalError, exhausted, invalid

MAX_ENTRIES = 300_000

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def bounded_parser(method: str, parse: Callable[[bytes], Any], *, streaming: bool) -> Callable[[bytes], Any]:
    """Wrap a request parser so that it refuses a message with too many list entries.

    gRPC parses a lone request outside any handler, where nothing may be raised, so there the refusal is returned in
    place of the request.
    """

    def bounded(data: bytes) -> Any:
        try:
            if not _too_many(method, data):
                return parse(data)
            refusal: RefusalError = exhausted(f"too many list entries in one message: the limit is {MAX_ENTRIES:,}")
        except (DecodeError, IndexError, RecursionError):
            refusal = invalid("request", "is not a message of this method's type")
        if streaming:
            raise refusal
        return refusal

    return bounded


def _too_many(method: str, data: bytes) -> bool:
    if len(data) <= 2 * MAX_ENTRIES:
        return False
    kind = descriptor_pool.Default().FindMethodByName(method[1:].replace("/", ".")).input_type
    # Every entry starts with one of a few bytes. Counting those is quick, and clears nearly every real request.
    if len(data) - len(data.translate(None, bytes(_first_bytes(kind)))) <= MAX_ENTRIES:
        return False
    return any(islice(_entries(kind, data, 0, len(data)), MAX_ENTRIES, None))


@cache
def _first_bytes(kind: Descriptor) -> frozenset[int]:
    """Return the bytes with which a list entry can start, anywhere in a message of this type."""
    found: set[int] = set()
    for field in kind.fields:
        if field.is_repeated:
            low = (field.number << 3 | _SIZED) & 0x7F
            found |= {low, low | 0x80}
        if field.message_type and field.message_type is not kind:
            found |= _first_bytes(field.message_type)
    return frozenset(found)


def _entries(kind: Descriptor, data: bytes, at: int, end: int) -> Iterator[bool]:
    """Walk the wire format, and yield once for each list entry."""
    fields = kind.fields_by_number
    while at < end:
        tag, at = _varint(data, at)
        if tag & 7 == _SIZED:
            size, start = _varint(data, at)
            at = start + size
            if field := fields.get(tag >> 3):
                if field.is_repeated:
                    yield True
                if size and field.message_type:
                    yield from _entries(field.message_type, data, start, min(at, end))
        elif tag & 7 == _VARINT:
            at = _varint(data, at)[1]
        else:
            at += _FIXED_BYTES.get(tag & 7, 0)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise DecodeError
