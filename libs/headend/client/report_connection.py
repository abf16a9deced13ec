"""Carries a streamer's reports to one inventory, on a call that stays open."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import grpc

from headend.rpc.channel import Target
from headend.v1.inventory_pb2 import ReportStatusRequest, ReportStatusResponse
from headend.v1.inventory_pb2_grpc import InventoryServiceStub

if TYPE_CHECKING:
    from headend.v1.inventory_pb2_grpc import InventoryServiceAsyncStub

    _Call = grpc.aio.StreamStreamCall[ReportStatusRequest, ReportStatusResponse]

_WRITE_ATTEMPTS = 8


class ReportConnection:
    """Sends one report at a time by `KeepReporting`, or by `ReportStatus` if the server does not know that call."""

    def __init__(self, target: Target, open_channel: Callable[[Target], grpc.aio.Channel]) -> None:
        self.target = target
        self._open_channel = open_channel
        self._opened = AsyncExitStack()
        self._inventory: InventoryServiceAsyncStub | None = None
        self._call: _Call | None = None
        self._unary = False

    async def send(self, report: ReportStatusRequest, seconds: float) -> ReportStatusResponse:
        """Return the answer, or raise AioRpcError as a `ReportStatus` with this deadline would.

        It may be called again after a failure.
        """
        if self._inventory is None:
            channel = await self._opened.enter_async_context(self._open_channel(self.target))
            self._inventory = InventoryServiceStub(channel)
        if not self._unary:
            try:
                async with asyncio.timeout(seconds):
                    return await self._exchange(self._inventory, report)
            except TimeoutError:
                raise _error(grpc.StatusCode.DEADLINE_EXCEEDED, f"no answer within {seconds:.3g} s") from None
            except grpc.aio.AioRpcError as error:
                if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                    raise
                self._unary = True
        return await self._inventory.ReportStatus(report, timeout=seconds)

    async def close(self) -> None:
        self._end_call()
        await self._opened.aclose()

    async def _exchange(
        self, inventory: "InventoryServiceAsyncStub", report: ReportStatusRequest
    ) -> ReportStatusResponse:
        try:
            answer = await (await self._write(inventory, report)).read()
            if not isinstance(answer, ReportStatusResponse):
                raise _error(grpc.StatusCode.UNAVAILABLE, "it ended the call without an answer")
        except BaseException:
            self._end_call()  # or a late answer would be taken for that of the next report
            raise
        return answer

    async def _write(self, inventory: "InventoryServiceAsyncStub", report: ReportStatusRequest) -> "_Call":
        """Write the report to the open call, or else to a new one. Return the call, whose read says how it went."""
        for _ in range(_WRITE_ATTEMPTS):
            was_open = self._call is not None
            call = self._call = self._call or inventory.KeepReporting()
            try:
                await call.write(report)
                break
            except (asyncio.InvalidStateError, grpc.aio.AioRpcError):
                # A proxy may end a call between two reports. And if a write fails just as a call is refused, grpcio
                # replaces the server's status with INTERNAL. The report has not been sent in either case.
                if not was_open and await call.code() is not grpc.StatusCode.INTERNAL:
                    break
                self._end_call()
        return call

    def _end_call(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._call = None


def _error(code: grpc.StatusCode, details: str) -> grpc.aio.AioRpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), details)
