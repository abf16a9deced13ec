import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import grpc

from headend.client import Config, Reporter
from headend.client import reporter as reporter_module
from headend.client.replicas import Replicas
from headend.rpc.refusal import RefusalError, invalid, unavailable
from headend.serving.service import Health
from headend.v1.inventory_pb2 import ReportStatusRequest, ReportStatusResponse
from headend.v1.inventory_pb2_grpc import InventoryServiceServicer, add_InventoryServiceServicer_to_server
from headend.v1.streamer_pb2 import Hardware, Load, StreamStatus
from tests.renderer.rig import hosted
from tests.support.waiting import eventually

NEVER = 3_600


class FakeInventory(InventoryServiceServicer):
    """Keeps the reports that it is sent, and answers as the test sets."""

    name = "headend.v1.InventoryService"

    def __init__(self, interval):
        self.interval, self.reports = timedelta(seconds=interval), []
        self.resend = self.hangs = False
        self.calls = 0  # of KeepReporting

    def register(self, server):
        add_InventoryServiceServicer_to_server(self, server)

    async def run(self):
        pass

    def health(self):
        return Health(ready=True)

    async def ReportStatus(self, request, context):
        assert request.instance_id
        request.ClearField("instance_id")
        if self.hangs:
            await asyncio.Event().wait()
        if request.hardware.gpus < 0:
            raise invalid("hardware.gpus", "must not be negative")
        self.reports.append(request)
        resend, self.resend = self.resend, False
        return ReportStatusResponse(approved=True, resend_lists=resend, report_interval=self.interval)

    async def KeepReporting(self, requests, context):
        self.calls += 1
        async for request in requests:
            await context.write(await self.ReportStatus(request, context))

    async def report(self, index):
        await eventually(lambda: len(self.reports) > index)
        return self.reports[index]


@asynccontextmanager
async def reporting(targets, **known):
    reporter = Reporter("a", targets)
    reporter.update(**known)
    task = asyncio.create_task(reporter.run())
    try:
        yield reporter
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def test_reports_repeat_and_carry_the_lists_only_the_first_time():
    inventory = FakeInventory(0.05)
    known = {"archives": ["y", "x"], "streams": [StreamStatus(name="x")], "load": Load(cpu_percent=5)}
    async with hosted(inventory) as target, reporting(target, **known) as reporter:
        first, later = await inventory.report(0), await inventory.report(3)
        assert (first.archives.names, len(first.streams.entries), reporter.approved) == (["x", "y"], 1, True)
        assert later == ReportStatusRequest(streamer="a", load=known["load"], lists_version=first.lists_version)


async def test_a_change_is_reported_without_waiting_for_the_interval():
    inventory = FakeInventory(NEVER)
    async with hosted(inventory) as target, reporting(target, archives=["x", "y"]) as reporter:
        first = await inventory.report(0)
        reporter.update(archives=["y", "x"], applied=Config(version="v", revision=7))
        second = await inventory.report(1)
        assert (second.config_version, second.config_revision, second.HasField("archives")) == ("v", 7, False)
        reporter.update(archives=[])
        third = await inventory.report(2)
        assert (third.HasField("archives"), third.archives.names, third.HasField("streams")) == (True, [], False)
        assert first.lists_version == second.lists_version != third.lists_version


async def test_the_lists_are_sent_again_when_inventory_asks():
    inventory = FakeInventory(NEVER)
    async with hosted(inventory) as target, reporting(target, archives=["x"]) as reporter:
        await inventory.report(0)
        inventory.resend = True
        reporter.update(hardware=Hardware(gpus=1))
        assert (await inventory.report(2)).archives.names == ["x"]


async def test_a_replica_that_hangs_is_left_for_the_next():
    first, second = FakeInventory(0.05), FakeInventory(0.05)
    async with hosted(first) as one, hosted(second) as two, reporting([one, two]) as reporter:
        await eventually(lambda: reporter.approved)
        first.hangs = True
        assert await second.report(0) == ReportStatusRequest(streamer="a")


async def test_a_refused_report_is_named_and_the_streamer_stays_online():
    inventory = FakeInventory(0.05)
    async with hosted(inventory) as target, reporting(target, hardware=Hardware(gpus=-1), archives=["x"]) as reporter:
        assert await inventory.report(1) == ReportStatusRequest(streamer="a")
        assert "hardware.gpus" in reporter.problem
        assert not reporter.wrong_cluster
        reporter.update(hardware=Hardware(gpus=1))
        await eventually(lambda: not reporter.problem)
        assert any(report.archives.names == ["x"] for report in inventory.reports)


async def test_reports_share_one_call_and_one_that_a_proxy_ends_is_replaced():
    class Ending(FakeInventory):
        async def KeepReporting(self, requests, context):
            self.calls += 1
            async for request in requests:
                await context.write(await self.ReportStatus(request, context))
                if len(self.reports) == 3:
                    return

    inventory = Ending(0.05)
    async with hosted(inventory) as target, reporting(target):
        await inventory.report(5)
        assert inventory.calls == 2


async def test_only_a_server_that_lacks_the_open_call_gets_single_calls():
    class Refusing(FakeInventory):
        refusal = unavailable("not yet")

        async def KeepReporting(self, requests, context):
            self.calls += 1
            raise self.refusal

    inventory = Refusing(0.05)
    async with hosted(inventory) as target, reporting(target) as reporter:
        await eventually(lambda: inventory.calls > 1)
        assert "not yet" in reporter.problem
        assert not inventory.reports
        inventory.refusal = RefusalError(grpc.StatusCode.UNIMPLEMENTED, "no such method")
        await inventory.report(0)
        calls = inventory.calls
        await inventory.report(2)
        assert (inventory.calls, reporter.problem) == (calls, "")


async def test_a_reporter_moves_to_a_replica_that_returns_and_stays_clear_of_it_until_then(monkeypatch):
    monkeypatch.setattr(reporter_module, "RECONNECT_SECONDS", 0)
    first, second = FakeInventory(0.05), FakeInventory(0.05)
    second.hangs = True
    async with hosted(first) as one, hosted(second) as two, reporting([one, two]) as reporter:
        await eventually(lambda: reporter.approved)
        await eventually(lambda: second.calls)
        await first.report(len(first.reports) + 1)
        assert not reporter.problem
        second.hangs = False
        await second.report(1)  # the first was the try


async def test_a_change_does_not_wait_for_the_try_of_a_frozen_replica(monkeypatch):
    monkeypatch.setattr(reporter_module, "RECONNECT_SECONDS", 0)
    first, second = FakeInventory(NEVER), FakeInventory(NEVER)
    second.hangs = True
    async with hosted(first) as one, hosted(second) as two, reporting(one) as reporter:
        monkeypatch.setattr(Replicas, "pick", lambda _: two)
        await first.report(0)
        reporter.update(streams=[StreamStatus(name="x")])
        await eventually(lambda: second.calls)
        reporter.update(streams=[StreamStatus(name="x", error="refused")])
        assert (await first.report(2)).streams.entries[0].error == "refused"
        assert not reporter.problem
