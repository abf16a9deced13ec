"""How records reach inventory from the other processes."""

import json

import aiohttp
import pytest
from aiokafka import AIOKafkaProducer

from headend.audit import sender
from headend.audit.records import link_id, new_record
from headend.events.topics import OPERATION_REQUESTS
from headend.rpc.refusal import unavailable
from headend.tasks.retries import Backoff
from headend.tasks.supervision import background
from headend.v1.audit_pb2 import Actor
from tests.audit.rig import Person, locked_cluster
from tests.support.processes import Server
from tests.support.video import Agent, Camera
from tests.support.waiting import eventually


async def test_records_wait_out_an_outage_in_order_and_are_logged_meanwhile(monkeypatch, caplog):
    monkeypatch.setattr(sender, "WAIT_SECONDS", 0.01)
    monkeypatch.setattr(sender, "PAUSE", Backoff(0.01, 0.01))
    monkeypatch.setattr(sender, "MAX_WAITING_RECORDS", 3)
    stored, down = [], True

    async def send(request):
        if down:
            raise unavailable("cannot reach inventory")
        stored.extend(record.target for record in request.records)

    audit = sender.AuditSender(send)
    async with background(audit.run()):
        for target in "abacd":
            await audit.record_unless_repeated(new_record(Actor(), "link.create", target))
        down = False
        await eventually(lambda: stored)
    assert stored == list("abc")
    logged = [line.args[0] for line in caplog.records if "not in inventory" in line.msg]
    assert [json.loads(text)["target"] for text in logged] == list("abcd")


@pytest.mark.long
async def test_a_service_that_is_not_told_where_inventory_is_says_so(tmp_path):
    async with Server(tmp_path, "serve", "placement") as placement:
        await eventually(lambda: "audit records do not reach inventory: --server" in placement.output(), 60)


@pytest.mark.long
async def test_services_apart_deliver_what_happened_while_inventory_was_down(
    tmp_path, kafka, kafka_prefix, postgres_url
):
    flags = "--kafka", kafka.address, "--kafka-prefix", kafka_prefix, "--database", postgres_url
    async with (
        Server(tmp_path, "serve", "inventory", *flags) as inventory,
        Server(tmp_path, "serve", "placement", *flags, "--server", inventory.address) as placement,
        Server(tmp_path, "serve", "renderer", *flags, "--server", inventory.address) as renderer,
        Server(tmp_path, "serve", "operations", *flags, "--server", inventory.address) as operations,
    ):
        for server in (inventory, placement, renderer, operations):
            await server.ready()
        log, links, requests = (Person(server.channel) for server in (inventory, renderer, operations))
        revision = (await log("CreateStream", stream={"name": "cam"})).revision
        await links("CreateLink", name="cam", min_revision=revision)
        assert len(await log.records(action="link")) == 1

        await inventory.kill()
        link = await links("CreateLink", name="cam", archive=True)
        assert link_id(link.token) in renderer.output()
        event = {"specversion": "1.0", "id": "k1", "source": "mam", "type": "request.stream.delete"}
        async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
            value = json.dumps(event | {"data": {"name": "cam", "operationContext": {}}}).encode()
            await producer.send_and_wait(kafka_prefix + OPERATION_REQUESTS, value)

        async def accepted():
            return (await requests("ListOperations")).operations

        await eventually(accepted, 60)
        await operations.restart()
        await inventory.start().ready()

        async def all_arrived():
            return len(records := await log.records(stream="cam")) == 5 and records

        deleted, asked, linked, *_ = await eventually(all_arrived, 90)
        assert (deleted.action, deleted.actor) == ("stream.delete", Actor(name="kafka", via="operation k1"))
        assert (asked.action, asked.actor.name, asked.details["source"]) == ("request.stream.delete", "kafka", "mam")
        assert linked.target == link_id(link.token)


@pytest.mark.long
async def test_each_way_to_export_real_footage_names_who_did_it(tmp_path):
    async with locked_cluster(tmp_path) as cluster, Camera(tmp_path, gop_seconds=1) as camera:
        admin, server = cluster.admin, cluster.server
        own = await cluster.person("", "STREAMER", streamer="a")
        ada, shop = await cluster.person("Ada"), await cluster.person("Shop 12", "VIEWER", streams=["cam"])
        await admin("Apply", streamers=[{"name": "a"}], streams=[{"name": "cam", "sources": [camera.rtsp], "dvr": {}}])
        async with Agent(tmp_path, "a", server, "--token", own.token) as agent, aiohttp.ClientSession() as client:
            await eventually(lambda: agent.segments("cam"), 60)
            start = int(agent.segments("cam")[0].name.partition("-")[0]) + 1

            async def download(token, part=""):
                address = f"http://{server.http}/clip/cam?from={start}&to={start + 2}&token={token}"
                async with client.get(address, headers={"Range": part} if part else {}) as answer:
                    return answer.ok and await answer.read()

            link = await ada("CreateLink", name="cam", archive=True)
            await eventually(lambda: download(link.token), 60)
            assert len(await download(link.token, "bytes=0-9")) == 10
            by_link = await admin.record(action="footage.download", actor="Ada")
            assert (by_link.actor.via, by_link.streamers) == (f"link {link_id(link.token)}", ["a"])
            assert by_link.details["address"] == "127.0.0.1"
            assert await download(shop.token)
            assert (await admin.record(action="footage.download", actor=shop.id)).streams == ["cam"]

            times = {key: by_link.details[key] for key in ("from", "to")}
            flags = "--from", times["from"], "--to", times["to"], "-o", tmp_path / "clip.mp4"
            done = await cluster.headend("clip", "cam", *flags, token=ada.token)
            assert done.returncode == 0, done.stderr
            assert (await admin.record(action="footage.export", actor="Ada")).details == times

            engine = await cluster.person("workflows", "ORCHESTRATOR")
            data = json.dumps(
                {"stream": "cam", "destinationUri": "store://local/clips/cam.mp4", "operationContext": {}, **times}
            )
            await engine("SubmitOperation", id="e1", event_type="request.archive.export", data_json=data)
            exported = await admin.record(action="footage.export", actor="workflows")
            assert (exported.actor.via, exported.details) == ("operation e1", times)
