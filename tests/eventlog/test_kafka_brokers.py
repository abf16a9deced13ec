"""Which broker is believed when they disagree. `tests/faults/test_cut_off_broker.py` has this on real brokers."""

import asyncio

import pytest

from headend.eventlog.kafka import brokers as module
from headend.eventlog.kafka.internals.metadata import Metadata
from tests.support.waiting import eventually

STALE, B, C = ("127.0.0.1", 1), ("127.0.0.1", 2), ("127.0.0.1", 3)


@pytest.fixture
async def brokers(monkeypatch):
    """The first broker is cut off from the others, who have dropped it. It answers at once, and they after `delay`."""
    for name, seconds in {"_WATCH": 0.01, "_HEAD_START": 0.01, "_CROSS_CHECK": 0.01, "_LAST_RESORT": 60}.items():
        monkeypatch.setattr(module, f"{name}_SECONDS", seconds)
    brokers = module.Brokers("127.0.0.1:1,127.0.0.1:2,127.0.0.1:3")
    brokers.delay, brokers.down = 0, False

    async def metadata_from(address, _):
        if address == STALE:
            return Metadata(frozenset([STALE, B, C]), None)
        await asyncio.sleep(brokers.delay)
        if brokers.down:
            raise ConnectionRefusedError
        return Metadata(frozenset([B, C]), None)

    brokers.metadata_from = metadata_from
    assert STALE in (await brokers.until_answered(brokers.metadata)).brokers
    await eventually(lambda: brokers.departures, interval=0.01)
    yield brokers
    await brokers.close()


async def test_a_broker_that_the_others_have_dropped_is_not_believed_even_if_it_answers_sooner(brokers):
    brokers.delay = 0.05
    assert (await brokers.metadata()).brokers == {B, C}
    assert brokers.any_broker() != STALE


async def test_a_dropped_broker_is_asked_when_no_other_answers(brokers):
    brokers.down = True
    assert STALE in (await brokers.metadata()).brokers
