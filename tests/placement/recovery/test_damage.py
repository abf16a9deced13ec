from contextlib import aclosing

from headend.eventlog.log import Record
from headend.eventlog.sqlite import SqliteLog
from headend.events.damage import damaged_keys
from headend.events.topics import ASSIGNMENTS


async def test_only_the_very_value_that_the_writer_appended_goes_unchecked_and_is_then_let_go(tmp_path):
    events = SqliteLog(tmp_path / "events.db")
    vouched = {"stream/own": b"\xff", "stream/overwritten": b"\n\x0boverwritten"}
    async with aclosing(damaged_keys(events, ASSIGNMENTS, vouched)) as damage, events.lead(ASSIGNMENTS) as writer:
        await writer.append([Record(f"stream/{name}", b"\xff") for name in ("own", "overwritten", "foreign")])
        found = await anext(damage)
    await events.close()
    assert found == {"stream/overwritten", "stream/foreign"}
    assert not vouched
