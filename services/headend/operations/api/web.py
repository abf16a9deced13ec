"""Requests that come over HTTP, the two subscription handshakes, and an operation's responses so far."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import grpc
from aiohttp import web
from aiohttp.typedefs import Handler
from sqlalchemy import Connection

from headend.operations.engine.admission import accept
from headend.operations.envelopes import VALIDATION, events_in, requests_in
from headend.operations.protocol import Json, UnreadableError, dumps
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.queries import events_of, find
from headend.rpc.refusal import RefusalError
from headend.sql.errors import DatabaseDownError
from headend.telemetry.trace_context import TRACEPARENT

log = logging.getLogger(__name__)

MAX_EVENTS_PER_POST = 5_000
RETRY_AFTER_SECONDS = 30


def event_routes(opened: Callable[[], OperationStore], outbox: Outbox, trace_url: str) -> list[web.RouteDef]:
    """Returns the routes for events. `opened` returns the store, or raises RefusalError while it is not ready."""

    async def post(request: web.Request) -> Any:
        named = {name.lower(): text for name, text in request.headers.items()}
        attributes = {name[3:]: unquote(text) for name, text in named.items() if name.startswith("ce-")}
        events = events_in(await request.read(), attributes)
        if len(events) > MAX_EVENTS_PER_POST:
            raise UnreadableError(f"it has more events than the limit of {MAX_EVENTS_PER_POST:,}")
        if len(events) == 1 and isinstance(events[0], dict) and events[0].get("eventtype") == VALIDATION:
            return _validated(events[0])
        requests, unreadable = requests_in(events, named.get(TRACEPARENT, ""))
        if unreadable and len(unreadable) == len(events):
            raise UnreadableError(unreadable[0])
        opened().check_room()
        accepted = await accept(opened(), requests, trace_url)
        duplicates = sum(each.duplicate for each in accepted)
        # A sender repeats a whole batch for an error status, so a conflict among other events is only listed.
        if len(conflicts := [each.conflict for each in accepted if each.conflict]) == len(events) > 0:
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, conflicts[0])
        if unreadable:
            await opened().write(lambda sql: _keep_unreadable(sql, outbox, events, unreadable))
        return {
            "accepted": len(requests) - duplicates,
            "duplicates": duplicates - len(conflicts),
            **({"conflicts": conflicts} if conflicts else {}),
            "ignored": len(events) - len(requests) - len(unreadable),
            **({"unreadable": list(unreadable.values())} if unreadable else {}),
        }

    async def list_events(request: web.Request) -> Any:
        request_id, source = request.match_info["id"], request.query.get("source")
        events = await opened().database.read(lambda sql: events_of(sql, find(sql, request_id, source)))
        return [event.event_grid() for event in events]

    return [
        web.post("/events", _as_json(post)),
        web.options("/events", _allow_origin),
        web.get("/operations/{id:.+}/events", _as_json(list_events)),
    ]


def _keep_unreadable(sql: Connection, outbox: Outbox, events: Sequence[Any], reasons: Mapping[int, str]) -> None:
    """Makes dead letters of the events, since a sender that gets 200 may never read the answer."""
    log.warning("cannot read %d of %d posted events: %s", len(reasons), len(events), next(iter(reasons.values())))
    for index, reason in reasons.items():
        try:
            text = dumps(events[index])
        except RecursionError:
            text = ""
        outbox.dead_letter(sql, "", text.encode(), reason, "POST /events")


def _validated(event: Json) -> Json:
    """Answers Event Grid's handshake."""
    if not (isinstance(data := event.get("data"), dict) and isinstance(code := data.get("validationCode"), str)):
        raise UnreadableError("a validation event needs data.validationCode")
    return {"validationResponse": code}


async def _allow_origin(request: web.Request) -> web.Response:
    """Answers CloudEvents' handshake. This grants no access: every event still needs its token."""
    origin = request.headers.get("WebHook-Request-Origin", "")
    if not (origin and origin.isascii()):
        return web.Response(status=400, text="a handshake needs the header WebHook-Request-Origin\n")
    return web.Response(headers={"WebHook-Allowed-Origin": origin, "WebHook-Allowed-Rate": "*", "Allow": "POST"})


def _as_json(answer: Callable[[web.Request], Awaitable[Any]]) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return web.json_response(await answer(request), dumps=dumps, headers={"Cache-Control": "no-store"})
        except UnreadableError as error:
            return web.Response(status=400, text=f"nothing was stored: {error}\n")
        except RefusalError as error:
            status = error.http_status(503)
            headers = {"Retry-After": str(RETRY_AFTER_SECONDS)} if status == 429 else {}
            return web.Response(status=status, text=f"{error}\n", headers=headers)
        except DatabaseDownError as error:
            return web.Response(status=503, text=f"{error}\n")

    return handle
