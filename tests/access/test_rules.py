"""Walks every RPC and route. What each role may do is written out here, apart from the product's table."""

import importlib
import pkgutil
import re

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import headend.v1
from headend.access.keyring import Keyring
from headend.access.redaction import SECRET_FIELDS
from headend.access.rules import ADMINS, READERS, RULES
from headend.cli.flags.serving import Hosting
from headend.cli.hosting.web_port import web_app, web_routes
from headend.console.service import Console
from headend.rpc.tokens import TokenRole
from headend.rpc.upstream import Upstream
from headend.v1.inventory_pb2 import GetClusterRequest
from headend.v1.operations_pb2 import SubmitOperationRequest, WatchOperationRequest
from headend.web.auth_middleware import by_keyring, route_name
from tests.access.rig import ADMIN, outcome, serving

FILES = [
    importlib.import_module(f"headend.v1.{module.name}").DESCRIPTOR
    for module in pkgutil.iter_modules(headend.v1.__path__)
    if module.name.endswith("_pb2")
]
METHODS = [method for file in FILES for service in file.services_by_name.values() for method in service.methods]
READS = {
    method.name for method in METHODS if re.match("Get|List|Watch|Locate|Summarize|Explain|Preview", method.name)
} - {"ListTokens", "ListWebhooks", "PreviewUndo", "GetLinkKey", "ListAuditRecords"}
EDITS = {"CreateStream", "UpdateStream", "DeleteStream", "RenameStream", "Apply", "PreviewUndo", "Undo"}
OPERATION_READS = {"GetOperation", "ListOperations", "WatchOperation"}
ALLOWED = {
    "admin": {method.name for method in METHODS},
    "read-only": READS,
    "operator": READS | EDITS | {"UpdateStreamer", "Rebalance", "CreateHold", "CreateLink", "CreateSourceTest"},
    "orchestrator": OPERATION_READS | {"GetCaller", "SubmitOperation", "CancelOperation"},
    "viewer": {"GetCaller", "GetCluster", "ListStreams", "ListStreamHealth", "GetStream", "CreateLink"},
    "viewer of other streams": {"GetCaller", "GetCluster", "ListStreams", "ListStreamHealth"},
    "this streamer": {"GetCaller", "ReportStatus", "GetConfig", "WatchConfig", "ListArchiveMoves", "OpenSourceTest"}
    | {"AppendAuditRecords", "KeepReporting"},
    "another streamer": {"GetCaller"},
    "this streamer, not approved": {"GetCaller", "ReportStatus", "KeepReporting"},
    "join": {"GetCaller", "Join"},
}
OPEN_ROUTES = {"GET /healthz", "GET /livez", "OPTIONS /events"}
VIEWER_PATHS = {f"/{word}/{{name}}" for word in ("play", "clip", "snapshot", "watch", "publish")} | {"/playlist.m3u"}
OPEN_ROUTES |= {f"{method} {path}" for method in ("GET", "OPTIONS") for path in VIEWER_PATHS}
OPEN_ROUTES |= {"POST /whep/{name}", "OPTIONS /whep/{name}", "GET /embed/{name}", "GET /player/{file}"}
OPEN_ROUTES |= {"GET /media/{token}/{file}", "OPTIONS /media/{token}/{file}"}
OPEN_ROUTES |= {"OPTIONS /blobs/{store}/{container}/{path}"}
OPEN_ROUTES |= {"GET /", "GET /console/{file}"}
OPEN_ROUTES |= {"GET /console/api/sign-in"}
OPEN_ROUTES |= {f"POST /console/api/sign-in/{step}" for step in ("begin", "finish", "renew", "end")}


def console_routes(reads, writes=""):
    named = (("GET", reads), ("POST", writes))
    return {f"{method} /console/api/{name}" for method, names in named for name in names.split()}


FOR_READERS = {"GET /for-readers", "GET /metrics"} | console_routes(
    "caller fleet streamer assignments streams stream timeline wall unmet alerts operations operation", "preview"
)
FOR_READERS |= console_routes("uptime uptime-csv")
FOR_OPERATORS = FOR_READERS | console_routes("", "save link test-source preview-import save-import")
FOR_ORCHESTRATORS = {"POST /events", "GET /operations/{id}/events"}
FOR_ORCHESTRATORS |= console_routes("caller operations operation", "cancel")
FOR_VIEWERS = console_routes("caller wall stream", "link")
ROUTES = {
    "admin": FOR_OPERATORS | FOR_ORCHESTRATORS | {"POST /for-admins"} | console_routes("audit", "rotate-keys"),
    "operator": FOR_OPERATORS,
    "read-only": FOR_READERS,
    "orchestrator": FOR_ORCHESTRATORS,
    "viewer": FOR_VIEWERS,
    "viewer of other streams": FOR_VIEWERS,
}


def path_of(method):
    return f"/{method.containing_service.full_name}/{method.name}"


def call(stubs, method, streamer):
    kind = message_factory.GetMessageClass(method.input_type)
    field = method.input_type.fields_by_name.get("streamer")
    request = (kind(streamer=streamer) if field and not field.message_type else kind()).SerializeToString()
    shape = "_".join("stream" if side else "unary" for side in (method.client_streaming, method.server_streaming))
    return getattr(stubs.channel, shape)(path_of(method))(iter([request]) if method.client_streaming else request)


async def every_token(port):
    await port.join("new", waiting := "the-token-of-a-newcomer")
    return {
        "admin": (await port.token("ADMIN")).secret,
        "read-only": (await port.token("READ_ONLY")).secret,
        "operator": (await port.token("OPERATOR")).secret,
        "orchestrator": (await port.token("ORCHESTRATOR")).secret,
        "viewer": (await port.token("VIEWER", streams=["*"])).secret,
        "viewer of other streams": (await port.token("VIEWER", streams=["other/*"])).secret,
        "this streamer": (await port.token("STREAMER", "a")).secret,
        "another streamer": (await port.token("STREAMER", "b")).secret,
        "this streamer, not approved": waiting,
        "join": (await port.token("JOIN")).secret,
    }


