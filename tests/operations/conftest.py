"""The service in the test's own process, with a handler that the test steers."""

import asyncio
import contextlib
from collections import defaultdict

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from headend.operations import handler
from headend.operations.blobstores.registry import open_stores
from headend.operations.data import Data
from headend.operations.engine.worker import Capacity
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.service import Operations
from headend.rpc.channel import Target, open_channel
from headend.rpc.upstream import Upstream
from headend.serving.server import Server
from headend.sql.database import Database
from headend.v1.operations_pb2_grpc import OperationsServiceStub
from tests.support.waiting import eventually


class Chore(Data):
    chore_name: str = ""


class Node:
    def __init__(self, service, stub, client, running):
        self.service, self.operations, self.http, self.running = service, stub, client, running


class Site:
    """`test.short` and `test.long` call `chores[choreName]`, and count it in `runs`."""

    def __init__(self, folder, url, stack):
        self.folder, self.url, self._stack = folder, url, stack
        self.chores, self.runs = {}, defaultdict(int)

    async def start(self, broker=None, alerts_from=None, stores=None, **capacity):
        database, stores = Database(self.url), open_stores(stores, self.folder / "store", "http://127.0.0.1:9")
        self._stack.callback(database.close)
        options = {
            "scratch": self.folder / "scratch",
            "public_url": "",
            "alerts_from": alerts_from,
            "trace_url": "https://traces.example/{trace_id}",
        }
        service = Operations(database, broker, Upstream(), stores, capacity=Capacity(**capacity), **options)
        server, app = Server([service], "127.0.0.1:0"), web.Application()
        app.add_routes(service.routes())
        tasks = [asyncio.create_task(service.run()), asyncio.create_task(server.serve(asyncio.Event()))]
        self._stack.push_async_callback(_end, tasks)
        channel = await self._stack.enter_async_context(open_channel(Target(f"127.0.0.1:{server.port}")))
        client = await self._stack.enter_async_context(TestClient(TestServer(app)))
        await eventually(lambda: tasks[0].done() or service.health().ready)
        return Node(service, OperationsServiceStub(channel), client, tasks[0])


async def _end(tasks):
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert all(isinstance(outcome, asyncio.CancelledError) for outcome in outcomes), outcomes


@pytest.fixture
def database_url(tmp_path):
    return tmp_path / "operations.db"


@pytest.fixture
async def site(tmp_path, database_url):
    async with contextlib.AsyncExitStack() as stack:
        site = Site(tmp_path, database_url, stack)

        async def chore(data: Chore, job: Job):
            site.runs[data.chore_name] += 1
            if data.chore_name in site.chores:
                await site.chores[data.chore_name](job)
            return data

        known = handler.all_handlers()
        for name, lane in (("test.short", Lane.SHORT), ("test.long", Lane.ENCODE)):
            handles(name, lane=lane)(chore)
            stack.callback(known.pop, f"request.{name}")
        yield site
