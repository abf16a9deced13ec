"""When a server collects its old objects. The clocks and the size are the test's, and the collector is real."""

import errno
import gc
import weakref

import pytest

from headend.cli.hosting.memory import Reclaimer


class Cycle:
    def __init__(self):
        self.itself = self


class Process:
    def __init__(self):
        self.size, self.now, self.used = 100, 0, 0
        self.reclaimer = Reclaimer(lambda: self.size, lambda: self.now, lambda: self.used)

    async def run(self, seconds, *, busy=False):
        for _ in range(seconds):
            self.now += 1
            self.used += busy
            await self.reclaimer.check()


@pytest.fixture
def process():
    gc.freeze()  # so that a collection is quick
    gc.disable()
    yield Process()
    gc.enable()
    gc.unfreeze()


def old_garbage():
    cycle = Cycle()
    gc.collect(0)
    return weakref.ref(cycle)


async def test_old_cycles_are_freed_each_time_that_the_process_has_grown_by_a_quarter(process):
    for _ in range(2):
        garbage = old_garbage()
        process.size *= 1.2
        await process.run(600)
        assert garbage()
        process.size *= 1.1
        await process.run(60)
        assert not garbage()


async def test_growth_counts_from_the_smallest_size(process):
    process.size = 50
    await process.run(60)
    garbage, process.size = old_garbage(), 70
    await process.run(60)
    assert not garbage()


async def test_young_cycles_are_freed_as_soon_as_a_burst_is_over(process):
    garbage, process.size = weakref.ref(Cycle()), 105
    await process.run(5, busy=True)
    assert garbage()
    await process.run(1)
    assert not garbage()


async def test_a_process_that_stays_busy_collects_after_five_minutes(process):
    garbage, process.size = old_garbage(), 200
    await process.run(299, busy=True)
    assert garbage()
    await process.run(1, busy=True)
    assert not garbage()


async def test_a_process_with_no_file_left_to_open_goes_on_and_collects_later(process):
    readings = [100]

    def resident():
        if not readings:
            raise OSError(errno.EMFILE, "Too many open files")
        return readings[0]

    process.reclaimer = Reclaimer(resident, lambda: process.now, lambda: process.used)
    garbage = old_garbage()
    readings.clear()
    await process.run(120)
    assert garbage()
    readings.append(200)
    await process.run(60)
    assert not garbage()
