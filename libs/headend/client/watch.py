"""Follows one streamer's config through outages and across renderer replicas."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence

import grpc

from headend.client.config import Config, Update
from headend.client.replicas import Replicas, describe_rpc_error
from headend.model.names import valid_streamer_name
from headend.rpc.channel import Target, open_channel
from headend.v1.renderer_pb2 import GetConfigRequest, WatchConfigRequest, WatchConfigResponse
from headend.v1.renderer_pb2_grpc import RendererServiceStub

LONGEST_PAUSE_SECONDS = 2.0
# A replica that lags behind the revision held, or stalls within an update, is left after this long.
ANSWER_SECONDS = 15.0


class Watch:
    """Follows a streamer's config. `async for update in Watch(...)` gives the first answer, then every change.

    It never ends by itself. It keeps to the cluster of `saved`, or else to that of the first answer. Only with
    `knows_standby` is it sent configs with the standby role.
    """

    def __init__(
        self,
        streamer: str,
        renderers: Target | Sequence[Target],
        *,
        saved: Config | None = None,
        open_channel: Callable[[Target], grpc.aio.Channel] = open_channel,
        knows_standby: bool = False,
    ) -> None:
        self._knows_standby = knows_standby
        self._open_channel = open_channel
        self.streamer = valid_streamer_name(streamer)
        self.config = saved or Config()
        self._renderers = Replicas("renderer", renderers, LONGEST_PAUSE_SECONDS)

    @property
    def problem(self) -> str:
        """Why the config may be out of date. Empty while a renderer is followed."""
        return self._renderers.problem

    @property
    def wrong_cluster(self) -> bool:
        """Whether `problem` is that the renderer serves another cluster than the one of `config`."""
        return self._renderers.wrong_cluster

    async def __aiter__(self) -> AsyncGenerator[Update, None]:
        yielded_version = None
        while True:
            held, wrong_cluster = self.config, False
            request = WatchConfigRequest(streamer=self.streamer, version=held.version, min_revision=held.revision)
            request.knows_standby = self._knows_standby
            try:
                async with self._open_channel(self._renderers.current) as channel:
                    call = RendererServiceStub(channel).WatchConfig(request)
                    chunks = await _read_update(call, ANSWER_SECONDS)
                    while True:
                        update = self._accept(chunks)
                        chunks.clear()
                        if update.config.version != yielded_version:
                            yielded_version = update.config.version
                            yield update
                        chunks = await _read_update(call, None)
            except grpc.aio.AioRpcError as error:
                why = describe_rpc_error(error)
            except TimeoutError:
                why = f"no answer for revision {self.config.revision} within {ANSWER_SECONDS:g} s"
            except _UnusableReplicaError as error:
                why, wrong_cluster = str(error), isinstance(error, _WrongClusterError)
            # `headend.tasks.retries` cannot wrap a loop that yields.
            await asyncio.sleep(self._renderers.fail_over(why, wrong_cluster=wrong_cluster))

    async def version_at(self, revision: int) -> str:
        """Return the config's version once the renderer has reached `revision`, or "" if it does not answer."""
        request = GetConfigRequest(streamer=self.streamer, min_revision=revision, page_size=1)
        try:
            async with self._open_channel(self._renderers.current) as channel:
                response = await RendererServiceStub(channel).GetConfig(request, timeout=ANSWER_SECONDS)
        except grpc.aio.AioRpcError:
            return ""
        return response.version if response.cluster_id == self.config.cluster_id else ""

    def _accept(self, chunks: Sequence[WatchConfigResponse]) -> Update:
        ours, theirs = self.config.cluster_id, chunks[-1].cluster_id
        if ours and theirs != ours:
            raise _WrongClusterError(f"it serves the cluster {theirs}, and this streamer belongs to {ours}")
        update = self.config.updated(chunks)
        self.config = update.config
        self._renderers.mark_reachable()
        return update


class _UnusableReplicaError(Exception):
    """The renderer answered, but the watch cannot go on with it."""


class _WrongClusterError(_UnusableReplicaError):
    """The renderer serves another cluster."""


async def _read_update(
    call: "grpc.aio.UnaryStreamCall[WatchConfigRequest, WatchConfigResponse]", timeout: float | None
) -> list[WatchConfigResponse]:
    """Read all the chunks of one update. `timeout` limits the wait for the first chunk only."""
    chunks: list[WatchConfigResponse] = []
    while not (chunks and chunks[-1].last_chunk):
        async with asyncio.timeout(ANSWER_SECONDS if chunks else timeout):
            chunk = await call.read()
        if not isinstance(chunk, WatchConfigResponse):
            raise _UnusableReplicaError("it ended the watch")
        chunks.append(chunk)
    return chunks
