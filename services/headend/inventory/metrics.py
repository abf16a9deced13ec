"""Inventory's gauges and counters."""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection as Sql
from sqlalchemy import func, select

from headend.events.topics import CLUSTER_CHANGES
from headend.inventory.outbox.relay import Relay
from headend.inventory.storage.tables import OUTBOX, STREAMER
from headend.model.deletion import MAX_CLOCK_SKEW_SECONDS, DeletionReason
from headend.model.streamer import Connection
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.telemetry.metrics import DELETED_BYTES, DELETED_SEGMENTS, Gauge, Reading
from headend.v1.inventory_pb2 import ReportStatusRequest


def start_counting() -> None:
    """Create each series of deletions at 0, since Prometheus sees no increase in one that begins higher."""
    for reason in DeletionReason:
        for counter in (DELETED_SEGMENTS, DELETED_BYTES):
            counter.add(0, {"reason": reason.value})


async def inventory_readings(
    database: Database, relay: Relay, *, braking: bool, opened: bool, report_calls: int
) -> AsyncIterator[Reading]:
    """Yield inventory's gauges. Those that need the database are left out while it cannot be read."""
    yield Reading(Gauge.BRAKE, int(braking))
    yield Reading(Gauge.REPORT_CALLS, report_calls)
    yield Reading(Gauge.LEADER, int(relay.leading), {"topic": CLUSTER_CHANGES})
    if opened:
        with suppress(DatabaseDownError):
            for reading in await database.read(partial(_counted, published=relay.last_published)):
                yield reading


def _counted(sql: Sql, published: int) -> list[Reading]:
    states = dict(sql.execute(select(STREAMER.c.connection, func.count()).group_by("connection")).all())
    # Whichever replica leads trims the outbox up to the newest row that it has published.
    published = max(published, sql.scalar(select(func.min(OUTBOX.c.revision))) or 0)
    backlog = sql.execute(select(func.count()).where(OUTBOX.c.revision > published)).scalar_one()
    unapproved = sql.execute(select(func.count()).where(~STREAMER.c.approved)).scalar_one()
    reports = sql.scalars(select(STREAMER.c.latest).where(STREAMER.c.connection == Connection.ONLINE.value))
    skews = [abs(ReportStatusRequest.FromString(report).cleanup.clock_skew_seconds) for report in reports]
    return [
        Reading(Gauge.SKEWED_CLOCKS, sum(skew > MAX_CLOCK_SKEW_SECONDS for skew in skews)),
        *(Reading(Gauge.STREAMERS, states.get(state.value, 0), {"state": state.value}) for state in Connection),
        Reading(Gauge.UNAPPROVED_STREAMERS, unapproved),
        Reading(Gauge.OUTBOX_BACKLOG, backlog),
    ]
