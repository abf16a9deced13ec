"""A record that other clients can write, and aiokafka can neither write nor read."""

from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from headend.eventlog.kafka.brokers import Brokers
from headend.eventlog.kafka.partition import open_partition

CRC = slice(17, 21)  # of all that follows it in the batch


async def append_latin1_header(address, topic):
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1024)
    builder.append(0, None, b"key", b"{}", [("name", b"")])
    batch = bytearray(builder.build()).replace(b"name", "näme".encode("latin-1"))
    batch[CRC] = calc_crc32c(bytes(batch[CRC.stop :])).to_bytes(4)
    brokers = Brokers(address)
    async with open_partition(brokers, topic) as partition:
        await partition.produce(None, bytes(batch))
    brokers.close()
