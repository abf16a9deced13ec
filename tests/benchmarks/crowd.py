"""Thousands of streamers in one process, each with its own connection and an open `WatchConfig`.

They report as the Python client does, on a `KeepReporting` call, or with `unary` by `ReportStatus`.
"""

import asyncio
import contextlib
import itertools
import time

import grpc
from google.protobuf.json_format import ParseDict

from headend.client.report_connection import ReportConnection
from headend.client.reporter import report_deadline
from headend.rpc.channel import open_channel
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.renderer_pb2 import WatchConfigRequest
from headend.v1.renderer_pb2_grpc import RendererServiceStub

_JOINING_AT_ONCE = 100
_JOIN_SECONDS = 60


class Member:
    def __init__(self, crowd, declared, inventory=None, renderer=None):
        self.name, self.crowd = declared["name"], crowd
        self.roles, self.version = {}, ""
        self.channel = open_channel(renderer or crowd.target)
        # Inventory's own connection, where it is another process than the renderer.
        self._reporting = self.channel if inventory is None else open_channel(inventory)
        self.report = InventoryServiceStub(self._reporting).ReportStatus
        self._connection = ReportConnection(
            inventory or crowd.target, lambda _: contextlib.nullcontext(self._reporting)
        )
        self.heartbeat = ReportStatusRequest(streamer=self.name)
        self.silent = False
        self._status = dict(declared.get("status", {}))
        self.hardware = {key: self._status.pop(key) for key in ("gpus", "archive_disks") if key in self._status}
        self._watching = asyncio.Event()

    async def introduce(self, keeps_reporting=False):
        report = {"streamer": self.name, "hardware": self.hardware}
        report |= {"load": self._status, "streams": {}} if self._status else {}
        request = ParseDict(report, ReportStatusRequest())
        if keeps_reporting and not self.crowd.unary:
            await self._connection.send(request, _JOIN_SECONDS)
        else:
            await self.report(request, wait_for_ready=True)

    async def watch(self):
        self.crowd.start(self._watch())
        await self._watching.wait()

    async def resume(self):
        """After `leave`: watch again on a new connection, from the version that it holds."""
        self.channel = open_channel(self.crowd.target)
        self._watching.clear()
        await self.watch()

    async def _watch(self):
        watch = RendererServiceStub(self.channel).WatchConfig(
            WatchConfigRequest(streamer=self.name, version=self.version), wait_for_ready=True
        )
        async for chunk in watch:
            self.roles.update({stream.name: stream.role for stream in chunk.streams})
            if self.crowd.arrivals is not None:
                self.crowd.arrivals.update({stream.name: time.time() for stream in chunk.streams})
            for name in chunk.removed:
                self.roles.pop(name, None)
            if chunk.last_chunk:
                self.version = chunk.version
                self._watching.set()
                self.crowd.note_update()

    async def keep_reporting(self, interval):
        """With the deadline that the Python client uses, and like it trying again after a failure."""
        due, deadline = time.monotonic() + interval, report_deadline(interval, replicas=1)
        while True:
            await asyncio.sleep(due - time.monotonic())
            if self.silent:
                return
            due = time.monotonic() + interval / self.crowd.haste
            self.crowd.before_report(self)
            try:
                if self.crowd.unary:
                    await self.report(self.heartbeat, timeout=deadline)
                else:
                    await self._connection.send(self.heartbeat, deadline)
                self.crowd.reports += 1
            except grpc.aio.AioRpcError:
                self.crowd.failed_reports += 1
                due = time.monotonic() + 0.25

    async def leave(self):
        await self._connection.close()
        await asyncio.gather(*(channel.close() for channel in {self.channel, self._reporting}))


async def _some_at_once(step, members):
    room = asyncio.Semaphore(_JOINING_AT_ONCE)

    async def take(member):
        async with room:
            await step(member)

    await asyncio.gather(*map(take, members))


class Crowd:
    def __init__(self, target, tasks, inventories=(), renderers=(), unary=False):
        self.target = target
        self.inventories = inventories  # members take them in turn; with none, they report to `target`
        self.renderers = renderers  # likewise for their watches
        self.unary = unary
        self.haste = 1  # how many times as often as asked the members report
        self.before_report = lambda member: None  # it may change the member's `heartbeat`
        self.members = {}
        self.updated = asyncio.Event()
        self.update_time = 0.0  # when any member last got a whole config, by the wall clock
        self.arrivals = None  # set it to a dict to have each stream's time of arrival noted
        self.reports = self.failed_reports = 0
        self._tasks, self._started = tasks, []

    def start(self, work):
        self._started.append(self._tasks.create_task(work))

    def note_update(self):
        self.update_time = time.time()
        self.updated.set()

    async def join(self, streamers, report_interval=None):
        inventories, renderers = (itertools.cycle(each or [None]) for each in (self.inventories, self.renderers))
        members = [Member(self, declared, next(inventories), next(renderers)) for declared in streamers]
        self.members |= {member.name: member for member in members}

        room = asyncio.Semaphore(_JOINING_AT_ONCE)

        async def report(index, member):
            if report_interval:
                await asyncio.sleep(report_interval * index / len(members))
                async with room:
                    await member.introduce(keeps_reporting=True)
                self.start(member.keep_reporting(report_interval))
            else:
                await member.introduce()

        # Watches first, or the last to connect would queue behind the heartbeats of all the others.
        await _some_at_once(Member.watch, members)
        await asyncio.gather(*(report(index, member) for index, member in enumerate(members)))

    async def resume(self):
        await _some_at_once(Member.resume, self.members.values())

    def held(self):
        return {(stream, name, role) for name, member in self.members.items() for stream, role in member.roles.items()}

    async def leave(self):
        for task in self._started:
            task.cancel()
        await asyncio.gather(*(member.leave() for member in self.members.values()))


@contextlib.asynccontextmanager
async def crowd_at(target, **options):
    async with asyncio.TaskGroup() as tasks:
        crowd = Crowd(target, tasks, **options)
        try:
            yield crowd
        finally:
            await crowd.leave()
