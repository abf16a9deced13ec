"""Requests that come over HTTP, the two subscription handshakes, and an operation's responses so far."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from headend.operations.engine.admission import accept
from headend.operations.envelopes import VALIDATION, events_in, request_in
from headend.operations.protocol import Json, UnreadableError, dumps
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.queries import events_of, find
from headend.rpc.refusal import RefusalError
from headend.sql.database import DatabaseDownError
from headend.telemetry.trace_context import TRACEPARENT

MAX_EVENTS_PER_POST = 5_000


def event_routes(opened: Callable[[], OperationStore], trace_url: str) -> list[web.RouteDef]:
    """Returns the routes for events. `opened` returns the store, or raises RefusalError while it is not ready."""

    async def post(request: web.Request) -> Any:
        named = {name.lower(): text for name, text in request.headers.items()}
        attributes = {name[3:]: unquote(text) for name, text in named.items() if name.startswith("ce-")}
        events = events_in(await request.read(), attributes)
        if len(events) > MAX_EVENTS_PER_POST:
            raise UnreadableError(f"it has more events than the limit of {MAX_EVENTS_PER_POST:,}")
        if len(events) == 1 and events[0].get("eventtype") == VALIDATION:
            return _validated(events[0])
        requests = []
        for index, event in enumerate(events):
            try:
                found = request_in(event)
            except UnreadableError as error:
                raise UnreadableError(f"event {index + 1}: {error}") from None
            requests += [(found, str(event.get(TRACEPARENT) or named.get(TRACEPARENT, "")))] if found else []
        opened().check_room()
        duplicates = sum(each.duplicate for each in await accept(opened(), requests, trace_url))
        return {
            "accepted": len(requests) - duplicates,
            "duplicates": duplicates,
            "ignored": len(events) - len(requests),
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
            return web.Response(status=error.http_status(503), text=f"{error}\n")
        except DatabaseDownError as error:
            return web.Response(status=503, text=f"{error}\n")

    return handle
