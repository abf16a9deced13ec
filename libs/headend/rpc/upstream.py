"""One service's way to the others: gRPC, with its own token or with that of whoever asked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf.message import Message

from headend.rpc.channel import Target, open_channel
from headend.rpc.refusal import RefusalError, unavailable
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.operations_pb2_grpc import OperationsServiceStub
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.renderer_pb2_grpc import RendererServiceStub

TIMEOUT_SECONDS = 10.0
PREVIEW_TIMEOUT_SECONDS = 120.0

_STUBS: dict[str, Any] = {
    "inventory": InventoryServiceStub,
    "placement": PlacementServiceStub,
    "renderer": RendererServiceStub,
    "operations": OperationsServiceStub,
}
_DOWN = grpc.ChannelConnectivity.TRANSIENT_FAILURE


class Upstream:
    """Calls other services. The type of a request names its method, and so its service."""

    def __init__(self) -> None:
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._methods: dict[str, tuple[str, Any]] = {}

    def connect(self, service: str, target: Target) -> None:
        channel = self._channels[service] = open_channel(target)
        self._methods |= {f"{name}Request": (service, call) for name, call in vars(_STUBS[service](channel)).items()}

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    def unreachable(self) -> list[str]:
        return [name for name, channel in self._channels.items() if channel.get_state(try_to_connect=True) is _DOWN]

    async def call(
        self,
        request: Message,
        authorization: str = "",
        timeout: float = TIMEOUT_SECONDS,
        *,
        metadata: Sequence[tuple[str, str]] = (),
    ) -> Any:
        """Make a unary call and return its answer. Any failure is raised as a RefusalError."""
        service, method = self._methods[request.DESCRIPTOR.name]
        with self._refusing(service):
            return await method(request, metadata=(*_metadata(authorization), *metadata), timeout=timeout)

    async def submit(self, parts: Sequence[Message], authorization: str) -> Any:
        """For a method that takes a stream of parts and gives one answer."""
        service, method = self._methods[parts[0].DESCRIPTOR.name]
        with self._refusing(service):
            return await method(iter(parts), metadata=_metadata(authorization), timeout=PREVIEW_TIMEOUT_SECONDS)

    async def exchange(self, request: Message, authorization: str, more: Sequence[Message] = ()) -> Any:
        """For a method that streams both ways: sends a part and any `more`, and joins the parts of the answer."""
        service, method = self._methods[request.DESCRIPTOR.name]
        call = method(iter([request, *more]), metadata=_metadata(authorization), timeout=PREVIEW_TIMEOUT_SECONDS)
        with self._refusing(service):
            whole, *rest = [part async for part in call]
        for part in rest:
            whole.MergeFrom(part)
        return whole

    @contextmanager
    def _refusing(self, service: str) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                raise unavailable(f"{service} did not answer in time") from None
            # gRPC's own text for this names inner addresses, and a viewer may be the one who reads it.
            if self._channels[service].get_state() is not grpc.ChannelConnectivity.READY:
                raise unavailable(f"cannot reach {service}") from None
            raise RefusalError(error.code(), error.details() or error.code().name) from None


def _metadata(authorization: str) -> tuple[tuple[str, str], ...]:
    if not (authorization.isascii() and authorization.isprintable()):
        raise RefusalError(grpc.StatusCode.UNAUTHENTICATED, "the token is unknown, or was revoked")
    return (("authorization", authorization),) if authorization else ()
