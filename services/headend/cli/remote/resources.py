"""Reads and writes of streams and streamers, one by one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple
from uuid import uuid4

import grpc

from headend.cli.exits import CommandError
from headend.cli.remote.client import RefusedError, ServiceClient, UnansweredError
from headend.clusterfile.editing import E
from headend.v1 import inventory_pb2 as api
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.token_pb2 import TOKEN_ROLE_ADMIN, TOKEN_ROLE_OPERATOR
from headend.wire.streamers import streamer_from_proto, streamer_to_proto
from headend.wire.streams import stream_from_proto, stream_to_proto

MAX_PAGE_SIZE = 1_000


class Listed(NamedTuple):
    """Every page of a list, joined."""

    messages: list[Any]
    revision: int  # of the first page


@dataclass(frozen=True, slots=True)
class ResourceApi(Generic[E]):
    """Inventory's get, list, update and delete calls for one kind of resource.

    Streams and streamers have the same calls, which differ only in `noun`, so one class serves both.
    """

    noun: str
    from_proto: Callable[[Any], E]
    to_proto: Callable[[E], Any]

    async def get(self, client: ServiceClient, name: str) -> Any:
        return getattr(await self._call(client, "Get{}", name=name), self.noun)

    async def page(self, client: ServiceClient, where: str, size: int, token: str) -> Any:
        return await self._call(client, "List{}s", page_size=size, page_token=token, filter=where)

    async def list(
        self, client: ServiceClient, where: str = "", show: Callable[[str], None] = lambda _: None
    ) -> Listed:
        messages: list[Any] = []
        token, revision = "", None
        while True:
            page = await self.page(client, where, MAX_PAGE_SIZE, token)
            messages += getattr(page, f"{self.noun}s")
            revision = page.revision if revision is None else revision
            if not (token := page.next_page_token):
                return Listed(messages, revision)
            show(f"read {len(messages):,} of {page.total_size:,} {self.noun}s")

    async def update(self, client: ServiceClient, entity: E, fields: Sequence[str], etag: str = "") -> int:
        """Stores only these fields of the entity, and returns the revision."""
        message = self.to_proto(entity)
        message.etag = etag
        return await self._write(client, "Update{}", entity.name, update_mask={"paths": fields}, **{self.noun: message})

    async def delete(self, client: ServiceClient, name: str, etag: str) -> int:
        return await self._write(client, "Delete{}", name, name=name, etag=etag)

    async def _write(self, client: ServiceClient, method: str, name: str, /, **fields: Any) -> int:
        try:
            revision: int = (await self._call(client, method, request_id=str(uuid4()), **fields)).revision
        except UnansweredError as error:
            raise CommandError(f"{error} `headend {self.noun} get {name}` shows whether it was changed.") from None
        except RefusedError as error:
            if error.code is not grpc.StatusCode.ABORTED:
                raise
            raise CommandError(f"{name} was left alone: someone changed it meanwhile. Run the command again.") from None
        return revision

    async def _call(self, client: ServiceClient, method: str, /, **fields: Any) -> Any:
        method = method.format(self.noun.title())
        request = getattr(api, f"{method}Request")(**fields)
        return await client.call(lambda: getattr(InventoryServiceStub(client.channel), method)(request))


STREAMS = ResourceApi("stream", stream_from_proto, stream_to_proto)
STREAMERS = ResourceApi("streamer", streamer_from_proto, streamer_to_proto)


async def sees_secrets(client: ServiceClient) -> bool:
    caller = await client.call(lambda: InventoryServiceStub(client.channel).GetCaller(api.GetCallerRequest()))
    return bool(caller.token.role in (TOKEN_ROLE_ADMIN, TOKEN_ROLE_OPERATOR))


async def require_secrets(client: ServiceClient, doing: str) -> None:
    """Ends the command unless the token is an admin's or an operator's.

    Other callers get settings with the passwords and keys hidden, which must not be saved or written back as if they
    were real.
    """
    if not await sees_secrets(client):
        raise CommandError(
            f"{doing} needs the passwords that only an admin or operator is shown. Give its token with --token-file."
        )
