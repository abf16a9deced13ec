import asyncio
import logging
import signal
import socket
from contextlib import asynccontextmanager, closing, suppress

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import AIOKafkaConnection, create_conn
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, PolicyViolationError
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.transaction import InitProducerIdRequest
from aiokafka.record.memory_records import MemoryRecords

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.kafka import reader as kafka_reader
from headend.eventlog.log import DeposedError, LogError, Record
from tests.eventlog.owner import TOPIC, read_until, replay, state_of, write
from tests.support.garbage import append_latin1_header
from tests.support.ports import free_port
from tests.support.waiting import eventually

A, B, C = Record("a", b"1"), Record("b", b"2"), Record("c", b"3")


async def configure(admin, name, settings):
    await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, settings)])


@asynccontextmanager
async def open_transaction(kafka, name, count, transactional_id):
    """What a writer leaves behind when it dies in an append."""
    async with AIOKafkaProducer(bootstrap_servers=kafka.address, transactional_id=transactional_id) as producer:
        await producer.begin_transaction()
        await asyncio.gather(*[await producer.send(name, b"half", b"k%d" % number) for number in range(count)])
        yield


async def test_half_an_append_is_never_seen_and_blocks_no_one(log, kafka, name):
    await write(log, [A])
    async with open_transaction(kafka, name, 300, name):
        assert await replay(log) == [A]
        async with log.lead(TOPIC) as writer:
            assert await log.last(TOPIC) == A
            await writer.append([B])
    assert await replay(log) == [A, B]


async def test_a_fenced_writer_cannot_append(log, kafka, name):
    async with log.lead(TOPIC) as writer:
        await writer.append([A])
        async with AIOKafkaProducer(bootstrap_servers=kafka.address, transactional_id=name):
            with pytest.raises(DeposedError):
                await writer.append([B])
        await writer.deposed()
    assert await replay(log) == [A]


async def test_a_standby_replaces_a_paused_leader_which_wakes_unable_to_write(log, rival):
    rival.send_signal(signal.SIGSTOP)
    rival.stdin.write("late\n")
    async with log.lead(TOPIC) as writer:
        rival.send_signal(signal.SIGCONT)
        assert await asyncio.to_thread(rival.stdout.readline) == "DeposedError\n"
        await writer.append([B])
    assert await replay(log) == [B]


async def test_a_leader_that_is_busy_for_seconds_keeps_the_lead(log, rival):
    standby = asyncio.create_task(write(log, [B]))
    rival.send_signal(signal.SIGSTOP)
    done, _ = await asyncio.wait([standby], timeout=3)
    assert not done
    rival.send_signal(signal.SIGCONT)
    rival.stdin.write("a\n")
    rival.stdin.close()
    await standby
    assert await replay(log) == [Record("a", b"rival"), B]


async def test_a_really_compacted_topic_replays_to_the_same_state(log, kafka, admin, name):
    await log.ensure(TOPIC)
    eager = {"segment.ms": "50", "delete.retention.ms": "50", "min.cleanable.dirty.ratio": "0"}
    await configure(admin, name, {"cleanup.policy": "compact", **eager})
    await write(log, [A, Record("b", b"old"), C], [Record("c", None)], [B])
    # Kafka empties a marker, instead of dropping it, when it is all that remains of a fenced producer.
    async with (
        open_transaction(kafka, name, 5, f"{name}-2"),
        AIOKafkaProducer(bootstrap_servers=kafka.address, transactional_id=f"{name}-2"),
    ):
        pass

    async def has_an_empty_marker():
        host, port = kafka.address.split(":")
        with closing(await create_conn(host, int(port))) as connection:
            offset = 0
            while True:
                response = await connection.send(FetchRequest(0, 1, 1 << 20, 0, [(name, [(0, offset, 1 << 20)])]))
                batches = MemoryRecords(response.topics[0][1][0][-1])
                if not batches.has_next():
                    return False
                while batch := batches.next_batch():
                    if batch.is_control_batch and not list(batch):
                        return True
                    offset = batch.next_offset

    async with log.lead(TOPIC) as writer:

        async def compacted():
            await writer.append([Record("checkpoint", b"last")])
            return await has_an_empty_marker() and "c" not in {record.key for record in await replay(log)}

        await eventually(compacted, timeout=40, interval=0.1)
        assert state_of(await replay(log)) == {"a": b"1", "b": b"2", "checkpoint": b"last"}
        assert await log.last(TOPIC) == Record("checkpoint", b"last")

    # Once this fails, aiokafka has mended that, and `internals/corrections.py` need not.
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(name, bootstrap_servers=kafka.address, **options) as uncorrected:
        with pytest.raises(KafkaError, match="Control batch did not contain any records"):
            await uncorrected.getmany(timeout_ms=30_000)


@pytest.mark.parametrize("loss", ["deleted", "emptied"])
async def test_losing_the_topic_fails_its_reader_and_deposes_its_idle_writer(log, admin, name, loss):
    async with log.lead(TOPIC) as writer:
        await writer.append([A])
        reader = log.read(TOPIC)
        await read_until(reader, A)
        if loss == "deleted":
            await admin.delete_topics([name])
        else:
            await configure(admin, name, {"cleanup.policy": "compact,delete"})

            async def emptied():
                with suppress(PolicyViolationError):  # until the new policy has reached the partition
                    return await admin.delete_records({TopicPartition(name, 0): RecordsToDelete(-1)})

            await eventually(emptied)
        with pytest.raises(LogError, match=r"was deleted|lost records"):
            await anext(reader)
        await writer.deposed()
    assert await log.last(TOPIC) is None
    await write(log, [B])
    assert await replay(log) == [B]


