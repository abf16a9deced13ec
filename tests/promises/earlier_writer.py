"""Lets release 1 and this code take turns on a Kafka topic: `python -m tests.promises.earlier_writer PYTHON`.

PYTHON is the interpreter of an environment that has release 1 installed.
"""

import argparse
import asyncio
import signal
import subprocess
import tempfile
from contextlib import aclosing

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.log import Record
from tests.eventlog.owner import TOPIC, read_until, replay
from tests.eventlog.test_kafka_handoff import begun_ahead
from tests.support.kafka import running_kafka
from tests.support.programs import spawn

# Says what it finds each time that it wins, and then appends each line of its input until that fails.
EARLIER = f"""
import asyncio, sys
from headend.eventlog.kafka import KafkaLog
from headend.eventlog.log import LogError, Record

async def main(log):
    while await asyncio.to_thread(input) == "stand":
        try:
            async with log.lead("{TOPIC}") as writer:
                keys = []
                async for batch in log.read("{TOPIC}"):
                    keys += [record.key for record in batch.records]
                    if batch.caught_up:
                        break
                print("leads", *keys, flush=True)
                while (key := await asyncio.to_thread(input)) != "leave":
                    await writer.append([Record(key, b"old")])
                    print("stored", flush=True)
        except LogError:
            print("refused", flush=True)

asyncio.run(main(KafkaLog(sys.argv[1])))
"""


async def take_turns(address, earlier):
    async def hear():
        return (await asyncio.to_thread(earlier.stdout.readline)).strip()

    async def ask(line):
        print(line, file=earlier.stdin)
        return await hear()

    log = KafkaLog(address)
    assert [await ask("stand"), await ask("old-1")] == ["leads", "stored"]
    for number, codec in enumerate(("zstd", "lz4", "snappy", "gzip"), 2):
        new = KafkaLog(address, compression=codec)
        leading = new.lead(TOPIC)
        standby = asyncio.create_task(leading.__aenter__())
        assert not (await asyncio.wait([standby], timeout=2))[0]
        assert await ask(f"old-{number}") == "stored"
        earlier.send_signal(signal.SIGSTOP)
        writer = await standby
        earlier.send_signal(signal.SIGCONT)
        assert await ask("late") == "refused"

        waiting = asyncio.create_task(ask("stand"))
        assert not (await asyncio.wait([waiting], timeout=2))[0]
        await writer.append([Record(codec, b"new" * 10_000)])
        await begun_ahead(writer)  # which the earlier writer must abort, and its reader pass
        await leading.__aexit__(None, None, None)
        await new.close()
        keys = [record.key for record in await replay(log)]
        assert (await waiting).split() == ["leads", *keys]
        assert keys[-2:] == [f"old-{number}", codec]
        print(f"each waits for the other, the earlier writer is fenced, and it reads {codec}")
    async with aclosing(log.read(TOPIC)) as reader:
        assert await ask("last") == "stored"
        assert len(await read_until(reader, Record("last", b"old"))) == 10
    await log.close()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.promises.earlier_writer", description=__doc__)
    parser.add_argument("python")
    python = parser.parse_args().python
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        running_kafka() as kafka,
        tempfile.TemporaryDirectory() as folder,
        spawn([python, "-I", "-c", EARLIER, kafka.address], cwd=folder, **pipes) as earlier,
    ):
        try:
            asyncio.run(take_turns(kafka.address, earlier))
        finally:
            earlier.kill()


if __name__ == "__main__":
    main()
