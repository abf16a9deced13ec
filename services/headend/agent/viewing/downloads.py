"""Reports each download of a clip to the audit log. A viewer comes straight to the streamer, so no server sees it."""

from collections.abc import Sequence
from datetime import datetime

import grpc

from headend.agent.component import Component
from headend.agent.viewing.requests import Admitted
from headend.audit.records import DOWNLOAD, link_id, new_record
from headend.audit.sender import AuditSender
from headend.client.replicas import describe_rpc_error
from headend.rpc.channel import Target, open_channel
from headend.rpc.refusal import unavailable
from headend.v1.audit_pb2 import Actor, AppendAuditRecordsRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub

_TIMEOUT_SECONDS = 5


class Downloads(Component):
    """Sends the records to the first replica of inventory that takes them."""

    def __init__(self, streamer: str, inventories: Sequence[Target]) -> None:
        self._streamer, self._inventories = streamer, inventories
        self._sender = AuditSender(self._send)

    async def run(self) -> None:
        await self._sender.run()

    async def record(self, admitted: Admitted, start: datetime, end: datetime, address: str | None) -> None:
        details = {"from": start, "to": end, "address": address}
        record = new_record(Actor(), DOWNLOAD, link_id(admitted.token), [admitted.stream], details)
        await self._sender.record_unless_repeated(record)

    async def _send(self, request: AppendAuditRecordsRequest) -> None:
        request.streamer, problem = self._streamer, ""
        for target in self._inventories:
            try:
                async with open_channel(target) as channel:
                    await InventoryServiceStub(channel).AppendAuditRecords(request, timeout=_TIMEOUT_SECONDS)
                return
            except grpc.aio.AioRpcError as error:
                problem = describe_rpc_error(error)
        raise unavailable(problem)
