"""Requests that come on Kafka. An offset is committed once its request, or its dead letter, is stored."""

import logging
from collections.abc import Sequence
from functools import partial

from headend.eventlog.log import Delivery
from headend.operations.envelopes import events_in, request_in
from headend.operations.ledger import Ledger
from headend.operations.outbox import Outbox
from headend.operations.protocol import Request, UnreadableError
from headend.telemetry.trail import TRACEPARENT

log = logging.getLogger(__name__)

GROUP = "headend.operations"


async def take_in(ledger: Ledger, outbox: Outbox, deliveries: Sequence[Delivery]) -> None:
    requests: list[tuple[Request, str]] = []
    for record, place in deliveries:
        headers, value = record.headers or {}, record.value or b""
        attributes = {name[3:].lower(): text for name, text in headers.items() if name.lower().startswith("ce_")}
        try:
            found = [(request_in(event), event.get(TRACEPARENT)) for event in events_in(value, attributes)]
        except UnreadableError as error:
            log.warning("cannot read the request at %s: %s", place, error)
            await ledger.write(
                partial(outbox.dead_letter, key=record.key, value=value, reason=str(error), origin=place)
            )
        else:
            requests += [(request, str(own or headers.get(TRACEPARENT, ""))) for request, own in found if request]
    if requests:
        await ledger.accept(requests)
