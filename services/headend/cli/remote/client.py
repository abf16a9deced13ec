"""A channel to one service, which waits while the service is not ready and explains a failure to the operator."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from datetime import timedelta
from typing import Any, Self, TypeVar

import grpc

from headend.cli.exits import BAD_INPUT, FAILED, CommandError
from headend.cli.flags.client import Servers
from headend.cli.terminal.output import printable, warn
from headend.model.duration import format_duration
from headend.rpc.channel import open_channel

T = TypeVar("T")

_RETRY_SECONDS = 0.25
# What a watch ends with when its server stops or its connection breaks.
_LOST = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_NEXT_STEP = {
    grpc.StatusCode.UNAUTHENTICATED: "Give a valid one with --token-file.",
    grpc.StatusCode.PERMISSION_DENIED: "Give a token that may with --token-file.",
    grpc.StatusCode.NOT_FOUND: "`headend stream list`, `streamer list`, `op list` and the like show what there is.",
    grpc.StatusCode.UNAVAILABLE: "Look at its log.",
    grpc.StatusCode.INTERNAL: "Look at its log.",
    grpc.StatusCode.UNKNOWN: "Look at its log.",
}
# In what gRPC says of a port that answers, and then does not agree on TLS.
_TLS_FAILURE_HINTS = (
    "handshake",
    "ssl",
    "tls",
    "verification",
    "socket closed",
    "end of tcp stream",
    "reset by peer",
    "broken pipe",
)


class UnansweredError(CommandError):
    """The request may have arrived, and no answer came."""


class RefusedError(CommandError):
    """The server answered with an error."""

    def __init__(self, message: str, error: grpc.aio.AioRpcError) -> None:
        self.code = error.code()
        self.details = (error.details() or "").rstrip(".")
        super().__init__(message, BAD_INPUT if self.code is grpc.StatusCode.INVALID_ARGUMENT else FAILED)


class ServiceClient:
    """A channel to one service, whose failures become messages that tell the operator what to do.

    `flag` is the flag that sets the service's address, for those messages.
    """

    def __init__(self, service: str, address: str, flag: str, servers: Servers) -> None:
        self.channel = open_channel(servers.security.target(address))
        self._uses_tls = servers.security.tls is not None
        self._service = service
        self._address = address
        self._flag = flag
        self._shares_server = address == servers.inventory
        self._timeout = servers.timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.channel.close()

    async def call(self, attempt: Callable[[], Awaitable[T]], *, retry: bool = True) -> T:
        """Makes one call, within --timeout.

        With `retry`, the call is repeated while the server is UNAVAILABLE, so a write must carry a `request_id`.
        """
        await self._connect()
        why = ""

        def note(error: Any) -> None:
            nonlocal why
            why = f" ({error.details()})"

        try:
            async with asyncio.timeout(self._timeout):
                try:
                    return await attempt()
                except grpc.aio.AioRpcError as error:
                    if error.code() is not grpc.StatusCode.UNAVAILABLE or not retry:
                        raise self._refused(error) from None
                    note(error)
                return await self._try_again(attempt, (grpc.StatusCode.UNAVAILABLE,), note)
        except TimeoutError:
            raise UnansweredError(
                f"{self._service} at {self._address} did not answer within {self._waited()}{why}."
                " Look at its log, or raise --timeout."
            ) from None

    async def pages(
        self, method: Callable[[Any], Awaitable[T]], request: Any, *, retry: bool = True
    ) -> AsyncIterator[T]:
        """Yields each page of a List call."""
        while True:
            page: Any = await self.call(lambda: method(request), retry=retry)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def follow(
        self, open_watch: Callable[[], grpc.aio.UnaryStreamCall[Any, T]]
    ) -> AsyncGenerator[T | None, None]:
        """Yields a watch's messages, and reopens it whenever it breaks. It yields None at each break."""

        async def begin() -> tuple[grpc.aio.UnaryStreamCall[Any, T], Any]:
            watch = open_watch()
            return watch, await watch.read()

        watch, message = await self.call(begin)
        while True:
            try:
                while message is not grpc.aio.EOF:
                    yield message
                    message = await watch.read()
            except grpc.aio.AioRpcError as error:
                if error.code() not in _LOST:
                    raise self._refused(error) from None
            warn(f"lost {self._service} at {self._address}; reconnecting")
            yield None
            watch, message = await self._try_again(begin, _LOST)

    async def _try_again(
        self,
        attempt: Callable[[], Awaitable[T]],
        codes: tuple[grpc.StatusCode, ...],
        on_error: Callable[[Exception], None] | None = None,
    ) -> T:
        """Pauses, then repeats an attempt that has failed for as long as it fails with one of `codes`."""
        from headend.tasks.retries import retry  # a command whose calls succeed does not wait for this import

        def is_transient(error: Any) -> bool:
            return error.code() in codes

        await asyncio.sleep(_RETRY_SECONDS)
        try:
            return await retry(
                attempt, on=grpc.aio.AioRpcError, when=is_transient, pause=_RETRY_SECONDS, on_error=on_error
            )
        except grpc.aio.AioRpcError as error:
            raise self._refused(error) from None

    async def _connect(self) -> None:
        """Waits for the connection, so that a wrong address fails at once and is not retried like a busy server."""
        try:
            async with asyncio.timeout(self._timeout):
                while (state := self.channel.get_state(try_to_connect=True)) is not grpc.ChannelConnectivity.READY:
                    if state is grpc.ChannelConnectivity.TRANSIENT_FAILURE:
                        raise await self._failed_connection()
                    await self.channel.wait_for_state_change(state)
        except TimeoutError:
            raise self._unreachable(f" within {self._waited()}") from None

    async def _failed_connection(self) -> CommandError:
        """Explains a failed connection. It makes a health check, because only a failed call gives gRPC's reason."""
        why = ""
        try:
            check: Any = self.channel.unary_unary("/grpc.health.v1.Health/Check")
            await check(b"", timeout=self._timeout)
        except grpc.aio.AioRpcError as error:
            why = (error.details() or "").rpartition("last error: ")[2]
        if not any(sign in why.lower() for sign in _TLS_FAILURE_HINTS):
            return self._unreachable("")
        advice = "If it serves TLS, give --tls-ca or --tls."
        if self._uses_tls:
            advice = "Check that --tls-ca signed its certificate, for this name, and whether it asks for --tls-cert."
        return CommandError(f"cannot talk to {self._service} at {self._address} ({why}). {advice}")

    def _unreachable(self, when: str) -> CommandError:
        flag = "--server" if self._shares_server else self._flag
        return CommandError(
            f"cannot reach {self._service} at {self._address}{when}."
            f" Start it with `headend up`, or give its gRPC address with {flag} HOST:PORT."
        )

    def _refused(self, error: grpc.aio.AioRpcError) -> CommandError:
        code = error.code()
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return CommandError(
                f"the server at {self._address} does not run {self._service}."
                f" Give the address of one that does with {self._flag} HOST:PORT."
            )
        message = f"{self._service} at {self._address} answered {code.name}: {printable(error.details() or '')}"
        sentence = message if message.endswith("?") else f"{message.rstrip('.')}."
        return RefusedError(f"{sentence} {_NEXT_STEP[code]}" if code in _NEXT_STEP else message, error)

    def _waited(self) -> str:
        return format_duration(timedelta(seconds=self._timeout))


def inventory_client(servers: Servers) -> ServiceClient:
    return ServiceClient("inventory", servers.inventory, "--server", servers)


def placement_client(servers: Servers) -> ServiceClient:
    return ServiceClient("placement", servers.placement, "--placement", servers)


def renderer_client(servers: Servers) -> ServiceClient:
    return ServiceClient("the renderer", servers.renderer, "--renderer", servers)
