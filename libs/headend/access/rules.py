"""Who may call what. An RPC or a web route that is not listed here is denied to everyone."""

from dataclasses import dataclass, replace

import grpc

from headend.access.callers import ANONYMOUS as ANONYMOUS
from headend.access.callers import TRUSTED as TRUSTED
from headend.access.callers import Caller as Caller
from headend.model.errors import quoted
from headend.rpc.refusal import RefusalError, denied, unavailable
from headend.rpc.tokens import TokenRole, with_article

CUT_OFF = "this server has long been cut off from revocations, and accepts no person's token until it is back in touch"


@dataclass(frozen=True, slots=True)
class Rule:
    """Says which callers may use one RPC or route."""

    roles: frozenset[TokenRole | None]
    own: bool = False  # a streamer's token counts only if the request's `streamer` is its name
    pending: bool = False  # also for a streamer that waits for approval
    stream_field: str = ""  # a viewer's token counts only if this field of the request names one of its streams
    secrets_for: frozenset[TokenRole] = frozenset()  # who gets passwords and keys in the answer, besides admins
    while_cut_off: bool = False  # also for a token that may have been revoked unheard

    def allows(self, caller: Caller) -> bool:
        return (
            caller.role in self.roles
            and (self.pending or not caller.pending)
            and (self.while_cut_off or not caller.cut_off)
        )

    def shows_secrets(self, caller: Caller) -> bool:
        own = self.own and caller.role is TokenRole.STREAMER
        return own or caller.role is TokenRole.ADMIN or caller.role in self.secrets_for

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
# Whoever edits streams needs their passwords. `inventory.auth.operator_limits` bounds what an operator's write changes.
EDITORS = replace(OPERATORS, secrets_for=frozenset({TokenRole.OPERATOR}))
STREAM_READERS = replace(READERS, secrets_for=EDITORS.secrets_for)
ORCHESTRATORS = Rule(ADMINS.roles | {TokenRole.ORCHESTRATOR}, secrets_for=frozenset({TokenRole.ORCHESTRATOR}))
OPERATION_READERS = replace(ORCHESTRATORS, roles=READERS.roles | ORCHESTRATORS.roles)
# Programs that an outage must not stop: a console that finds streams for viewers, and a scraper of metrics.
READERS_IN_OUTAGE = replace(READERS, while_cut_off=True)
CONSOLE_USERS = OPERATION_READERS.and_viewers()
JOINERS = Rule(ADMINS.roles | {TokenRole.JOIN})
OWN_CONFIG = Rule(READERS.roles | {TokenRole.STREAMER}, own=True)
OWN_REPORT = Rule(ADMINS.roles | {TokenRole.STREAMER}, own=True, pending=True)
OWN_SECRETS = Rule(ADMINS.roles | {TokenRole.STREAMER}, own=True)
ANY_TOKEN = Rule(frozenset(TokenRole), pending=True)
ANYONE = Rule(ANY_TOKEN.roles | {None}, pending=True, while_cut_off=True)

