"""Lists the stored alerts that pass a filter."""

from datetime import UTC, datetime

from sqlalchemy import Connection

from headend.events.alerts import alert_in, encoded
from headend.operations.delivery.subscriptions import checked_filter
from headend.operations.storage.alerts import alerts_before
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import invalid
from headend.serving.paging import key_after, page_size, page_token
from headend.v1 import operations_pb2 as api

DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 50, 500

# What one call reads at most, so that a filter which passes little does not hold up the service.
_MAX_READ, _MAX_READ_BYTES = 2_000, 8 * 2**20


def page(sql: Connection, request: api.ListAlertsRequest) -> api.ListAlertsResponse:
    wanted = checked_filter(request.filter, "filter")
    wanted = wanted._replace(types=wanted.types or ("*",))
    size, query = page_size(request.page_size, DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE), repr(tuple(wanted))
    after = key_after(request.page_token, query)
    if after and not (after.isascii() and after.isdigit() and len(after) < 19):
        raise invalid("page_token", "is not the next_page_token of this same query")
    response, last, read_bytes, sent_bytes = api.ListAlertsResponse(), 0, 0, 0
    for read, (number, event) in enumerate(alerts_before(sql, int(after) if after else None, _MAX_READ + 1)):
        if (
            len(response.alerts) == size
            or read == _MAX_READ
            or read_bytes > _MAX_READ_BYTES
            or sent_bytes > CHUNK_BYTES
        ):
            response.next_page_token = page_token(str(last), query)
            break
        last, read_bytes = number, read_bytes + len(event)
        if alert := wanted.narrowed(alert_in(event)):
            data = encoded(alert.data()).decode()
            message = response.alerts.add(
                id=alert.id, event_type=alert.type, summary=alert.summary(), details_json=data
            )
            message.event_time.FromDatetime(datetime.fromtimestamp(alert.time, UTC))
            sent_bytes += len(data)
    return response
