"""What both logs promise."""

import asyncio
import random

import pytest

from headend.eventlog.log import MAX_RECORD_BYTES, Batch, DeposedError, LogError, Record
from tests.eventlog.owner import TOPIC, read_until, replay, state_of, write

A, B, C = Record("a", b"1"), Record("b", b"2"), Record("c", b"3")


@pytest.fixture(params=["sqlite", "kafka"])
def place(request, tmp_path, kafka_prefix):
    if request.param == "sqlite":
        return "sqlite", tmp_path / "log.db"
    return "kafka", request.getfixturevalue("kafka").address, kafka_prefix


async def test_an_empty_topic_is_one_empty_caught_up_batch(log):
    batch = await anext(log.read(TOPIC))
    assert (list(batch.records), batch.caught_up) == ([], True)
    assert await log.last(TOPIC) is None
    assert log.reachable


async def test_records_come_back_as_they_were_written_and_in_order(log, new_log):
    records = [Record("камера/1", b"\0\xff", {"traceparent": "00-é"}), Record("empty", b""), Record("gone", None)]
    await write(log, records[:2], [], records[2:])
    assert await replay(new_log()) == records
    assert await log.last("another") is None


async def test_an_append_is_visible_as_soon_as_it_returns(log, new_log):
    other = new_log()
    async with log.lead(TOPIC) as writer:
        for number in range(10):
            record = Record("checkpoint", b"%d" % number)
            await writer.append([A, record])
            assert await other.last(TOPIC) == record


@pytest.mark.parametrize("same_log", [True, False])
async def test_a_reader_follows_the_topic_from_one_writer_to_the_next(log, new_log, same_log):
    await write(log, [A])
    reader = (log if same_log else new_log()).read(TOPIC)
    assert await read_until(reader, A) == [A]
    for author, record in [(log, B), (new_log(), C), (log, Record("a", None))]:
        await write(author, [record])
        batch = await anext(reader)
        assert Batch(list(batch.records), batch.caught_up) == Batch([record], True)


async def test_a_large_append_is_not_caught_up_before_its_end(log):
    records = [Record(f"stream-{number}", b"x" * 100) for number in range(30_000)]
    await write(log, records)
    assert not (await anext(log.read(TOPIC))).caught_up
    assert await replay(log) == records
    assert await log.last(TOPIC) == records[-1]


@pytest.mark.parametrize("same_log", [True, False])
async def test_a_slow_reader_holds_a_state_that_was_written_at_every_checkpoint(log, new_log, same_log):
    chance = random.Random(1)
    reader = (log if same_log else new_log()).read(TOPIC)
    await anext(reader)
    written, states, seen = [], {}, []
    async with log.lead(TOPIC) as writer:
        for number in range(90):
            value = b"%d" % number
            records = [Record(f"k{chance.randrange(12)}", chance.choice([value, None])) for _ in range(3)]
            written += [*records, Record("checkpoint", value)]
            states[value] = state_of(written)
            await writer.append(written[-4:])
            if number in (0, 1, 5, 80, 89):
                seen += await read_until(reader, written[-1])
    for index, record in enumerate(seen):
        if record.key == "checkpoint":
            assert state_of(seen[: index + 1]) == states[record.value]
    assert state_of(await replay(log)) == state_of(written)


async def test_a_record_over_the_limit_is_refused_with_its_whole_append(log):
    largest = Record("k", b"x" * (MAX_RECORD_BYTES - 1))
    async with log.lead(TOPIC) as writer:
        with pytest.raises(ValueError, match="'kk' takes 1,000,001 bytes"):
            await writer.append([A, largest._replace(key="kk")])
        await writer.append([B, largest, C])
    assert await replay(log) == [B, largest, C]


async def test_appends_made_together_do_not_mix(log):
    appends = [[Record(f"{name}{number}", b"") for number in range(3)] for name in "abc"]
    async with log.lead(TOPIC) as writer:
        await asyncio.gather(*map(writer.append, appends))
    assert await replay(log) == [record for records in appends for record in records]


async def test_a_standby_waits_without_deposing_the_leader_and_then_takes_over(log, new_log):
    async with log.lead(TOPIC) as writer:
        standbys = [asyncio.create_task(write(new_log(), [record])) for record in (B, C)]
        deposed = asyncio.create_task(writer.deposed())
        done, _ = await asyncio.wait([*standbys, deposed], timeout=1)
        assert not done
        await writer.append([A])
    await asyncio.gather(*standbys, deposed)
    assert await replay(log) in ([A, B, C], [A, C, B])
    with pytest.raises(DeposedError):
        await writer.append([A])


async def test_closing_the_log_ends_its_readers_writers_and_standbys(log):
    reader = log.read(TOPIC)
    await anext(reader)
    async with log.lead(TOPIC) as writer:
        waiting = asyncio.gather(anext(reader), write(log, [A]), return_exceptions=True)
        await log.close()
        await writer.deposed()
        assert [isinstance(outcome, LogError) for outcome in await waiting] == [True, True]
    assert not log.reachable