async def test_a_recreated_topic_is_not_mistaken_for_the_original(log, kafka, admin, name, monkeypatch):
    monkeypatch.setattr("headend.eventlog.kafka.leading._INSPECT_SECONDS", 3600)
    async with log.lead(TOPIC) as writer:
        await writer.append([A])
        reader = log.read(TOPIC)
        await read_until(reader, A)
        await admin.delete_topics([name])

        async def gone():
            return name not in await admin.list_topics()

        await eventually(gone)
        await log.ensure(TOPIC)
        async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
            for _ in range(5):
                await producer.send_and_wait(name, C.value, b"c")
        with pytest.raises(LogError, match="made again"):
            await anext(reader)
        with pytest.raises(LogError, match="made again"):
            await writer.append([B])
    await write(log)
    assert await replay(log) == [C] * 5


async def test_a_reader_that_compaction_may_have_passed_is_told_so(log, new_log, monkeypatch):
    reader = log.read(TOPIC)
    await anext(reader)
    await write(new_log(), [A])
    monkeypatch.setattr(kafka_reader, "UNCOMPACTED_SECONDS", 0)
    with pytest.raises(LogError, match="so far behind"):
        await anext(reader)


async def test_a_key_that_is_not_text_stops_no_reader(log, kafka, name):
    await log.ensure(TOPIC)
    async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
        await producer.send_and_wait(name, b"?", b"\xff", headers=[("empty", None)])
    await write(log, [A])
    assert await replay(log) == [Record("\ufffd", b"?", {"empty": ""}), A]


async def test_a_topic_with_several_partitions_is_refused(log, admin, name):
    await admin.create_topics([NewTopic(name, 3, 1)])
    with pytest.raises(LogError, match="has 3 partitions"):
        await replay(log)


async def test_a_broker_crash_is_waited_out_with_one_warning(private_kafka, caplog):
    log = KafkaLog(private_kafka.address, session_timeout=2)
    async with log.lead(TOPIC) as writer:
        await writer.append([A])
        reader = log.read(TOPIC)
        await read_until(reader, A)
        caplog.clear()
        following = asyncio.create_task(read_until(reader, C))
        await asyncio.to_thread(private_kafka.stop)
        with pytest.raises(LogError):
            await writer.append([B])
        await writer.deposed()
    assert not log.reachable
    await asyncio.gather(write(log, [C]), asyncio.to_thread(private_kafka.start))
    assert await following == [C]
    assert log.reachable
    assert [record.name for record in caplog.records if record.levelno >= logging.WARNING] == ["headend.eventlog"]
    await log.close()


async def test_asking_a_broker_that_never_answers_times_out():
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        log = KafkaLog(f"127.0.0.1:{port}", timeout=0.2)
        with pytest.raises(LogError, match=r"did not answer within 0\.2 s"):
            await log.last(TOPIC)
    assert not log.reachable


@pytest.mark.parametrize("address", ["", "kafka:port", "kafka:99999", "a:1,,b:2", "kafka://a:1"])
def test_a_mistyped_address_is_refused_at_once(address):
    with pytest.raises(ValueError, match="is not HOST:PORT"):
        KafkaLog(address)


def refuse_once(monkeypatch, error_code, *kinds):
    """Puts the code in the broker's next answer to each kind of request. Gives the kinds that are still to come."""
    send, waiting = AIOKafkaConnection.send, set(kinds)

    async def altered(connection, request, **options):
        response = await send(connection, request, **options)
        if type(request) in waiting:
            waiting.remove(type(request))
            response.error_code = error_code
        return response

    monkeypatch.setattr(AIOKafkaConnection, "send", altered)
    return waiting


@pytest.mark.parametrize("error_code", [5, 9, 15, 38, 51, 74, 78])
async def test_what_brokers_say_while_starting_or_changing_leader_is_waited_out(log, monkeypatch, error_code):
    waiting = refuse_once(monkeypatch, error_code, FindCoordinatorRequest, InitProducerIdRequest)
    await write(log, [A])
    assert not waiting
    waiting.add(FetchRequest)
    assert await replay(log) == [A]
    assert not waiting


async def test_what_waiting_cannot_cure_is_raised_at_once(log, monkeypatch):
    refuse_once(monkeypatch, GroupAuthorizationFailedError.errno, FindCoordinatorRequest)
    with pytest.raises(LogError, match=r"refused.*GroupAuthorizationFailed"):
        await write(log, [A])


async def test_the_broker_is_asked_for_the_session_timeout_that_was_set(kafka, kafka_prefix):
    log = KafkaLog(kafka.address, prefix=kafka_prefix, session_timeout=0.5)  # below this broker's minimum
    with pytest.raises(LogError, match="InvalidSessionTimeout"):
        await write(log, [A])
    await log.close()


async def test_a_name_that_kafka_forbids_is_refused_without_waiting(log):
    with pytest.raises(LogError, match="InvalidTopic"):
        await anext(log.read("no spaces"))


async def test_another_programs_header_that_cannot_be_decoded_stops_no_reader(log, kafka, kafka_prefix):
    await write(log, [A])
    await append_latin1_header(kafka.address, kafka_prefix + TOPIC)
    await write(log, [B])
    assert await replay(log) == [A, B]
