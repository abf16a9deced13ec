"""Requests that come on Kafka. An offset is committed once its request, or its dead letter, is stored."""

import logging
from collections.abc import Sequence

from sqlalchemy import Connection

from headend.eventlog.log import Delivery
from headend.operations.engine.admission import accept
from headend.operations.engine.auditing import KAFKA
from headend.operations.envelopes import events_in, requests_in
from headend.operations.protocol import Request, UnreadableError, storable
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.telemetry.trace_context import TRACEPARENT

log = logging.getLogger(__name__)

GROUP = "headend.operations"


async def store_deliveries(
    store: OperationStore, outbox: Outbox, deliveries: Sequence[Delivery], trace_url: str
) -> None:
    """Stores the requests in a batch of records, and a dead letter for each record with an unreadable event.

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
            found, unreadable = requests_in(events_in(value, attributes), headers.get(TRACEPARENT, ""))
            requests += found
            problem = "; ".join(unreadable.values())
        except UnreadableError as error:
            problem = str(error)
        if problem:
            log.warning("cannot read the request at %s: %s", place, storable(problem))
            letters.append((record.key, value, problem, place))
    if requests:
        await accept(store, requests, trace_url, KAFKA)
    if letters:
        await store.write(keep_letters)
