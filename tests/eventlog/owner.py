"""What the log's tests do as the owner of a topic, also as a process of its own."""

import asyncio
import sys
from pathlib import Path

from headend.eventlog.log import LogError, Record

TOPIC = "topic"


def open_log(kind, address, prefix=""):
    if kind == "sqlite":
        from headend.eventlog.sqlite import SqliteLog

        return SqliteLog(Path(address))
    from headend.eventlog.kafka import KafkaLog

    return KafkaLog(address, prefix=prefix)


async def write(log, *appends):
    async with log.lead(TOPIC) as writer:
        for records in appends:
            await writer.append(records)


async def replay(log):
    reader = log.read(TOPIC)
    records = []
    async for batch in reader:
        records += batch.records
        if batch.caught_up:
            await reader.aclose()
    return records


async def read_until(reader, last):
    records = []
    async with asyncio.timeout(60):
        while last not in records[-1:]:
            records += (await anext(reader)).records
    return records


def state_of(records):
    return {key: value for key, value in {key: value for key, value, _ in records}.items() if value is not None}


async def _lead(log):
    async with log.lead(TOPIC) as writer:
        print("leading", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                await writer.append([Record(line.strip(), b"rival")])
                print("stored", flush=True)
            except LogError as error:
                print(type(error).__name__, flush=True)


if __name__ == "__main__":
    asyncio.run(_lead(open_log(*sys.argv[1:])))
