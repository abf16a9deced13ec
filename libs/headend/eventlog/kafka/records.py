"""Between records and Kafka's record batches. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from headend.eventlog.log import Record

_BATCH_BYTES = 512 * 1024  # a larger record travels alone
_SEQUENCES = 2**31


class Encoder:
    """Packs one producer's records, numbering them as the broker expects."""

    def __init__(self, producer_id: int, epoch: int) -> None:
        self._producer_id = producer_id
        self._epoch = epoch
        self._sequence = 0

    def batches(self, records: Iterable[Record]) -> Iterator[tuple[bytes, int]]:
        """Each batch, with the number of records in it."""
        builder, count = self._builder(), 0
        for key, value, headers in records:
            pairs = [(name, text.encode()) for name, text in headers.items()] if headers else []
            while builder.append(count, None, key.encode(), value, pairs) is None:
                yield self._finish(builder, count)
                builder, count = self._builder(), 0
            count += 1
        if count:
            yield self._finish(builder, count)

    def _builder(self) -> Any:
        return DefaultRecordBatchBuilder(
            magic=2,
            compression_type=0,
            is_transactional=1,
            producer_id=self._producer_id,
            producer_epoch=self._epoch,
            base_sequence=self._sequence,
            batch_size=_BATCH_BYTES,
        )

    def _finish(self, builder: Any, count: int) -> tuple[bytes, int]:
        self._sequence = (self._sequence + count) % _SEQUENCES
        return bytes(builder.build()), count


def committed(data: bytes, aborted: Sequence[tuple[int, int]], position: int) -> tuple[list[Record], int]:
    """The committed records from `position` on, and the position after the data.

    `aborted` lists the producer and first offset of each aborted transaction that overlaps the data.
    """
    upcoming = sorted(aborted, key=lambda transaction: transaction[1], reverse=True)
    aborting: set[int] = set()
    records: list[Record] = []
    batches = MemoryRecords(data)
    while batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException(f"at offset {batch.base_offset}")
        while upcoming and upcoming[-1][1] < batch.next_offset:
            aborting.add(upcoming.pop()[0])
        if batch.is_control_batch:
            # Compaction can leave a marker empty, so its kind is not looked at: either kind ends the transaction.
            aborting.discard(batch.producer_id)
        elif batch.producer_id not in aborting:
            with suppress(UnicodeDecodeError):  # in a header's name, so the batch is another program's
                records.extend(record_of(stored) for stored in batch if stored.offset >= position)
        position = max(position, batch.next_offset)
    return records, position


def record_of(stored: Any) -> Record:
    headers = {name: _text(value) for name, value in stored.headers} if stored.headers else None
    return Record(_text(stored.key), stored.value, headers)


def _text(data: bytes | None) -> str:
    """Anyone can write to a topic, and what they write must not stop a reader."""
    return (data or b"").decode(errors="replace")
