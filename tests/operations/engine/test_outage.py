"""Work that runs while PostgreSQL is away."""

import asyncio

import pytest

from tests.support.operations import outcome, submit
from tests.support.waiting import eventually

pytestmark = pytest.mark.long


@pytest.fixture
def database_url(freezable_postgres):
    return freezable_postgres.new_database()


async def test_an_encode_works_through_an_outage_and_no_other_worker_takes_it_afterwards(site, freezable_postgres):
    stopped, worked = asyncio.Event(), asyncio.Event()

    async def short(job):
        try:
            await stopped.wait()
        finally:
            stopped.set()

    async def encode(job):
        await stopped.wait()  # so the leases have run out
        await job.progress(50)
        worked.set()
        await job.save()

    site.chores = {"encode": encode, "short": short}
    first = await site.start(lease_seconds=4)
    await submit(first, "test.long", "job", choreName="encode")
    await submit(first, "test.short", "other", choreName="short")
    await eventually(lambda: site.runs["encode"] and site.runs["short"])
    others = [await site.start(lease_seconds=4) for _ in range(3)]
    with freezable_postgres.frozen():
        await eventually(worked.is_set)
        await eventually(lambda: not any(node.service.health().ready for node in (first, *others)))
    await eventually(lambda: first.service.health().ready)
    assert (await outcome(first, "job")).types == ["acknowledge", "test.long.processing", "test.long.success"]
    assert (await outcome(first, "other")).types == ["acknowledge", "test.short.success"]
    assert site.runs == {"encode": 1, "short": 2}
