"""What real servers leave in real databases and topics, searched byte by byte."""

import asyncio
import contextlib
import json
from base64 import b64encode

import grpc
import psycopg
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Receiver
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headend.encryption.cipher import key_id
from headend.encryption.key_file import new_key, read_keys, write_keys
from headend.events.topics import CLUSTER_CHANGES
from headend.v1.edits_pb2 import ListEditsRequest
from headend.v1.inventory_pb2 import CreateStreamRequest, GetStreamRequest
from headend.v1.operations_pb2 import CreateWebhookRequest, GetOperationRequest, ListWebhooksRequest, Webhook
from headend.v1.renderer_pb2 import GetConfigRequest
from headend.v1.stream_pb2 import SourceOptions, Stream
from tests.support.fleet import ControlPlane, separate
from tests.support.processes import Server, run_headend, running_up
from tests.support.video import declare
from tests.support.waiting import eventually

PLACES = ("earlier", "source", "play", "publish", "referer", "request", "hook-url", "hook-key", "hook-login")


def secret(place, round_):
    if place == "hook-key":
        return f"whsec_hunter2{round_}{'A' * 24}"
    return f"hunter2-{place}-{round_}-0123456789abcdef"


def source(place, round_):
    return f"rtsp://admin:{secret(place, round_)}@127.0.0.1:9/cam"


@pytest.fixture
async def hook_url():
    async def answer(_):
        return web.Response(headers={"WebHook-Allowed-Origin": "*"})

    app = web.Application()
    app.router.add_route("*", "/", answer)
    async with Receiver(app, host="127.0.0.1") as receiver:
        yield str(receiver.make_url("/"))


async def store_secrets(server, hook_url, round_):
    """Leaves one in each of `PLACES`. The request waits for ever, since its stream fits no streamer."""
    name = f"cam-{round_}"
    stream = Stream(name=name, sources=[source("earlier", round_)])
    await server.inventory.CreateStream(CreateStreamRequest(stream=stream, request_id=name))
    keys = {"play_token": secret("play", round_), "publish_key": secret("publish", round_)}
    keys["source_options"] = {"referer": f"https://tv.test/?session={secret('referer', round_)}"}
    await declare(
        server, [{"name": "a"}], [{"name": name, "sources": [source("source", round_), "publish://"], **keys}]
    )
    webhook = Webhook(name=name, url=f"{hook_url}?code={secret('hook-url', round_)}")
    logins = {"secret": secret("hook-key", round_), "authorization": f"Bearer {secret('hook-login', round_)}"}
    await server.operations.CreateWebhook(CreateWebhookRequest(webhook=webhook, **logins))
    asked = {"stream": {"name": f"asked-{round_}", "sources": [source("request", round_)], "namespace": "nowhere"}}
    done = await run_headend(
        "op", "submit", "stream.create", json.dumps(asked), "--id", name, "--server", server.address
    )
    assert done.returncode == 0, done.stderr

    async def is_stored():
        return "asked" in str(await server.inventory.ListEdits(ListEditsRequest()))

    await eventually(is_stored)


async def assert_whole(server, *rounds):
    revision = await declare(server, [{"name": "a"}])
    configs = await server.renderer.GetConfig(GetConfigRequest(streamer="a", min_revision=revision))
    edits = str(await server.inventory.ListEdits(ListEditsRequest()))
    hooks = str(await server.operations.ListWebhooks(ListWebhooksRequest()))
    for round_ in rounds:
        [config] = [each for each in configs.streams if each.name == f"cam-{round_}"]
        stream = (await server.inventory.GetStream(GetStreamRequest(name=config.name))).stream
        assert list(config.sources) == list(stream.sources) == [source("source", round_), "publish://"]
        assert (config.play_token, config.publish_key) == (secret("play", round_), secret("publish", round_))
        assert config.source_options == SourceOptions(referer=f"https://tv.test/?session={secret('referer', round_)}")
        assert secret("earlier", round_) in edits
        assert f"cam-{round_}" in hooks
        await server.operations.GetOperation(GetOperationRequest(id=config.name))
    return configs


