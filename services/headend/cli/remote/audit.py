"""Calls about the audit log."""

from collections.abc import Sequence
from datetime import UTC
from typing import Any

from headend.archive.times import to_text
from headend.audit.records import actor_in_words
from headend.cli.remote.client import ServiceClient
from headend.cli.terminal.output import Row
from headend.v1.audit_pb2 import AuditRecord, ExplainChangesRequest, ListAuditRecordsRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.layout_pb2 import Change

_LARGEST_PAGE = 1_000


async def list_records(client: ServiceClient, request: ListAuditRecordsRequest, most: float) -> tuple[list[Row], str]:
    """Returns up to `most` records, newest first, and the token of those that follow."""
    rows: list[Row] = []
    request.page_size, token = int(min(most, _LARGEST_PAGE)), ""
    async for page in client.pages(InventoryServiceStub(client.channel).ListAuditRecords, request):
        rows += map(_row, page.records)
        token = page.next_page_token
        if len(rows) >= most:
            break
        request.page_size = int(min(most - len(rows), _LARGEST_PAGE))
    return rows, token


async def actors_of(client: ServiceClient, stream: str, changes: Sequence[Change]) -> list[Row]:
    """Returns `by` for each change of a stream's history."""
    stub, request = InventoryServiceStub(client.channel), ExplainChangesRequest(stream=stream, changes=changes)
    return list(map(by, (await client.call(lambda: stub.ExplainChanges(request))).origins))


def by(message: Any) -> Row:
    """Returns the key `by`, which names the message's actor. A server without tokens knows nobody to name."""
    actor = message.actor
    return {"by": actor_in_words(actor)} if actor.name or actor.token_id or actor.via else {}


def _row(record: AuditRecord) -> Row:
    return {
        "id": record.id,
        "time": to_text(record.event_time.ToDatetime(UTC)),
        "who": actor_in_words(record.actor),
        "actor": {key: getattr(record.actor, key) or None for key in ("name", "role", "token_id", "via")},
        "action": record.action,
        "target": record.target or None,
        "streams": list(record.streams),
        "stream_count": record.stream_count,
        "streamers": list(record.streamers),
        "streamer_count": record.streamer_count,
        "details": dict(sorted(record.details.items())),
        "revision": record.revision or None,
        "reporter_id": record.reporter_id or None,
    }
