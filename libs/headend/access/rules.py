"""Who may call what. An RPC or a web route that is not listed here is denied to everyone."""

from dataclasses import dataclass, replace

import grpc

from headend.access.callers import ANONYMOUS as ANONYMOUS
from headend.access.callers import TRUSTED as TRUSTED
from headend.access.callers import Caller as Caller
from headend.model.errors import quoted
from headend.rpc.refusal import RefusalError, denied
from headend.rpc.tokens import TokenRole


@dataclass(frozen=True, slots=True)
class Rule:
    """Says which callers may use one RPC or route."""

    roles: frozenset[TokenRole | None]
    own: bool = False  # a streamer's token counts only if the request's `streamer` is its name
    pending: bool = False  # also for a streamer that waits for approval
    stream_field: str = ""  # a viewer's token counts only if this field of the request names one of its streams

    def allows(self, caller: Caller) -> bool:
        return caller.role in self.roles and (self.pending or not caller.pending)

    def and_viewers(self, of: str = "") -> "Rule":
        """Let viewers in too. `of` is the request's field that names the stream.

        Without it, the handler of an RPC must list only what `CURRENT_CALLER.get().may_see`, and that of a route must
        make its calls with the caller's token. `viewer_answers` lists the fields of an answer that a viewer gets.
        """
        return replace(self, roles=self.roles | {TokenRole.VIEWER}, stream_field=of)


NOBODY = Rule(frozenset())
ADMINS = Rule(frozenset({TokenRole.ADMIN}))
OPERATORS = Rule(ADMINS.roles | {TokenRole.OPERATOR})
READERS = Rule(OPERATORS.roles | {TokenRole.READ_ONLY})
ORCHESTRATORS = Rule(ADMINS.roles | {TokenRole.ORCHESTRATOR})
OPERATION_READERS = Rule(READERS.roles | ORCHESTRATORS.roles)
JOINERS = Rule(ADMINS.roles | {TokenRole.JOIN})
OWN_CONFIG = Rule(READERS.roles | {TokenRole.STREAMER}, own=True)
OWN_REPORT = Rule(ADMINS.roles | {TokenRole.STREAMER}, own=True, pending=True)
OWN_SECRETS = Rule(ADMINS.roles | {TokenRole.STREAMER}, own=True)
ANY_TOKEN = Rule(frozenset(TokenRole), pending=True)
ANYONE = Rule(ANY_TOKEN.roles | {None}, pending=True)

