"""Erasing the start of a topic on a real broker takes no key's last value."""

import pytest

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.log import LogError, Record
from tests.support.waiting import eventually


@pytest.mark.long
async def test_what_follows_a_needed_record_stays_until_that_is_replaced(kafka, kafka_prefix):
    log = KafkaLog(kafka.address, prefix=kafka_prefix)

    def is_plain(record):
        return record.value == b"plain"

    async def holds(*values):
        found, batches = [], log.read("t")
        async for batch in batches:
            found += [record.value for record in batch.records]
            if batch.caught_up:
                await batches.aclose()
        return found == list(values)

    try:
        async with log.lead("t") as writer:
            await writer.append([Record("a", b"plain"), Record("b", b"needed"), Record("a", b"plain")])
            await writer.append([Record("a", b"encrypted")])
            await eventually(lambda: holds(b"plain", b"needed", b"plain", b"encrypted"))
            with pytest.raises(LogError, match="1 of them come after a record that is still needed"):
                await log.erase("t", is_plain)
            assert await holds(b"needed", b"plain", b"encrypted")
            await writer.append([Record("b", b"needed")])
            await eventually(lambda: holds(b"needed", b"plain", b"encrypted", b"needed"))
            await log.erase("t", is_plain)
            assert await holds(b"encrypted", b"needed")
    finally:
        await log.close()
