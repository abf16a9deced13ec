"""`KeepReporting` keeps the rules of `ReportStatus` for each report."""

import asyncio

import pytest

from headend.access import throttle
from headend.client.report_connection import ReportConnection
from headend.eventlog.sqlite import SqliteLog
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.service import Inventory
from headend.rpc.channel import Target, open_channel
from headend.serving import auth_interceptor, server
from headend.sql.database import Database
from headend.tasks.supervision import background
from headend.telemetry.metrics import Gauge
from headend.v1.inventory_pb2 import GetStreamerRequest, ReportStatusRequest, RevokeTokenRequest
from tests.access.rig import ADMIN, serving
from tests.support.inventory import refusal
from tests.support.waiting import eventually


async def exchange(call, streamer="a", **fields):
    await call.write(ReportStatusRequest(streamer=streamer, **fields))
    return await call.read()


async def open_calls(port):
    return [reading.value async for reading in port.services[0].readings() if reading.gauge is Gauge.REPORT_CALLS]


@pytest.fixture
async def port(tmp_path):
    async with serving(tmp_path, "inventory") as port:
        yield await port.ready()


async def test_each_report_is_answered_in_order_and_a_bad_one_ends_the_call(port, monkeypatch):
    counted = []
    monkeypatch.setattr(
        auth_interceptor, "count_error", lambda method, error: counted.append((method, error.code.name))
    )
    admin = port.using(ADMIN)
    reports = [ReportStatusRequest(streamer="a", hardware={"gpus": gpus}) for gpus in (1, 1, 2)]
    first, same, changed = [answer.revision async for answer in admin.KeepReporting(iter(reports))]
    assert first == same < changed
    assert (await admin.GetStreamer(GetStreamerRequest(name="a"))).streamer.status.hardware.gpus == 2

    call = admin.KeepReporting()
    await exchange(call, load={"cpu_percent": 1})
    await exchange(call, load={"cpu_percent": 2})
    assert "load.cpu_percent" in await refusal(exchange(call, load={"cpu_percent": 101}), "INVALID_ARGUMENT")
    assert counted == [("/headend.v1.InventoryService/KeepReporting", "INVALID_ARGUMENT")]


async def test_a_message_that_is_no_report_is_refused(port):
    call = port.using(ADMIN).channel.stream_stream("/headend.v1.InventoryService/KeepReporting")()
    await call.write(b"\xff")
    await refusal(call.read(), "INVALID_ARGUMENT")


async def test_a_streamers_token_covers_no_later_report_for_another_name(port):
    call = port.using((await port.token("STREAMER", "a")).secret).KeepReporting()
    await exchange(call)
    await refusal(exchange(call, "b"), "PERMISSION_DENIED")
    await refusal(port.using(ADMIN).GetStreamer(GetStreamerRequest(name="b")), "NOT_FOUND")


async def test_revoking_the_token_ends_the_call(port):
    made = await port.token("STREAMER", "a")
    call = port.using(made.secret).KeepReporting()
    await exchange(call)
    await port.using(ADMIN).RevokeToken(RevokeTokenRequest(id=made.token.id))
    await refusal(call.read(), "UNAUTHENTICATED")


async def test_a_second_process_under_one_name_is_refused(port):
    first, second = (port.using(ADMIN).KeepReporting() for _ in range(2))
    for call, instance in ((first, "1"), (first, "1"), (second, "2"), (first, "1")):
        await exchange(call, instance_id=instance)
    await refusal(exchange(second, instance_id="2"), "ALREADY_EXISTS")


async def test_a_streamer_may_hold_only_so_many_calls_open(port, monkeypatch):
    monkeypatch.setattr(throttle, "MAX_REPORT_CALLS_PER_STREAMER", 1)
    own = port.using((await port.token("STREAMER", "a")).secret)
    held = own.KeepReporting()
    await exchange(held)
    await refusal(own.KeepReporting().read(), "RESOURCE_EXHAUSTED")
    assert await open_calls(port) == [1]
    await held.done_writing()
    await held.code()
    assert await open_calls(port) == [0]
    await exchange(own.KeepReporting())


async def test_reports_on_a_call_draw_on_the_allowances_of_single_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(throttle, "REPORTS_PER_SECOND", 0.001)
    monkeypatch.setattr(throttle, "REPORTS_BURST", 2)
    monkeypatch.setattr(throttle, "MAX_OPEN_REPORT_BYTES", 5_000)
    async with serving(tmp_path, "inventory") as port:
        admin = (await port.ready()).using(ADMIN)
        await admin.ReportStatus(ReportStatusRequest(streamer="a"))
        await exchange(call := admin.KeepReporting())
        assert "too many reports" in await refusal(exchange(call), "RESOURCE_EXHAUSTED")
        large = exchange(admin.KeepReporting(), "b", archives={"names": ["x" * 100] * 100})
        assert "bytes in open reports" in await refusal(large, "RESOURCE_EXHAUSTED")


async def test_a_server_that_stops_does_not_wait_for_open_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "DRAIN_SECONDS", 3_600)
    database, events, stop = Database(tmp_path / "inventory.db"), SqliteLog(tmp_path / "events.db"), asyncio.Event()
    inventory = Inventory(database, events, Timeouts())
    port = server.Server([inventory], "127.0.0.1:0")
    connection = ReportConnection(Target(f"127.0.0.1:{port.port}"), open_channel)
    try:
        async with background(inventory.run()):
            served = asyncio.create_task(port.serve(stop))
            await eventually(lambda: inventory.health().ready)
            await connection.send(ReportStatusRequest(streamer="a"), 60)
            stop.set()
            await eventually(served.done)
            await refusal(connection.send(ReportStatusRequest(streamer="a"), 60), "UNAVAILABLE")
    finally:
        await connection.close()
        await events.close()
        database.close()