RULES = {
    "/headend.v1.InventoryService/GetCluster": READERS,
    "/headend.v1.InventoryService/GetStream": READERS,
    "/headend.v1.InventoryService/ListStreams": READERS,
    "/headend.v1.InventoryService/CreateStream": ADMINS,
    "/headend.v1.InventoryService/UpdateStream": ADMINS,
    "/headend.v1.InventoryService/DeleteStream": ADMINS,
    "/headend.v1.InventoryService/RenameStream": ADMINS,
    "/headend.v1.InventoryService/ListWrites": READERS,
    "/headend.v1.InventoryService/ListEdits": READERS,
    "/headend.v1.InventoryService/PreviewUndo": ADMINS,
    "/headend.v1.InventoryService/Undo": ADMINS,
    "/headend.v1.InventoryService/GetStreamer": READERS,
    "/headend.v1.InventoryService/ListStreamers": READERS,
    "/headend.v1.InventoryService/CreateStreamer": ADMINS,
    "/headend.v1.InventoryService/UpdateStreamer": ADMINS,
    "/headend.v1.InventoryService/DeleteStreamer": ADMINS,
    "/headend.v1.InventoryService/ApproveCleanup": ADMINS,
    "/headend.v1.InventoryService/ApproveRetention": ADMINS,
    "/headend.v1.InventoryService/CreateHold": ADMINS,
    "/headend.v1.InventoryService/ListHolds": READERS,
    "/headend.v1.InventoryService/ReleaseHold": ADMINS,
    "/headend.v1.InventoryService/Apply": ADMINS,
    "/headend.v1.InventoryService/ReportStatus": OWN_REPORT,
    "/headend.v1.InventoryService/CreateToken": ADMINS,
    "/headend.v1.InventoryService/ListTokens": ADMINS,
    "/headend.v1.InventoryService/RevokeToken": ADMINS,
    "/headend.v1.InventoryService/Join": JOINERS,
    "/headend.v1.InventoryService/GetCaller": ANY_TOKEN,
    "/headend.v1.PlacementService/ListAssignments": READERS,
    "/headend.v1.PlacementService/ListUnmetDemands": READERS,
    "/headend.v1.PlacementService/WatchAssignments": READERS,
    "/headend.v1.PlacementService/SummarizeLayout": READERS,
    "/headend.v1.PlacementService/ListHistory": READERS,
    "/headend.v1.PlacementService/ListStreamHealth": READERS,
    "/headend.v1.PlacementService/ExplainStream": READERS,
    "/headend.v1.PlacementService/PreviewChange": READERS,
    "/headend.v1.PlacementService/ListCriticalStreamers": READERS,
    "/headend.v1.PlacementService/GetCapacity": READERS,
    "/headend.v1.PlacementService/GetDrain": READERS,
    "/headend.v1.PlacementService/Rebalance": ADMINS,
    "/headend.v1.RendererService/WatchConfig": OWN_CONFIG,
    "/headend.v1.RendererService/GetConfig": OWN_CONFIG,
    "/headend.v1.RendererService/ListStaleConfigs": READERS,
    "/headend.v1.RendererService/LocateStream": READERS,
    "/headend.v1.RendererService/LocateClient": READERS,
    "/headend.v1.RendererService/ListChannels": READERS,
    "/headend.v1.RendererService/LocateArchive": READERS,
    "/headend.v1.RendererService/ListArchives": READERS,
    "/headend.v1.RendererService/ListArchiveMoves": OWN_CONFIG,
    "/headend.v1.RendererService/CreateLink": ADMINS,
    "/headend.v1.RendererService/CreateSourceTest": ADMINS,
    "/headend.v1.RendererService/OpenSourceTest": OWN_SECRETS,
    "/headend.v1.RendererService/GetLinkKey": ADMINS,
    "/headend.v1.OperationsService/SubmitOperation": ADMINS,
    "/headend.v1.OperationsService/GetOperation": READERS,
    "/headend.v1.OperationsService/ListOperations": READERS,
    "/headend.v1.OperationsService/WatchOperation": READERS,
    "/headend.v1.OperationsService/CancelOperation": ADMINS,
    "/headend.v1.OperationsService/CreateWebhook": ADMINS,
    "/headend.v1.OperationsService/ListWebhooks": ADMINS,
    "/headend.v1.OperationsService/DeleteWebhook": ADMINS,
    "/grpc.health.v1.Health/Check": ANYONE,
    "/grpc.health.v1.Health/List": ANYONE,
    "/grpc.health.v1.Health/Watch": ANYONE,
    # It tells only what the published .proto files do.
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": ANYONE,
    "GET /healthz": ANYONE,
    "GET /livez": ANYONE,
    "GET /metrics": READERS,
    # The renderer decides by the token that a viewer or an encoder presents.
    "GET /play/{name}": ANYONE,
    "GET /clip/{name}": ANYONE,
    "GET /snapshot/{name}": ANYONE,
    "GET /watch/{name}": ANYONE,
    "GET /playlist.m3u": ANYONE,
    "POST /whep/{name}": ANYONE,
    "GET /publish/{name}": ANYONE,
    "OPTIONS /play/{name}": ANYONE,
    "OPTIONS /clip/{name}": ANYONE,
    "OPTIONS /snapshot/{name}": ANYONE,
    "OPTIONS /watch/{name}": ANYONE,
    "OPTIONS /playlist.m3u": ANYONE,
    "OPTIONS /whep/{name}": ANYONE,
    "OPTIONS /publish/{name}": ANYONE,
    # The player's page and its files, which hold no data.
    "GET /embed/{name}": ANYONE,
    "GET /player/{file}": ANYONE,
    "POST /events": ADMINS,
    "OPTIONS /events": ANYONE,
    "GET /operations/{id}/events": ADMINS,
    # The store checks the signature in the URL, or that the container is public.
    "GET /blobs/{store}/{container}/{path}": ANYONE,
    # A locator's token is its permission.
    "GET /media/{token}/{file}": ANYONE,
    "OPTIONS /media/{token}/{file}": ANYONE,
    # The console's own files, which hold no data.
    "GET /": ANYONE,
    "GET /console/{file}": ANYONE,
    "GET /console/api/caller": READERS,
    "GET /console/api/fleet": READERS,
    "GET /console/api/streamer": READERS,
    "GET /console/api/assignments": READERS,
    "GET /console/api/streams": READERS,
    "GET /console/api/stream": READERS,
    "GET /console/api/timeline": READERS,
    "GET /console/api/wall": READERS,
    "GET /console/api/unmet": READERS,
    "GET /console/api/operations": READERS,
    "GET /console/api/operation": READERS,
    "POST /console/api/test-source": ADMINS,
    "POST /console/api/cancel": ADMINS,
    "POST /console/api/link": ADMINS,
    "POST /console/api/preview": READERS,
    "POST /console/api/save": ADMINS,
    # Matching a file's entries with streams takes their passwords.
    "POST /console/api/preview-import": ADMINS,
    "POST /console/api/save-import": ADMINS,
}


def rule_for(call: str) -> Rule:
    return RULES.get(call, NOBODY)


def require(rule: Rule, caller: Caller, request: object = None) -> None:
    """Raise RefusalError, with the reason, unless the rule lets this caller make this request."""
    if rule.allows(caller):
        if rule.own and caller.role is TokenRole.STREAMER and getattr(request, "streamer", None) != caller.streamer:
            raise denied(f"this token is for the streamer {caller.streamer!r} alone")
        if rule.stream_field and not caller.may_see(stream := getattr(request, rule.stream_field)):
            raise denied(f"this token is not for the stream {quoted(stream)}")
    elif rule is NOBODY:
        raise denied("no access rule lists this call")
    elif caller.role is None:
        raise RefusalError(grpc.StatusCode.UNAUTHENTICATED, "this call needs a token, as `authorization: Bearer TOKEN`")
    elif caller.role in rule.roles:
        raise denied(f"the streamer waits for approval: run `headend approve {caller.streamer}`")
    else:
        raise denied(f"a {caller.role} token may not make this call")