class Files:
    """The SQLite databases and the SQLite log, with their free pages and their write-ahead logs."""

    flags = ()

    def __init__(self, folder):
        self._folder = folder / "data"

    async def contents(self):
        return b"".join(path.read_bytes() for path in self._folder.glob("*.db*") if path.is_file())


class Servers:
    """Every row of every table on PostgreSQL, and every record of every topic on Kafka."""

    def __init__(self, url, brokers, prefix):
        self._url, self._brokers, self._prefix = url, brokers, prefix
        self.flags = ("--database", url, "--kafka", brokers, "--kafka-prefix", prefix, "--kafka-session-timeout", "6s")

    async def contents(self):
        return await asyncio.to_thread(self._rows) + await self._records()

    def _rows(self):
        with psycopg.connect(self._url) as sql:
            tables = sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
            values = [value for (table,) in tables for row in sql.execute(f"SELECT * FROM {table}") for value in row]
        return b"".join(value if isinstance(value, bytes) else str(value).encode() for value in values)

    async def _records(self):
        found = []
        async with AIOKafkaConsumer(bootstrap_servers=self._brokers, auto_offset_reset="earliest") as consumer:
            topics = [TopicPartition(name, 0) for name in await consumer.topics() if name.startswith(self._prefix)]
            consumer.assign(topics)
            for topic, end in (await consumer.end_offsets(topics)).items():
                while await consumer.position(topic) < end:
                    found += (await consumer.getmany(topic, timeout_ms=50)).get(topic, ())
        return b"".join(record.value or b"" for record in found)

    async def topic_settings(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self._brokers)
        await admin.start()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(admin.close)
            asked = ConfigResource(ConfigResourceType.TOPIC, self._prefix + CLUSTER_CHANGES)
            return sorted(entry[:2] for entry in (await admin.describe_configs([asked]))[0].resources[0][4])


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=pytest.mark.long)])
def storage(request, tmp_path):
    if request.param == "sqlite":
        return Files(tmp_path)
    url, kafka, prefix = map(request.getfixturevalue, ("postgres_url", "kafka", "kafka_prefix"))
    return Servers(url, kafka.address, prefix)


async def settled(server, storage, *gone):
    async def found():
        contents = await storage.contents()
        return [each for each in gone if each in contents]

    async def is_settled():
        return not await found() and (await server.health())[1] == ""

    try:
        await eventually(is_settled, 60)
    except AssertionError:
        pytest.fail(f"still there: {await found()}; {await server.health()}")


def header(key):
    return b"\0headend" + bytes.fromhex(key_id(key))


async def test_no_secret_is_left_after_a_migration_and_no_old_key_after_a_rotation(tmp_path, storage, hook_url):
    path = tmp_path / "keys"
    async with running_up(tmp_path, *storage.flags) as server, ControlPlane(*[server] * 3).streamers("a"):
        await store_secrets(server, hook_url, 1)
        await eventually(lambda: _runs(server, "cam-1"))
        before = await assert_whole(server, 1)
        contents = await storage.contents()
        assert [place for place in PLACES if secret(place, 1).encode() not in contents] == []
        settings = await storage.topic_settings() if storage.flags else None

        assert (await run_headend("key-file", "create", path)).returncode == 0
        server.arguments += ["--key-file", path]
        await server.restart(15)
        await settled(server, storage, b"hunter2")
        assert (await assert_whole(server, 1)).version == before.version
        await store_secrets(server, hook_url, 2)
        await eventually(lambda: _runs(server, "cam-2"))
        before = await assert_whole(server, 1, 2)
        assert b"hunter2" not in await storage.contents()
        if storage.flags:  # placement, which sees redacted sources, must not take the real ones for a change
            (file := tmp_path / "cluster.json").write_text(
                json.dumps({"streams": [{"name": "cam-2", "sources": [source("source", 2), "publish://"]}]})
            )
            assert json.loads(await eventually(lambda: _preview(server, file), 60))["changes"] == []

        assert (await run_headend("key-file", "rotate", path)).returncode == 0
        new, old = read_keys(path)
        await settled(server, storage, header(old))
        write_keys(path, [new], replace=True)
        await server.restart(15)
        assert (await assert_whole(server, 1, 2)).version == before.version
        contents = await storage.contents()
        assert header(new) in contents
        assert not [each for each in (b"hunter2", new, b64encode(new)) if each in contents]
        assert "hunter2" not in server.output()
        assert settings == (await storage.topic_settings() if storage.flags else None)


