"""Planted bugs, which prove that the checks can fail. `plant` runs in each `headend` process before its `main`."""

import asyncio
import contextlib
import dataclasses
import itertools
import sys
import time
import uuid
from collections.abc import Callable
from typing import NamedTuple

from tests.chaos.faults import LEADER, Fault
from tests.chaos.history import CONVERGENCE, MOVES, PLANNER, RECORDINGS, WRITES


def _acknowledge_without_committing():
    """Inventory rolls back every fifth edit of a stream, and answers that it was stored."""
    from headend.inventory.storage.store import Store
    from headend.v1.inventory_pb2 import UpdateStreamResponse

    write_once, edits = Store.write_once, itertools.count(1)

    class RolledBackError(Exception):
        pass

    async def forgetful(self, retry, kind, work):
        def rolled_back(write):
            raise RolledBackError(work(write))

        try:
            lost = kind is UpdateStreamResponse and next(edits) % 5 == 0
            return await write_once(self, retry, kind, rolled_back if lost else work)
        except RolledBackError as error:
            return error.args[0]

    Store.write_once = forgetful


def _plan_without_fencing():
    """A placement that has won the election writes under a transactional id of its own, and never looks back."""
    if "placement" not in sys.argv:
        return
    from aiokafka import AIOKafkaProducer

    from headend.eventlog.kafka import KafkaLog

    lead = KafkaLog.lead

    class Unfenced:
        def __init__(self, producer, topic):
            self._producer, self._topic = producer, topic

        async def append(self, records):
            async with self._producer.transaction():
                for key, value, _ in records:
                    await self._producer.send(self._topic, value, key.encode())

        async def deposed(self):
            await asyncio.Event().wait()

    @contextlib.asynccontextmanager
    async def unfenced(self, topic):
        brokers = sys.argv[sys.argv.index("--kafka") + 1]
        producer = AIOKafkaProducer(bootstrap_servers=brokers, transactional_id=uuid.uuid4().hex)
        async with lead(self, topic), producer:
            yield Unfenced(producer, topic)

    KafkaLog.lead = unfenced


def _fail_over_at_signal_lost():
    """Inventory calls a streamer offline as soon as its signal is lost."""
    from headend.inventory.heartbeats.liveness import Liveness

    create = Liveness.__init__

    def hasty(self, timeouts):
        create(self, dataclasses.replace(timeouts, offline_after=timeouts.signal_lost_after))

    Liveness.__init__ = hasty


def _keep_a_quarter_of_the_retention():
    from headend.agent.archive import cleanup

    read = cleanup.instruction_of

    def misread(stream):
        instruction = read(stream)
        return dataclasses.replace(instruction, max_age=instruction.max_age and instruction.max_age // 4)

    cleanup.instruction_of = misread


def _stop_reading_after_a_silence():
    """A renderer stops following a topic that was silent for 10 s, and goes on serving what it has."""
    if "renderer" not in sys.argv:
        return
    from headend.eventlog.kafka import KafkaLog

    read = KafkaLog.read

    async def giving_up(self, topic):
        heard = None
        async for batch in read(self, topic):
            if batch.records:
                if heard and time.monotonic() - heard > 10 and any("writer" in each.key for each in batch.records):
                    await asyncio.Event().wait()
                heard = time.monotonic()
            yield batch

    KafkaLog.read = giving_up


class Bug(NamedTuple):
    plant: Callable[[], None]
    check: str  # the one that must catch it
    rounds: list  # faults that bring it out


BUGS = {
    "lost-write": Bug(_acknowledge_without_committing, WRITES, [[Fault("kill", "inventory-1", 15)]]),
    "second-planner": Bug(
        _plan_without_fencing, PLANNER, [[Fault("freeze", LEADER, 25)], [Fault("delay", "console-1", 5)]]
    ),
    "hasty-failover": Bug(_fail_over_at_signal_lost, MOVES, [[Fault("cut", "streamer-1", 15)]]),
    "early-delete": Bug(_keep_a_quarter_of_the_retention, RECORDINGS, [[Fault("kill", "renderer-1", 15)]]),
    "stuck-renderer": Bug(_stop_reading_after_a_silence, CONVERGENCE, [[Fault("blackhole in", "renderer-1", 15)]]),
}
