"""Makes every call that changes something, and finds its record. A new RPC or route fails here until it is covered."""

import contextlib
import json
import re
from dataclasses import replace

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer

from headend.access.rules import RULES
from headend.audit.calls import AUDITED
from headend.audit.records import link_id
from headend.operations.engine.auditing import KAFKA, request_record
from headend.operations.handler import all_handlers
from headend.operations.protocol import Request
from headend.v1.layout_pb2 import STAGE_LIVE
from tests.audit.rig import RPCS, locked_cluster
from tests.console.driving import ask
from tests.support.fleet import SimulatedStreamer
from tests.support.waiting import eventually

in_module_loop = pytest.mark.asyncio(loop_scope="module")

SECRET = "hunter2-hunter2-hunter2"
SOURCE = f"rtsp://admin:{SECRET}@127.0.0.1:9/{SECRET}"
RANGE = {"start_time": {"seconds": 1_700_000_000}, "end_time": {"seconds": 1_700_000_060}}
SHOWN_RANGE = {"from": "2023-11-14T22:13:20Z", "to": "2023-11-14T22:14:20Z"}

CONTEXT = {"operationContext": {}}

READS = re.compile("Get|List|Watch|Locate|Summarize|Explain|Preview")
NOT_RECORDED = {
    "ReportStatus": "a streamer's status is no change; a new streamer's first report is recorded",
    "KeepReporting": "likewise",
    "AppendAuditRecords": "it is the log's own way in",
    "CreateSourceTest": "it stores nothing, and opens no stream's video",
    "OpenSourceTest": "likewise",
    "POST /whep/{name}": "it leads to live video",
    "POST /console/api/test-source": "it calls CreateSourceTest",
    **{
        f"POST /console/api/sign-in/{step}": "the provider keeps sign-ins"
        for step in ("begin", "finish", "renew", "end")
    },
    "POST /console/api/preview": "it changes nothing",
    "POST /console/api/preview-import": "it changes nothing",
}
# These make an RPC with their caller's token, which leaves the record.
CONSOLE_WRITES = {f"POST /console/api/{name}" for name in ("save", "save-import", "cancel", "link", "rotate-keys")}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def cluster(tmp_path_factory):
    async with locked_cluster(tmp_path_factory.mktemp("audit")) as cluster:
        yield cluster


def test_every_rpc_and_route_that_is_no_read_is_recorded_or_excused():
    rpcs = {name for name in RPCS if not READS.match(name)}
    routes = {route for route in RULES if not route.startswith(("/", "GET ", "OPTIONS "))}
    assert (rpcs | routes) - AUDITED.keys() - CONSOLE_WRITES - {"POST /events"} == NOT_RECORDED.keys()
    assert AUDITED.keys() <= RPCS.keys()


