"""Answers `POST /v1/move`, by which `headend drain --with-archive` has this machine take over an archive.

The request names only a stream and a draining streamer. Whether this machine is to take that archive, where it lies
and its key all come from the renderer, so a caller cannot make the agent fetch anything else.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress

import grpc
from aiohttp import web

from headend.agent.replication import ranges
from headend.agent.replication.checksums import require_key
from headend.agent.replication.copier import Copier, Order
from headend.agent.replication.peer import CopyError, Source
from headend.archive.fmp4 import SECOND
from headend.rpc.channel import Target, open_channel
from headend.v1.renderer_pb2 import ArchiveMove, ListArchiveMovesRequest
from headend.v1.renderer_pb2_grpc import RendererServiceStub

_RENDERER_SECONDS = 5.0
_NO_SUCH_MOVE = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION)
_SIGN_OF_LIFE_SECONDS = 2.0


class Moving:
    """Takes one turn of copying for each request, and keeps no state between them."""

    def __init__(self, name: str, renderers: Sequence[Target], copier: Copier) -> None:
        self._name, self._renderers, self._copier = name, renderers, copier

    async def handle(self, request: web.Request) -> web.StreamResponse:
        move = await self._ask_renderer(request.query.get("stream", ""), request.query.get("streamer", ""))
        require_key(request, move.config)
        source = Source(move.stream, move.source.streamer, move.source.archive_url, move.config.archive_key)
        percent = next(each.max_disk_percent for each in move.targets if each.peer.streamer == self._name)
        turn = asyncio.create_task(self._take_turn(Order(source, move.config, (0, ranges.END_OF_TIME), percent)))
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                # A piece can take minutes at a low rate. Blank lines tell the caller that this machine is alive.
                while not (await asyncio.wait([turn], timeout=_SIGN_OF_LIFE_SECONDS))[0]:
                    await response.write(b"\n")
                await response.write(json.dumps(turn.result()).encode())
            await turn
        finally:
            turn.cancel()
        return response

    async def _take_turn(self, order: Order) -> dict[str, object]:
        try:
            left, error = await self._copier.take_turn(order), ""
        except CopyError as failure:
            try:
                left, error = await self._copier.compare(order), str(failure)
            except CopyError:
                return {"lacking_seconds": None, "error": str(failure)}
        if not (left.lacking or left.complete):
            return {"lacking_seconds": None, "error": f"{order.source.streamer} cannot read all of its archive folders"}
        return {"lacking_seconds": ranges.length(left.lacking) / SECOND, "error": error if left.lacking else ""}

    async def _ask_renderer(self, stream: str, draining: str) -> ArchiveMove:
        """Return the move of that archive to this machine, or an empty one, whose key nobody has."""
        request = ListArchiveMovesRequest(from_streamer=draining, streams=[stream], streamer=self._name)
        for renderer in self._renderers:
            try:
                async with open_channel(renderer) as channel:
                    answer = await RendererServiceStub(channel).ListArchiveMoves(request, timeout=_RENDERER_SECONDS)
                return next(iter(answer.moves), ArchiveMove())
            except grpc.aio.AioRpcError as error:
                if error.code() in _NO_SUCH_MOVE:
                    return ArchiveMove()
        raise web.HTTPServiceUnavailable(text="this machine cannot reach the renderer")
