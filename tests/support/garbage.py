"""A record that other clients can write, and aiokafka can neither write nor read."""

from unittest.mock import Mock

from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

LATIN1_NAME = Mock(encode=lambda _: "näme".encode("latin-1"))


async def append_latin1_header(address, topic, before=(), after=(), codec=0):
    """One batch: the values `before`, then b"{}" with that header, then the values `after`."""
    async with AIOKafkaProducer(bootstrap_servers=address) as producer:
        batch = producer.create_batch()
        batch._builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 1 << 20)  # this one calls `encode`
        for value in before:
            batch.append(timestamp=None, key=b"k", value=value)
        batch.append(timestamp=None, key=b"key", value=b"{}", headers=[(LATIN1_NAME, b"")])
        for value in after:
            batch.append(timestamp=None, key=b"k", value=value, headers=[("name", b"text"), ("empty", None)])
        await (await producer.send_batch(batch, topic, partition=0))