@in_module_loop
async def test_every_recorded_call_names_its_caller_and_no_secret(cluster):
    ada, made, secrets = await cluster.person("Ada"), set(), [SECRET]

    async def does(rpc, action, /, **fields):
        known = {record.id for record in await cluster.admin.records(actor=ada.id)}
        response = await ada(rpc, **fields)

        async def new():
            return [record for record in await cluster.admin.records(actor=ada.id) if record.id not in known]

        (record,) = await eventually(new)
        assert (record.action, record.actor.name, record.actor.role) == (action, "Ada", "admin"), rpc
        made.add(rpc)
        return response, record

    stream = {"name": "door", "sources": [SOURCE], "play_token": SECRET, "dvr": {"retention": {"seconds": 86_400}}}
    await does("CreateStream", "stream.create", stream=stream)
    edit = {"name": "door", "publish_key": SECRET, "disabled": True, "dvr": {"retention": {"seconds": 3_600}}}
    response, record = await does("UpdateStream", "stream.update", stream=edit)
    assert (record.streams, record.revision) == (["door"], response.revision)
    assert record.details == {"fields": "disabled=true, dvr.retention, publish_key"}
    await does("ApproveRetention", "retention.approve", name="door")
    await does("Undo", "settings.undo", revision=response.revision)
    response, record = await does("RenameStream", "stream.rename", name="door", new_name="gate")
    assert sorted(record.streams) == ["door", "gate"]
    gate = {"name": "gate", "min_revision": response.revision}

    link, record = await does("CreateLink", "link.create", **gate, **RANGE)
    assert (record.target, record.streams) == (link_id(link.token), ["gate"])
    assert record.details == SHOWN_RANGE | {"expires": link.expire_time.ToJsonString()}
    key, _ = await does("GetLinkKey", "link-key.read")
    archive, _ = await does("LocateArchive", "archive-key.read", **gate)
    export = {f"export_{name}": time for name, time in RANGE.items()}
    assert (await does("LocateArchive", "footage.export", **gate, **export))[1].details == SHOWN_RANGE
    await does("ListArchives", "archive-key.list")
    held, record = await does("CreateHold", "hold.create", hold={"stream": "gate", "note": "case 7", **RANGE})
    assert (record.target, record.streams, record.details) == (held.hold.id, ["gate"], SHOWN_RANGE | {"note": "case 7"})
    await does("ReleaseHold", "hold.release", id=held.hold.id)
    _, record = await does("RotateStreamKeys", "stream.rotate-keys", names=["gate"], archive=True)
    assert (sorted(record.streams), record.details["archive"]) == (["door", "gate"], "true")
    await does("RotateLinkKey", "link-key.rotate")
    await does("DeleteStream", "stream.delete", name="gate")

    token, record = await does("CreateToken", "token.create", token={"role": "TOKEN_ROLE_READ_ONLY", "note": "Bo"})
    assert (record.target, record.details) == (token.token.id, {"role": "read-only", "note": "Bo"})
    await does("RevokeToken", "token.revoke", id=token.token.id)
    await does("Join", "streamer.join", streamer="newcomer", secret=SECRET)
    await does("CreateStreamer", "streamer.create", streamer={"name": "spare"})
    _, record = await does("UpdateStreamer", "streamer.update", streamer={"name": "spare", "cordoned": True})
    assert (record.streamers, record.details) == (["spare"], {"fields": "cordoned=true"})
    await does("ApproveCleanup", "cleanup.approve", name="spare")
    await does("DeleteStreamer", "streamer.delete", name="spare")

    streamers = [{"name": name, "namespace": "walk"} for name in ("w1", "w2")]
    moved = {"name": "moved", "namespace": "walk", "sources": [SOURCE]}
    async with fleet_of(cluster, "w1", "w2"):
        await does("Apply", "settings.apply", streamers=streamers, streams=[moved])
        await does("Rebalance", "layout.rebalance", moves=[await other_way(cluster, "moved", "w1", "w2")])

    async def receive(_):
        return web.Response(headers={"WebHook-Allowed-Origin": "*"})

    (app := web.Application()).router.add_route("*", "/hook", receive)
    async with TestServer(app) as receiver:
        url = f"{receiver.make_url('/hook')}?key={SECRET}"
        hook, _ = await does("CreateWebhook", "webhook.create", webhook={"name": "mam", "url": url})
        await does("DeleteWebhook", "webhook.delete", name="mam")
    data = {"blobUri": f"https://store.example/c/clip.mp4?sig={SECRET}", "operationContext": {"name": SECRET}}
    _, record = await does(
        "SubmitOperation", "request.blob.delete", event_type="request.blob.delete", data_json=json.dumps(data)
    )
    assert record.details == {"blob_uri": "https://store.example/c/clip.mp4"}
    waits = json.dumps({"stream": {"name": "never", "namespace": "nowhere", "sources": [SOURCE]}} | CONTEXT)
    await cluster.admin("SubmitOperation", id="waits", event_type="request.stream.create", data_json=waits)
    await does("CancelOperation", "operation.cancel", id="waits")

    assert made == AUDITED.keys()
    secrets += [link.token, key.private_key[30:60], archive.archive_key, token.secret, hook.secret, ada.token]
    everything = str(await cluster.admin.records(page_size=1_000))
    assert [secret for secret in secrets if secret and secret in everything] == []


