from contextlib import aclosing

from headend.eventlog.log import Record
from headend.eventlog.sqlite import SqliteLog
from headend.events.damage import OwnWrites, damaged_keys
from headend.events.topics import ASSIGNMENTS


async def test_only_the_very_records_that_the_writer_appended_go_unchecked_and_only_once(tmp_path):
    events, own = SqliteLog(tmp_path / "events.db"), OwnWrites()
    vouched, foreign = Record("stream/own", b"\xff"), Record("stream/foreign", b"\xff")
    async with aclosing(damaged_keys(events, ASSIGNMENTS, own)) as damage, events.lead(ASSIGNMENTS) as writer:
        await writer.append([foreign])
        assert await anext(damage) == {foreign.key}

        own.expect([vouched, Record("stream/overwritten", b"\n\x0boverwritten")])
        await writer.append([vouched])
        await writer.append([Record("stream/overwritten", b"\xff")])
        assert await anext(damage) == {"stream/overwritten"}

        await writer.append([vouched])
        assert await anext(damage) == {vouched.key}
    await events.close()
