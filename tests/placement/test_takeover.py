"""A placement reads each topic once, however often the lead changes hands, and misses nothing by it."""

import asyncio
import contextlib
from collections import Counter

import pytest

from headend.eventlog.log import LogError
from headend.eventlog.sqlite import SqliteLog
from headend.eventlog.sqlite_file import LogFile
from headend.events.commits import replay
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES, TERM_KEY
from headend.placement.scheduler.scheduler import Scheduler
from tests.placement.records import stream, streamer
from tests.placement.test_service import listed
from tests.support.waiting import eventually

ONCE = {CLUSTER_CHANGES: 1, ASSIGNMENTS: 1}


class ObservedLog(SqliteLog):
    """Counts the reads, can hold back what they deliver, and can fail one plan's append."""

    def __init__(self, path):
        super().__init__(path)
        self.reads, self.terms, self.fault = Counter(), 0, None
        self.flowing = {topic: asyncio.Event() for topic in ONCE}
        for event in self.flowing.values():
            event.set()

    def read(self, topic):
        return self._observed(topic) if topic in ONCE else super().read(topic)

    async def _observed(self, topic):
        self.reads[topic] += 1
        async with contextlib.aclosing(super().read(topic)) as batches:
            async for batch in batches:
                await self.flowing[topic].wait()
                yield batch

    async def _append(self, topic, epoch, records):
        fault = None
        if topic == ASSIGNMENTS and records[0].key != TERM_KEY:
            fault, self.fault = self.fault, None
        if fault != "refused":
            await super()._append(topic, epoch, records)
        self.terms += records[0].key == TERM_KEY
        if fault:
            raise LogError(fault)


async def observed(site, **options):
    class Counted(Scheduler):
        made = 0

        def __init__(self, *arguments, **keywords):
            Counted.made += 1
            super().__init__(*arguments, **keywords)

    events = ObservedLog(site.path)
    site._stack.push_async_callback(events.close)
    placement = await site.start(events, scheduler_type=Counted, startup_delay_seconds=0, **options)
    placement.events, placement.schedulers = events, Counted
    return placement


async def warm_standby(site):
    standby = await observed(site, ready=False)
    await eventually(lambda: standby.service.health().problems == ("this placement is on standby",))
    return standby


async def test_a_standby_says_that_it_is_not_warm_until_it_has_read_both_topics(site):
    await site.write(streamer("z"), stream("one"))
    await site.start()
    events = ObservedLog(site.path)
    site._stack.push_async_callback(events.close)
    events.flowing[ASSIGNMENTS].clear()
    standby = await site.start(events, ready=False)
    await asyncio.sleep(0.1)
    assert "placement is still reading the event log" in standby.service.health().problems
    events.flowing[ASSIGNMENTS].set()
    await eventually(lambda: standby.service.health().problems == ("this placement is on standby",))


async def test_a_standby_takes_over_without_reading_or_building_anything_again(site):
    await site.write(streamer("z"), stream("one"))
    leader = await site.start()
    standby = await warm_standby(site)
    await listed(leader.stub, min_revision=await site.write(stream("two")))
    await leader.end()
    revision = await site.write(streamer("a"), stream("three"))
    await eventually(lambda: standby.service.health().ready)
    assert await listed(standby.stub, min_revision=revision) == [("one", "z"), ("three", "a"), ("two", "z")]
    assert (standby.events.reads, standby.schedulers.made) == (ONCE, 1)


@pytest.mark.parametrize("order", [list(ONCE), list(reversed(ONCE))])
async def test_a_standby_that_is_behind_plans_nothing_until_it_has_read_both_topics(site, order):
    await site.write(streamer("z"), stream("one"))
    leader = await site.start(startup_delay_seconds=0)
    standby = await warm_standby(site)
    for event in standby.events.flowing.values():
        event.clear()
    await listed(leader.stub, min_revision=await site.write(stream("two")))
    await leader.end()
    await site.write(streamer("a"))
    await eventually(lambda: standby.events.terms)
    for topic in order:
        await asyncio.sleep(0.15)
        assert not standby.service.health().ready
        standby.events.flowing[topic].set()
    await eventually(lambda: standby.service.health().ready)
    assert await listed(standby.stub) == [("one", "z"), ("two", "z")]  # planned afresh, the second would go to a


async def test_a_leader_that_loses_the_lead_and_wins_it_again_does_not_replay(site):
    await site.write(streamer("z"), stream("one"))
    placement = await observed(site)
    with contextlib.closing(LogFile(site.path)) as file:
        file.fence(ASSIGNMENTS)
    revision = await site.write(stream("two"))
    await eventually(lambda: placement.events.terms == 2 and placement.service.health().ready)
    assert await listed(placement.stub, min_revision=revision) == [("one", "z"), ("two", "z")]
    assert (placement.events.reads, placement.schedulers.made) == (ONCE, 1)


async def test_a_plan_whose_append_is_in_doubt_holds_only_if_the_log_has_it(site):
    await site.write(streamer("z"), stream("one"))
    placement = await observed(site)
    for terms, fault, holder in ((2, "refused", "z"), (3, "stored, with no answer", "a")):
        placement.events.fault = fault
        await site.write(streamer("z", "OFFLINE"), streamer("a"))
        await eventually(lambda: placement.events.fault is None)
        revision = await site.write(streamer("z"))
        await eventually(lambda terms=terms: placement.events.terms == terms and placement.service.health().ready)
        assert await listed(placement.stub, min_revision=revision) == [("one", holder)]
    assert (await replay(site.events, ASSIGNMENTS)).checkpoint.revision == revision
    assert (placement.events.reads, placement.schedulers.made) == (ONCE, 1)