@in_module_loop
async def test_a_request_and_the_write_that_it_leads_to_name_its_sender(cluster):
    engine = await cluster.person("workflows", "ORCHESTRATOR")
    event = {"id": "order-1", "eventType": "request.stream.create", "data": {"stream": {"name": "ordered"}} | CONTEXT}
    invalid = {"id": "order-2", "eventType": "request.stream.create", "data": {}}
    for _ in range(2):
        assert (await ask(cluster.server, "/events", [invalid, event], engine.token))[0] == 200
    asked = await cluster.admin.record(actor="workflows", action="request")
    assert (asked.target, asked.streams, asked.actor.token_id) == ("order-1", ["ordered"], engine.id)
    written = await cluster.admin.record(stream="ordered", action="stream.create")
    assert (written.actor.name, written.actor.via, written.reporter_id) == (
        "workflows",
        "operation order-1",
        "bootstrap",
    )


@in_module_loop
async def test_the_console_and_the_command_show_who_caused_a_move(cluster):
    bo, cy = await cluster.person("Bo", "OPERATOR"), await cluster.person("Cy", "OPERATOR")
    streamers = [{"name": name, "namespace": "moves"} for name in ("m1", "m2")]

    async def runs_on(name):
        return (await other_way(cluster, "lobby", "m1", "m2"))["from_streamer"] == name

    async with fleet_of(cluster, "m1", "m2"):
        await cluster.admin("Apply", streamers=streamers)
        await bo("CreateStream", stream={"name": "lobby", "namespace": "moves", "sources": [SOURCE]})
        move = await other_way(cluster, "lobby", "m1", "m2")
        await cy("Rebalance", moves=[move])
        await eventually(lambda: runs_on(move["to_streamer"]))
        await bo("UpdateStreamer", streamer={"name": move["to_streamer"], "cordoned": True, "draining": True})
        await cy("UpdateStream", stream={"name": "lobby", "title": "The lobby"})
        await eventually(lambda: runs_on(move["from_streamer"]))
    history = json.loads((await cluster.headend("history", "lobby", "--json")).stdout)
    causes = [("demand", "Bo (operator)"), ("rebalance", "Cy (operator)"), ("drain", "Bo (operator)")]
    assert [(event["cause"], event.get("by")) for event in history["events"]] == causes
    assert [edit["by"] for edit in history["edits"]] == ["Bo (operator)", "Cy (operator)"]
    shown = json.loads((await ask(cluster.server, "/console/api/stream?name=lobby", token=cy.token))[1])
    assert {(each["cause"][6:].lower(), each["by"]) for each in shown["history"]["changes"]} == set(causes)

    assert (await ask(cluster.server, "/console/api/link", {"name": "lobby"}, cy.token))[0] == 200
    first = json.loads((await cluster.headend("audit", "--who", "cy", "--limit", "2", "--json")).stdout)
    assert [record["action"] for record in first["records"]] == ["link.create", "stream.update"]
    rest = await cluster.headend("audit", "--who", "cy", "--from", "-1h", "--page", first["next_page"])
    assert re.fullmatch(r"1 record\n.*\n .*Cy \(operator\) +layout.rebalance +lobby; m1, m2; moves: 1\n", rest.stdout)


def test_each_type_of_request_is_recorded_with_what_it_is_about():
    """A new handler whose data has none of the recorded fields would leave records that say nothing."""
    for event_type, handler in all_handlers().items():
        fields = {each.alias or name: "x" for name, each in handler.data.model_fields.items()}
        fields |= {"stream": {"name": "x"}} if event_type.startswith("request.stream.") and "stream" in fields else {}
        record = request_record(Request("1", "", event_type, "1.0", "", fields), KAFKA)
        assert record.streams or record.streamers or record.details, event_type


@contextlib.asynccontextmanager
async def fleet_of(cluster, *names):
    target = replace(cluster.server.target, token=cluster.admin.token)
    streamers = [SimulatedStreamer(name, target, target).start() for name in names]
    try:
        await eventually(lambda: all(streamer.reporter.approved is not None for streamer in streamers))
        yield
    finally:
        for streamer in streamers:
            await streamer.stop()


async def other_way(cluster, stream, *pair):
    """The move of a stream's ingest to the other one of two streamers, once it is live and no handover is left."""

    async def settled():
        listed = await cluster.admin("ListAssignments", filter=f"stream = {stream}")
        return not listed.handovers and [each.streamer for each in listed.assignments if each.stage == STAGE_LIVE]

    (source,) = await eventually(settled)
    (target,) = set(pair) - {source}
    return {"stream": stream, "role": "ROLE_INGEST", "from_streamer": source, "to_streamer": target}