async def _preview(server, file):
    done = await run_headend("apply", file, "--dry-run", "--json", "--server", server.address)
    return done.returncode == 0 and done.stdout


async def _runs(server, name):
    with contextlib.suppress(grpc.aio.AioRpcError):  # placement starts over once the earlier records are erased
        return (name, "a") in await ControlPlane(*[server] * 3).layout()
    return False


@pytest.mark.long
async def test_a_server_with_a_missing_or_wrong_key_refuses_and_changes_nothing(tmp_path, hook_url):
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    write_keys(right, [key := new_key()], replace=False)
    write_keys(wrong, [new_key()], replace=False)
    async with running_up(tmp_path, "--key-file", right) as server, ControlPlane(*[server] * 3).streamers("a") as fleet:
        await store_secrets(server, hook_url, 1)
        await eventually(lambda: fleet["a"].roles)
        await server.stop()
        tries = {
            f"under the key {key_id(key)}, and this server has no key file": (),
            f"under the key {key_id(key)}, which {wrong} lacks": ("--key-file", wrong),
            "cannot read the key file": ("--key-file", tmp_path / "absent"),
        }
        for command in (["up"], ["serve", "inventory"], ["serve", "operations"]):
            for said, flags in tries.items():
                async with Server(tmp_path, *command, *flags) as refusing:
                    assert await asyncio.to_thread(refusing.popen.wait, 60) == 2
                    assert said in refusing.output()
                    assert "Traceback" not in refusing.output()
        await server.start().ready()
        await assert_whole(server, 1)
        assert fleet["a"].history[-1:] == [roles for roles in fleet["a"].history if roles]


@pytest.mark.long
async def test_a_renderer_that_lacks_a_key_keeps_the_configs_and_goes_on_when_it_gets_it(tmp_path):
    shared, late = tmp_path / "shared", tmp_path / "late"
    for path in (shared, late):
        write_keys(path, [old := bytes(64)], replace=False)

    async def says(server, text):
        return text in (await server.health())[1]

    async with separate(tmp_path, "--key-file", shared) as plane:
        plane.renderer.arguments += ["--key-file", late]
        plane.placement.arguments += ["--key-file", tmp_path / "placement needs none"]
        await asyncio.gather(plane.renderer.restart(), plane.placement.restart())
        async with plane.streamers("a") as fleet:
            await declare(plane, [{"name": "a"}], [{"name": "cam", "sources": [source("source", 1)]}])
            await eventually(lambda: fleet["a"].roles)
            write_keys(shared, [new := new_key(), old], replace=True)
            await eventually(lambda: says(plane.renderer, f"{key_id(new)}, which {late} lacks"))
            await declare(plane, streams=[{"name": "cam", "sources": [source("source", 2)]}])
            assert (await plane.renderer.renderer.GetConfig(GetConfigRequest(streamer="a"))).streams
            await plane.renderer.stop()
            plane.renderer.start()
            await eventually(lambda: "which" in plane.renderer.output().rpartition("gRPC on")[2])
            assert not await plane.renderer.serving()

            write_keys(late, [new], replace=True)
            await eventually(lambda: source("source", 2) in fleet["a"].watch.config.streams["cam"].sources)
            seen = {tuple(each.streams["cam"].sources) if each.streams else () for each in fleet["a"].configs[1:]}
            assert seen - {(source("source", 1),)} == {(source("source", 2),)}
