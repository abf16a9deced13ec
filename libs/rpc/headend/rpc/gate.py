"""What every call passes through: refusals become statuses, and calls in flight are counted for the drain."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, NoReturn

import grpc

from headend.rpc.refusal import RefusalError

log = logging.getLogger(__name__)


class Gate(grpc.aio.ServerInterceptor):
    def __init__(self) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._in_flight = 0
        self._handlers: dict[str, Any] = {}

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        method = details.method
        if method not in self._handlers:
            handler = await continuation(details)
            if handler is None or not method.startswith("/headend."):
                return handler
            self._handlers[method] = self._guarded(method, handler)
        return self._handlers[method]

    def _guarded(self, method: str, handler: Any) -> Any:
        answer = handler.unary_unary or handler.stream_unary

        async def call(request: Any, context: Any) -> Any:
            self._in_flight += 1
            self.idle.clear()
            try:
                return await answer(request, context)
            except Exception as error:
                await _abort(method, context, error)
            finally:
                self._in_flight -= 1
                if not self._in_flight:
                    self.idle.set()

        async def watch(request: Any, context: Any) -> AsyncIterator[Any]:
            try:
                async with aclosing(handler.unary_stream(request, context)) as responses:
                    async for response in responses:
                        yield response
            except Exception as error:
                await _abort(method, context, error)

        if handler.unary_stream:
            return handler._replace(unary_stream=watch)
        return handler._replace(unary_unary=call) if handler.unary_unary else handler._replace(stream_unary=call)


async def _abort(method: str, context: Any, error: Exception) -> NoReturn:
    if not isinstance(error, RefusalError):
        log.error("%s failed", method, exc_info=error)
        # The exception's own text could quote a camera's password.
        error = RefusalError(grpc.StatusCode.INTERNAL, "internal error: the server's log has the details")
    await context.abort_with_status(error.status())
    raise AssertionError("an abort never returns")