RULES = {
    "/headend.v1.InventoryService/GetCluster": READERS.and_viewers(),
    "/headend.v1.InventoryService/GetStream": STREAM_READERS.and_viewers(of="name"),
    "/headend.v1.InventoryService/ListStreams": STREAM_READERS.and_viewers(),
    "/headend.v1.InventoryService/CreateStream": EDITORS,
    "/headend.v1.InventoryService/UpdateStream": EDITORS,
    "/headend.v1.InventoryService/DeleteStream": EDITORS,
    "/headend.v1.InventoryService/RenameStream": EDITORS,
    "/headend.v1.InventoryService/RotateStreamKeys": ADMINS,
    "/headend.v1.InventoryService/RotateLinkKey": ADMINS,
    "/headend.v1.InventoryService/ListWrites": READERS,
    "/headend.v1.InventoryService/ListEdits": STREAM_READERS,
    "/headend.v1.InventoryService/PreviewUndo": EDITORS,
    "/headend.v1.InventoryService/Undo": EDITORS,
    "/headend.v1.InventoryService/ListAuditRecords": ADMINS,
    "/headend.v1.InventoryService/AppendAuditRecords": OWN_SECRETS,
    "/headend.v1.InventoryService/ExplainChanges": READERS,
    "/headend.v1.InventoryService/GetStreamer": READERS,
    "/headend.v1.InventoryService/ListStreamers": READERS,
    "/headend.v1.InventoryService/CreateStreamer": ADMINS,
    "/headend.v1.InventoryService/UpdateStreamer": OPERATORS,
    "/headend.v1.InventoryService/DeleteStreamer": ADMINS,
    "/headend.v1.InventoryService/ApproveCleanup": ADMINS,
    "/headend.v1.InventoryService/ApproveRetention": ADMINS,
    "/headend.v1.InventoryService/CreateHold": OPERATORS,
    "/headend.v1.InventoryService/ListHolds": READERS,
    "/headend.v1.InventoryService/ReleaseHold": ADMINS,
    "/headend.v1.InventoryService/Apply": EDITORS,
    "/headend.v1.InventoryService/ReportStatus": OWN_REPORT,
    "/headend.v1.InventoryService/KeepReporting": OWN_REPORT,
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
    "/headend.v1.PlacementService/ListStreamHealth": READERS.and_viewers(),
    "/headend.v1.PlacementService/ListUptime": READERS,  # causes name machines, so not for viewers
    "/headend.v1.PlacementService/ExplainStream": READERS,
    "/headend.v1.PlacementService/PreviewChange": READERS,
    "/headend.v1.PlacementService/ListCriticalStreamers": READERS,
    "/headend.v1.PlacementService/GetCapacity": READERS,
    "/headend.v1.PlacementService/GetDrain": READERS,
    "/headend.v1.PlacementService/Rebalance": OPERATORS,
    "/headend.v1.RendererService/WatchConfig": OWN_CONFIG,
    "/headend.v1.RendererService/GetConfig": OWN_CONFIG,
    "/headend.v1.RendererService/ListStaleConfigs": READERS,
    "/headend.v1.RendererService/LocateStream": STREAM_READERS,
    "/headend.v1.RendererService/LocateClient": READERS_IN_OUTAGE,
    "/headend.v1.RendererService/ListChannels": READERS_IN_OUTAGE,
    "/headend.v1.RendererService/LocateArchive": STREAM_READERS,
    "/headend.v1.RendererService/ListArchives": STREAM_READERS,
    "/headend.v1.RendererService/ListArchiveMoves": replace(OWN_CONFIG, secrets_for=EDITORS.secrets_for),
    "/headend.v1.RendererService/CreateLink": EDITORS.and_viewers(of="name"),
    "/headend.v1.RendererService/CreateSourceTest": EDITORS,
    "/headend.v1.RendererService/OpenSourceTest": OWN_SECRETS,
    "/headend.v1.RendererService/GetLinkKey": ADMINS,
    "/headend.v1.OperationsService/SubmitOperation": ORCHESTRATORS,
    "/headend.v1.OperationsService/GetOperation": OPERATION_READERS,
    "/headend.v1.OperationsService/ListOperations": OPERATION_READERS,
    "/headend.v1.OperationsService/WatchOperation": OPERATION_READERS,
    "/headend.v1.OperationsService/CancelOperation": ORCHESTRATORS,
    "/headend.v1.OperationsService/CreateWebhook": ADMINS,
    "/headend.v1.OperationsService/ListWebhooks": ADMINS,
    "/headend.v1.OperationsService/DeleteWebhook": ADMINS,
    "/headend.v1.OperationsService/ListAlerts": READERS,
    "/grpc.health.v1.Health/Check": ANYONE,
    "/grpc.health.v1.Health/List": ANYONE,
    "/grpc.health.v1.Health/Watch": ANYONE,
    # It tells only what the published .proto files do.
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": ANYONE,
    "GET /healthz": ANYONE,
    "GET /livez": ANYONE,
    "GET /metrics": READERS_IN_OUTAGE,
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
    "POST /events": ORCHESTRATORS,
    "OPTIONS /events": ANYONE,
    "GET /operations/{id}/events": ORCHESTRATORS,
    # The store checks the signature in the URL, or that the container is public.
    "GET /blobs/{store}/{container}/{path}": ANYONE,
    "OPTIONS /blobs/{store}/{container}/{path}": ANYONE,
    # A locator's token is its permission.
    "GET /media/{token}/{file}": ANYONE,
    "OPTIONS /media/{token}/{file}": ANYONE,
    # The console's own files, which hold no data.
    "GET /": ANYONE,
    "GET /console/{file}": ANYONE,
    # Signing in. The provider decides, by the code or the token that the browser sends.
    "GET /console/api/sign-in": ANYONE,
    "POST /console/api/sign-in/begin": ANYONE,
    "POST /console/api/sign-in/finish": ANYONE,
    "POST /console/api/sign-in/renew": ANYONE,
    "POST /console/api/sign-in/end": ANYONE,
    "GET /console/api/caller": CONSOLE_USERS,
    "GET /console/api/fleet": READERS,
    "GET /console/api/streamer": READERS,
    "GET /console/api/assignments": READERS,
    "GET /console/api/streams": READERS,
    "GET /console/api/stream": READERS.and_viewers(),
    "GET /console/api/timeline": READERS,
    "GET /console/api/wall": READERS.and_viewers(),
    "GET /console/api/unmet": READERS,
    "GET /console/api/uptime": READERS,
    "GET /console/api/uptime-csv": READERS,
    "GET /console/api/alerts": READERS,
    "GET /console/api/audit": ADMINS,
    "GET /console/api/operations": OPERATION_READERS,
    "GET /console/api/operation": OPERATION_READERS,
    "POST /console/api/test-source": OPERATORS,
    "POST /console/api/cancel": ORCHESTRATORS,
    "POST /console/api/link": OPERATORS.and_viewers(),
    "POST /console/api/preview": READERS,
    "POST /console/api/rotate-keys": ADMINS,
    "POST /console/api/save": OPERATORS,
    # Matching a file's entries with streams takes their passwords.
    "POST /console/api/preview-import": OPERATORS,
    "POST /console/api/save-import": OPERATORS,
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
    elif caller.cut_off:
        raise unavailable(CUT_OFF)
    elif caller.role in rule.roles:
        raise denied(f"the streamer waits for approval: run `headend approve {caller.streamer}`")
    else:
        raise denied(f"{with_article(caller.role)} token may not make this call")
