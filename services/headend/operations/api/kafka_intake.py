"""Requests that come on Kafka. An offset is committed once its request, or its dead letter, is stored."""

import logging
from collections.abc import Sequence

from sqlalchemy import Connection

from headend.eventlog.log import Delivery
from headend.operations.engine.admission import accept
from headend.operations.engine.auditing import KAFKA
from headend.operations.envelopes import events_in, request_in
from headend.operations.protocol import Request, UnreadableError
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.telemetry.trace_context import TRACEPARENT

log = logging.getLogger(__name__)

GROUP = "headend.operations"


async def store_deliveries(
    store: OperationStore, outbox: Outbox, deliveries: Sequence[Delivery], trace_url: str
) -> None:
    """Stores the requests in a batch of records, and a dead letter for each record that cannot be read.

    The dead letters are written last and together, because a failed call is repeated and only requests are checked for
    duplicates.
    """
    requests: list[tuple[Request, str]] = []
    letters: list[tuple[str, bytes, str, str]] = []

    def keep_letters(sql: Connection) -> None:
        for letter in letters:
            outbox.dead_letter(sql, *letter)

    for record, place, damage in deliveries:
        headers, value = record.headers or {}, record.value or b""
        attributes = {name[3:].lower(): text for name, text in headers.items() if name.lower().startswith("ce_")}
        try:
            if damage:
                raise UnreadableError(damage)
            found = [(request_in(event), event.get(TRACEPARENT)) for event in events_in(value, attributes)]
        except UnreadableError as error:
            log.warning("cannot read the request at %s: %s", place, error)
            letters.append((record.key, value, str(error), place))
        else:
            requests += [(request, str(own or headers.get(TRACEPARENT, ""))) for request, own in found if request]
    if requests:
        await accept(store, requests, trace_url, KAFKA)
    if letters:
        await store.write(keep_letters)
