"""What every call passes through: the access rules, the throttle, redaction, and the count for the drain."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, aclosing, nullcontext, suppress
from dataclasses import replace
from typing import Any, NoReturn

import grpc

from headend.access.callers import CURRENT_CALLER
from headend.access.keyring import Keyring
from headend.access.redaction import for_viewer, redacted
from headend.access.rules import ANONYMOUS, ANYONE, NOBODY, OWN_REPORT, Caller, require, rule_for
from headend.access.throttle import Throttle, address_of
from headend.audit.calls import begin_record
from headend.rpc.refusal import RefusalError
from headend.rpc.tokens import TokenRole
from headend.serving.calls import call_span, count_error
from headend.serving.entries import bounded_parser
from headend.tasks.supervision import detach

log = logging.getLogger(__name__)

_ABORT_SECONDS = 1  # a client that does not read cannot be told why its call ends
_ANY_REPORT = replace(OWN_REPORT, own=False)


class AuthInterceptor(grpc.aio.ServerInterceptor):
    """Wraps every handler in the access checks.

    `idle` is set while no call is in flight, other than those that stay open: watches and `KeepReporting`.
    """

    def __init__(self, keyring: Keyring | None = None) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._in_flight = 0
        self._keyring = keyring or Keyring()
        self._throttle = Throttle()
        self._handlers: dict[str, Any] = {}

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        method = details.method
        if method not in self._handlers:
            handler = await continuation(details)
            if handler is None or (rule_for(method) is ANYONE and method.startswith("/grpc.")):
                return handler
            self._handlers[method] = self._wrapped(method, handler)
        if self._keyring.oidc:
            await self._keyring.prepare(str(dict(details.invocation_metadata or ()).get("authorization", "")))
        return self._handlers[method]

    def _wrapped(self, method: str, handler: Any) -> Any:
        rule = rule_for(method)
        answer = handler.unary_unary or handler.stream_unary or handler.unary_stream or handler.stream_stream
        streaming = handler.request_streaming or handler.response_streaming

        def admit(request: Any, context: Any) -> Caller:
            if isinstance(request, RefusalError):
                raise request
            caller = ANONYMOUS if rule is NOBODY else self._keyring.caller_of(context)
            require(rule, caller, request)
            CURRENT_CALLER.set(caller)  # each call has a task, and so a context, of its own
            begin_record(method, caller, request, context)
            return caller

        def reserve(caller: Caller, request: Any, context: Any) -> AbstractContextManager[None]:
            return self._throttle.admit(caller.token_id or address_of(context.peer()), method, request)

        def visible(caller: Caller, response: Any) -> Any:
            if caller.role is TokenRole.VIEWER:
                return for_viewer(method, response, caller)
            return response if rule.shows_secrets(caller) else redacted(method, response)

        async def call(request: Any, context: Any) -> Any:
            self._in_flight += 1
            self.idle.clear()
            if handler.request_streaming:
                request = _messages(context)
            try:
                caller = admit(request, context)
                with (
                    reserve(caller, request, context),
                    self._revocable(caller, context) if streaming else nullcontext(),
                    call_span(method, rule, context),
                ):
                    return visible(caller, await answer(request, context))
            except Exception as error:
                del request
                await _abort(method, context, error)
            finally:
                self._in_flight -= 1
                if not self._in_flight:
                    self.idle.set()

        async def watch(request: Any, context: Any) -> AsyncIterator[Any]:
            if handler.request_streaming:
                request = _messages(context)
            try:
                caller = admit(request, context)
                with reserve(caller, request, context), self._revocable(caller, context):
                    async with aclosing(answer(request, context)) as responses:
                        async for response in responses:
                            yield visible(caller, response)
            except Exception as error:
                del request
                await _abort(method, context, error)

        async def reports(_: Any, context: Any) -> None:
            try:
                await self._serve_reports(answer, context)
            except Exception as error:
                await _abort(method, context, error)

        kind = "_".join(
            "stream" if side else "unary" for side in (handler.request_streaming, handler.response_streaming)
        )
        parse = bounded_parser(method, handler.request_deserializer, streaming=handler.request_streaming)
        serve = (reports if rule is OWN_REPORT else watch) if handler.response_streaming else call
        return handler._replace(request_deserializer=parse, **{kind: serve})

    async def _serve_reports(self, answer: Callable[[Any, Any], Awaitable[None]], context: Any) -> None:
        """Serve a `KeepReporting` call. Its caller is checked as it opens, and each report as if it were a call."""
        caller = self._keyring.caller_of(context)
        require(_ANY_REPORT, caller)
        key = caller.token_id or address_of(context.peer())

        async def admitted() -> AsyncGenerator[Any, None]:
            while (report := await context.read()) is not grpc.aio.EOF:
                require(OWN_REPORT, caller, report)
                with self._throttle.admit_report(key, report.streamer, report.ByteSize()):
                    yield report
                del report  # a large one must not be held until the next comes

        one_streamer = caller.role is TokenRole.STREAMER
        with self._throttle.admit_reporting(key, one_streamer=one_streamer), self._revocable(caller, context):
            async with aclosing(admitted()) as requests:
                await answer(requests, context)

    def _revocable(self, caller: Caller, context: Any) -> AbstractContextManager[None]:
        """Return a context in which this call ends as soon as its caller's token stops counting."""
        serving = asyncio.current_task()
        if serving is None or not caller.token_id:
            return nullcontext()

        def end(why: RefusalError) -> None:
            detach("ending a call whose token was revoked", _end_revoked_call(serving, context, why))

        return self._keyring.on_revocation(caller, end)


async def _messages(context: Any) -> AsyncIterator[Any]:
    """Yield a call's requests.

    gRPC's own iterator is in a reference cycle, and would hold the last message of a refused call until the next
    collection.
    """
    while (message := await context.read()) is not grpc.aio.EOF:
        yield message


async def _end_revoked_call(serving: asyncio.Task[Any], context: Any, why: RefusalError) -> None:
    """Cancel the handler and send the status for it, since a handler may wait for hours."""
    serving.cancel()
    with suppress(grpc.aio.BaseError, TimeoutError):
        async with asyncio.timeout(_ABORT_SECONDS):
            await context.abort(why.code, str(why))


async def _abort(method: str, context: Any, error: Exception) -> NoReturn:
    """End the call with a refusal's own status, or with INTERNAL for any other error."""
    count_error(method, error)
    if not isinstance(error, RefusalError):
        log.error("%s failed", method, exc_info=error)
        # The exception's own text could quote a camera's password.
        status = RefusalError(grpc.StatusCode.INTERNAL, "internal error: the server's log has the details").status()
    else:
        status = error.status()
    # gRPC keeps the abort in a cycle, where whatever it refers to would hold a large request until the next collection.
    error.__traceback__ = error.__context__ = error.__cause__ = None
    await context.abort_with_status(status)
    raise AssertionError("an abort never returns")
