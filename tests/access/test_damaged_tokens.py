"""An unreadable record under a token's key."""

import pytest

from headend.eventlog.log import Record
from headend.eventlog.sqlite import SqliteLog
from headend.events.commits import checkpoint_record
from headend.events.topics import CLUSTER_CHANGES, TOKEN_PREFIX
from headend.v1.placement_pb2 import ListAssignmentsRequest
from tests.access.rig import ends_as, outcome, serving
from tests.support.inventory import published

DAMAGE = pytest.mark.parametrize("damage", [b"\xff\xff\xff", b"\x78\x01"], ids=["unreadable", "parses by chance"])


@pytest.fixture
async def events(tmp_path):
    log = SqliteLog(tmp_path / "events.db")
    yield log
    await log.close()


async def two_tokens(folder, events):
    async with serving(folder, "inventory") as port:
        first, second = await (await port.ready()).token("READ_ONLY"), await port.token("READ_ONLY")
        return first, second, (await published(events, second.revision)).checkpoint


async def overwrite(events, checkpoint, *values):
    records = [Record(TOKEN_PREFIX + made.token.id, value) for made, value in values]
    async with events.lead(CLUSTER_CHANGES) as writer:
        await writer.append([*records, checkpoint_record(checkpoint)])


def asker(port, made):
    stubs = port.using(made.secret)
    return lambda: stubs.ListAssignments(ListAssignmentsRequest())


@DAMAGE
async def test_a_damaged_record_revokes_no_token(tmp_path, events, damage):
    kept, revoked, checkpoint = await two_tokens(tmp_path, events)
    async with serving(tmp_path, "placement") as placement:
        await ends_as("OK", asker(placement, revoked))
        await overwrite(events, checkpoint, (kept, damage), (revoked, None))
        await ends_as("UNAUTHENTICATED", asker(placement, revoked))
        assert await outcome(asker(placement, kept)()) == "OK"


@DAMAGE
async def test_a_token_whose_only_record_is_damaged_is_published_again(tmp_path, events, damage):
    kept, _, checkpoint = await two_tokens(tmp_path, events)
    await overwrite(events, checkpoint, (kept, damage))
    async with serving(tmp_path, "placement") as placement:
        await ends_as("UNAUTHENTICATED", asker(placement, kept))
        async with serving(tmp_path, "inventory"):
            await ends_as("OK", asker(placement, kept))