async def test_each_role_may_make_its_own_calls_and_no_others(tmp_path):
    async with serving(tmp_path) as port:
        tokens = await every_token(await port.ready())
        assert {port.keyring.identify(f"Bearer {token}").role for token in tokens.values()} == set(TokenRole)
        for who, token in tokens.items():
            stubs, name = port.using(token), "new" if "not approved" in who else "a"
            codes = {method.name: await outcome(call(stubs, method, name)) for method in METHODS}
            assert {name for name, code in codes.items() if code != "PERMISSION_DENIED"} == ALLOWED[who], who
            assert not {"UNAUTHENTICATED", "INTERNAL", "UNKNOWN"} & set(codes.values()), codes
        for token in ("", "a-token-that-nobody-made"):
            stubs = port.using(token)
            assert {await outcome(call(stubs, method, "a")) for method in METHODS} == {"UNAUTHENTICATED"}


async def test_the_table_lists_just_what_is_served_and_reflection_needs_no_token(tmp_path):
    async with serving(tmp_path) as port:
        reflection = reflection_pb2_grpc.ServerReflectionStub(port.using("").channel)
        asked = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
        (answer,) = [answer async for answer in reflection.ServerReflectionInfo(asked)]
        pool = descriptor_pool.Default()
        served = [pool.FindServiceByName(service.name) for service in answer.list_services_response.service]
        calls = {path_of(method) for service in served for method in service.methods} | set(map(path_of, METHODS))
        app = web_app(Hosting(), by_keyring(port.keyring), web_routes(port.services, Console(Upstream())))
        assert calls | set(map(route_name, app.router.routes())) == RULES.keys()


async def test_an_rpc_without_a_rule_is_denied_even_to_an_admin(tmp_path, monkeypatch):
    monkeypatch.delitem(RULES, "/headend.v1.InventoryService/GetCluster")
    async with serving(tmp_path, "inventory") as port:
        assert await outcome(port.using(ADMIN).GetCluster(GetClusterRequest())) == "PERMISSION_DENIED"


def with_more_routes(port, keyring, monkeypatch):
    async def fine(_):
        return web.Response()

    monkeypatch.setitem(RULES, "GET /for-readers", READERS)
    monkeypatch.setitem(RULES, "POST /for-admins", ADMINS)
    more = [web.get("/for-readers", fine), web.post("/for-admins", fine), web.get("/unlisted", fine)]
    more += [web.route(route.method, route.path, fine) for route in Console(Upstream()).routes()]
    return TestClient(TestServer(web_app(Hosting(), by_keyring(keyring), [*web_routes(port.services), *more])))


async def test_each_role_may_have_its_own_routes_and_no_others(tmp_path, monkeypatch):
    async with serving(tmp_path) as port, with_more_routes(port, port.keyring, monkeypatch) as client:
        tokens = await every_token(await port.ready()) | {"nobody": "", "a stranger": "a-token-that-nobody-made"}
        for who, token in tokens.items():
            headers, allowed = {"Authorization": f"Bearer {token}"} if token else {}, set()
            for route in client.app.router.routes():
                path = re.sub(r"{\w+}", "x", route.resource.canonical)
                if (await client.request(route.method, path, headers=headers)).status not in (401, 403):
                    allowed.add(route_name(route))
            assert allowed == OPEN_ROUTES | ROUTES.get(who, set()), who
            details = "services" in await (await client.get("/healthz", headers=headers)).json()
            assert details == (who in ("admin", "operator", "read-only"))


async def test_without_tokens_a_page_of_another_site_gets_only_what_is_public(tmp_path, monkeypatch):
    async with serving(tmp_path) as port, with_more_routes(port, Keyring(), monkeypatch) as client:
        await port.ready()

        async def statuses(**headers):
            paths = ("/for-readers", "/unlisted", "/livez", "/play/x", "/publish/x")
            details = "services" in await (await client.get("/healthz", headers=headers)).json()
            return [(await client.get(path, headers=headers)).status for path in paths], details

        for own in ({}, {"Host": "localhost:1", "Origin": "http://localhost:1"}, {"Host": "[::1]:1"}):
            assert await statuses(**own) == ([200, 403, 200, 404, 404], True)
        for foreign in ({"Host": "site.example"}, {"Host": "localhost.example"}, {"Origin": "http://site.example"}):
            assert await statuses(**foreign) == ([403, 403, 200, 404, 404], False)


def test_every_field_that_is_named_like_a_secret_is_redacted():
    names = {
        field.name
        for file in FILES
        for message in file.message_types_by_name.values()
        for field in message.fields
        if not field.message_type and re.search("(token|key|secret|password)s?$", field.name)
    }
    harmless = {"page_token", "next_page_token", "link_keys", "encrypted_secret", "streams_with_own_key"}
    assert names - SECRET_FIELDS == harmless


async def test_the_data_of_an_operations_responses_is_for_orchestrators_and_not_for_operators(tmp_path):
    async with serving(tmp_path, "inventory", "operations") as port:
        await port.ready()
        engine, operator = [port.using((await port.token(role)).secret) for role in ("ORCHESTRATOR", "OPERATOR")]
        await engine.SubmitOperation(SubmitOperationRequest(id="1", event_type="request.nothing", data_json="{}"))
        for stubs, start in ((engine, "{"), (operator, "***")):
            events = [each.event async for each in stubs.WatchOperation(WatchOperationRequest(id="1"))]
            assert events[0].data_json.startswith(start)
