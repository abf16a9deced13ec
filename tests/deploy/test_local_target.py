"""The whole sequence, for real: OpenTofu, HAProxy and two of each service, on Kafka and PostgreSQL."""

import asyncio
import base64
import contextlib
import itertools
import json
from collections import Counter
from types import SimpleNamespace

import aiohttp
import grpc
import pytest

from headend.encryption.key_file import new_key, write_keys
from headend.events.topics import CLUSTER_CHANGES, OPERATION_RESPONSES, STREAMER_PREFIX
from headend.rpc.channel import Target, open_channel
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.inventory_pb2 import CreateStreamRequest, GetStreamRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.operations_pb2 import SubmitOperationRequest
from headend.v1.operations_pb2_grpc import OperationsServiceStub
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE
from tests.deploy.alerts import series_in_rules, series_in_scrape
from tests.deploy.rig import attempt, copy_of_target, output, tool
from tests.deploy.subscriber import SUCCESS, subscribing
from tests.faults.rig import SOURCE, TIMEOUT, assert_nothing_moved, records_of, running, stream_names, working_fleet
from tests.support.fleet import ControlPlane
from tests.support.ports import free_ports
from tests.support.processes import HEADEND
from tests.support.waiting import eventually

TOKEN = "an-admin-token-for-tests"
CONTAINER = {"storageAccountName": "local", "containerName": "load", "operationContext": {}}
SERVICES = ("inventory", "placement", "renderer", "operations", "console")


class Deployment:
    def __init__(self, folder, **variables):
        self.module, self.folder, self.ports = (
            copy_of_target("local", folder),
            folder / "it's $(running)",
            free_ports(30),
        )
        self.token_file = folder / "admin.token"
        self.token_file.write_text(TOKEN)
        places = {"folder": str(self.folder), "headend": str(HEADEND), "admin_token_file": str(self.token_file)}
        write_keys(folder / "headend.keys", [new_key()], replace=False)
        places["key_file"] = str(folder / "headend.keys")
        self.variables = places | {"base_port": self.ports[0]} | variables
        tool("haproxy")
        output("tofu", "init", cwd=self.module)

    async def tofu(self, verb, *flags, **changes):
        self.variables |= changes
        (self.module / "terraform.tfvars.json").write_text(json.dumps(self.variables))
        done = await asyncio.to_thread(attempt, "tofu", verb, "-no-color", "-input=false", *flags, cwd=self.module)
        return done.returncode, done.stdout + done.stderr

    async def apply(self, **changes):
        status, said = await self.tofu("apply", "-auto-approve", **changes)
        assert status == 0, said

    def output(self, name):
        return json.loads(output("tofu", "output", "-json", name, cwd=self.module))

    def pids(self):
        return {file.stem: json.loads(file.read_text())["pid"] for file in self.folder.glob("*.process")}

    def close(self):
        output("python3", self.module / "processes.py", self.folder, "stop")


class Load:
    """Callers that behave as the manual asks: they repeat a request that got no answer, under the same id."""

    def __init__(self, plane, operations, http, events_url):
        self.sent, self.repeats = {"write": [], "grpc": [], "http": []}, Counter()
        self._plane, self._operations, self._http, self._url = plane, operations, http, events_url
        self._going = True

    @contextlib.asynccontextmanager
    async def running(self):
        async with asyncio.TaskGroup() as tasks:
            for kind, send in (("write", self._write), ("grpc", self._submit), ("http", self._post)):
                tasks.create_task(self._keep_sending(kind, send))
            yield
            self._going = False

    async def _keep_sending(self, kind, send):
        for number in itertools.takewhile(lambda _: self._going, range(900)):
            self.sent[kind].append(name := f"{kind}-{number}")
            await eventually(lambda name=name: self._answered(kind, send(name)), TIMEOUT)
            await asyncio.sleep(0.4)

    async def _answered(self, kind, call):
        try:
            await call
            return True
        except grpc.aio.AioRpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise
        except aiohttp.ClientConnectionError:
            pass
        self.repeats[kind] += 1
        return False

    def _write(self, name):
        request = CreateStreamRequest(stream={"name": name, "sources": [SOURCE]}, request_id=name)
        return self._plane.inventory.inventory.CreateStream(request)

    def _submit(self, name):
        kind = "request.blob.container.create"
        request = SubmitOperationRequest(id=name, source="load", event_type=kind, data_json=json.dumps(CONTAINER))
        return self._operations.SubmitOperation(request)

    async def _post(self, name):
        event = {"id": name, "topic": "load", "eventType": "request.blob.container.create", "data": CONTAINER}
        async with self._http.post(self._url, json=[event]) as answer:
            assert answer.status == 200, await answer.text()


@pytest.fixture
async def subscriber():
    async with subscribing() as made:
        yield made


