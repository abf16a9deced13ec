"""Handles one request from a page: reads its query, calls the services as its user, and answers with JSON."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, overload

from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from headend.rpc.refusal import RefusalError, invalid
from headend.rpc.upstream import TIMEOUT_SECONDS, Upstream

Json = dict[str, Any]


class PageRequest:
    """One HTTP request from a page. Its calls to the services carry that request's token."""

    def __init__(self, request: web.Request, upstream: Upstream) -> None:
        self.http = request
        self.gaps: dict[str, None] = {}  # why parts of the answer are left out
        self._upstream = upstream
        self._authorization = request.headers.get("Authorization", "")

    def query(self, key: str) -> str:
        """Returns a query parameter, or an empty string if it is absent."""
        text = self.http.query.get(key, "")
        try:
            text.encode()
        except UnicodeError:
            raise invalid(key, "is not valid text") from None
        return text

    async def call(self, request: Message, timeout: float = TIMEOUT_SECONDS) -> Any:
        return await self._upstream.call(request, self._authorization, timeout)

    async def call_as_json(self, request: Message) -> Json:
        answer: Message = await self.call(request)
        return to_json(answer)

    async def exchange(self, request: Message, *more: Message) -> Any:
        """Makes a call that streams both ways, and returns the joined answer."""
        return await self._upstream.exchange(request, self._authorization, more)

    async def submit(self, *parts: Message) -> Any:
        """Makes a call that takes a stream of parts, and returns its one answer."""
        return await self._upstream.submit(parts, self._authorization)

    async def try_calls(self, *requests: Message) -> list[Any]:
        """Makes the calls at once, and returns None for each that fails.

        With placement down, an operator still wants what inventory knows.
        """
        return await asyncio.gather(*map(self._try_call, requests))

    async def _try_call(self, request: Message) -> Any:
        try:
            return await self.call(request)
        except RefusalError as error:
            self.gaps[str(error)] = None
            return None


def json_handler(answer: Callable[[PageRequest], Awaitable[Json]], upstream: Upstream) -> Handler:
    """Makes a route's handler of `answer`. Its JSON gains `gaps`, the reasons why parts are missing."""

    async def handle(request: web.Request) -> web.StreamResponse:
        page_request = PageRequest(request, upstream)
        try:
            return web.json_response(await answer(page_request) | {"gaps": list(page_request.gaps)})
        except RefusalError as error:
            return web.Response(status=error.http_status(otherwise=502), text=f"{error}\n")

    return handle


@overload
def to_json(message: Message) -> Json: ...
@overload
def to_json(message: None) -> None: ...
def to_json(message: Message | None) -> Json | None:
    if message is None:
        return None
    return MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
