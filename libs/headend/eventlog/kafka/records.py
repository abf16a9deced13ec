"""Between our records and aiokafka's. No I/O."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from aiokafka import ConsumerRecord

from headend.eventlog.kafka.internals.corrections import UNDECODABLE_NAME
from headend.eventlog.log import Record


def batches(records: Iterable[Record], create_batch: Callable[[], Any]) -> Iterator[Any]:
    """Pack the records into as few of a producer's batches as hold them."""
    batch = create_batch()
    for key, value, headers in records:
        pairs = [(name, text.encode()) for name, text in headers.items()] if headers else []
        while batch.append(timestamp=None, key=key.encode(), value=value, headers=pairs) is None:
            yield batch
            batch = create_batch()
    yield batch


def record_of(stored: ConsumerRecord) -> Record:
    if not stored.headers:
        return Record(_text(stored.key), stored.value)
    headers = {name: _text(value) for name, value in stored.headers if name != UNDECODABLE_NAME}
    return Record(_text(stored.key), stored.value, headers)


def records_of(stored: Iterable[ConsumerRecord]) -> list[Record]:
    """Those that can be decoded whole."""
    return [record_of(each) for each in stored if not (each.headers and has_undecodable_header(each))]


def has_undecodable_header(stored: ConsumerRecord) -> bool:
    return bool(stored.headers) and any(name == UNDECODABLE_NAME for name, _ in stored.headers)


def _text(data: bytes | None) -> str:
    """Anyone can write to a topic, and what they write must not stop a reader."""
    return (data or b"").decode(errors="replace")