@pytest.fixture
def deployment(tmp_path, kafka, kafka_prefix, postgres_url, subscriber):
    key = tmp_path / "webhook.key"
    key.write_text(f"whsec_{base64.b64encode(bytes(32)).decode()}\n")
    made = Deployment(
        tmp_path,
        release="1",
        kafka=kafka.address,
        database=postgres_url,
        environment={"HEADEND_KAFKA_PREFIX": kafka_prefix},
        webhooks={"workflow": {"url": subscriber.url, "secret_file": str(key)}},
    )
    with contextlib.closing(made):
        yield made


@contextlib.asynccontextmanager
async def through_the_router(deployment):
    links, servers = deployment.output("client_environment"), {}
    async with contextlib.AsyncExitStack() as stack:
        for name in ("SERVER", "PLACEMENT", "RENDERER", "OPERATIONS"):
            target = Target(links[f"HEADEND_{name}"], TOKEN)
            channel = await stack.enter_async_context(open_channel(target))
            stubs = {"inventory": InventoryServiceStub(channel), "placement": PlacementServiceStub(channel)}
            servers[name] = SimpleNamespace(address=target.address, target=target, **stubs)
        yield ControlPlane(servers["SERVER"], servers["PLACEMENT"], servers["RENDERER"]), OperationsServiceStub(channel)


@pytest.mark.timeout(400)
@pytest.mark.long
async def test_both_passes_run_round_the_release_and_a_roll_out_under_load_loses_no_request_and_moves_no_stream(
    deployment, subscriber, kafka, kafka_prefix, monkeypatch
):
    subscriber.open = False
    status, said = await deployment.tofu("apply", "-auto-approve")
    assert status == 1
    assert "did not answer the handshake" in " ".join(said.split()), said
    first = deployment.pids()
    assert first.keys() == {"router", *(f"{service}-{index}" for service in SERVICES for index in (0, 1))}

    subscriber.open = True
    await deployment.apply()
    assert deployment.pids() == first
    await eventually(lambda: subscriber.successes("canary"))
    assert (await deployment.tofu("plan", "-detailed-exitcode"))[0] == 0
    assert deployment.variables["database"] not in (deployment.module / "terraform.tfstate").read_text()

    monkeypatch.setenv("HEADEND_TOKEN", TOKEN)
    async with (
        through_the_router(deployment) as (plane, operations),
        working_fleet(plane) as fleet,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http,
    ):
        start = len(await records_of(kafka, kafka_prefix, CLUSTER_CHANGES))
        load = Load(plane, operations, http, deployment.output("events_url"))
        async with load.running():
            await deployment.apply(release="2")
        print(f"sent { ({kind: len(names) for kind, names in load.sent.items()}) }, repeated {dict(load.repeats)}")
        second = deployment.pids()
        assert [name for name in first if first[name] == second[name]] == ["router"]

        assert min(map(len, load.sent.values())) > 5
        assert await stream_names(plane.inventory) >= set(load.sent["write"])
        await eventually(lambda: running(fleet) >= set(load.sent["write"]), TIMEOUT)
        once = Counter(load.sent["grpc"] + load.sent["http"])
        await eventually(lambda: subscriber.successes("load") == once, TIMEOUT)
        await eventually(lambda: len(subscriber.successes("canary")) == 2)

        async def published():
            records = await records_of(kafka, kafka_prefix, OPERATION_RESPONSES)
            return sum(SUCCESS.encode() in record.value for record in records) == len(once) + 2

        await eventually(published, TIMEOUT)
        assert_nothing_moved(fleet)
        for key, value, _ in (await records_of(kafka, kafka_prefix, CLUSTER_CHANGES))[start:]:
            if key.startswith(STREAMER_PREFIX):
                assert StreamerRecord.FromString(value).streamer.status.connection != CONNECTION_OFFLINE

        async with http.get(f"{deployment.output('console_url')}/console/api/fleet") as answer:
            assert answer.status == 200, await answer.text()

        with pytest.raises(grpc.aio.AioRpcError):  # so that there is an error to count
            await plane.inventory.inventory.GetStream(GetStreamRequest(name="none"))
        scraped = set()
        for port in (*deployment.ports[15:20], *deployment.ports[25:30]):
            async with http.get(f"http://127.0.0.1:{port}/metrics") as answer:
                scraped |= series_in_scrape(await answer.text())
        assert series_in_rules() - scraped == set()

        # A release that cannot start stops at the first set, however often it is tried, and the other set serves on.
        for _ in range(2):
            broken = deployment.variables["environment"] | {"HEADEND_OFFLINE_AFTER": "1s"}
            status, said = await deployment.tofu("apply", "-auto-approve", environment=broken)
            assert status == 1
            assert "--signal-lost-after" in said, said
        assert all(deployment.pids()[f"{service}-1"] == second[f"{service}-1"] for service in SERVICES)
        await eventually(lambda: plane.is_followed_by(fleet), TIMEOUT)
        assert_nothing_moved(fleet)

    status, said = await deployment.tofu("destroy", "-auto-approve")
    assert status == 0, said
    for port in deployment.ports:
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection("127.0.0.1", port)
