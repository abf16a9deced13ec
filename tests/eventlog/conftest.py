import asyncio
import subprocess
import sys

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from tests.eventlog.owner import TOPIC, open_log
from tests.support.programs import ROOT, spawn


@pytest.fixture
def place(kafka, kafka_prefix):
    return "kafka", kafka.address, kafka_prefix


@pytest.fixture
def name(kafka_prefix):
    """The topic as the broker knows it."""
    return kafka_prefix + TOPIC


@pytest.fixture
async def admin(kafka):
    client = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
    await client.start()
    yield client
    await client.close()


@pytest.fixture
async def new_log(place):
    """Opens another log on the same topics, as another process would."""
    logs = []

    def new():
        logs.append(open_log(*place))
        return logs[-1]

    yield new
    for log in logs:
        await log.close()


@pytest.fixture
def log(new_log):
    return new_log()


@pytest.fixture
async def rival(place):
    """A process that leads the topic, and appends the key on each line of its input."""
    command = [sys.executable, "-m", "tests.eventlog.owner", *place]
    with spawn(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        try:
            assert await asyncio.to_thread(process.stdout.readline) == "leading\n"
            yield process
        finally:
            process.kill()
