"""Shows that inventory is there to hear the streamers.

Inventory publishes only what changes, so its silence may mean either that all is well or that it is down. The history
of uptime must tell the two apart.
"""

import asyncio
import logging
from typing import NoReturn

from sqlalchemy import select

from headend.eventlog.log import EventLog, Record, Writer
from headend.events.leadership import lead_forever
from headend.events.topics import PULSE, PULSE_KEY, PULSE_SECONDS
from headend.inventory.storage.tables import CLUSTER
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError

log = logging.getLogger(__name__)


async def send_pulses(database: Database, events: EventLog) -> NoReturn:
    """Append a record at each interval in which the database answers. One replica does, and the others wait."""

    async def lead(writer: Writer) -> None:
        while True:
            cluster_id: str = await database.read(lambda sql: sql.execute(select(CLUSTER.c.cluster_id)).scalar_one())
            await writer.append([Record(PULSE_KEY, cluster_id.encode())])
            await asyncio.sleep(PULSE_SECONDS)

    def failed(error: Exception) -> None:
        log.debug("no pulse is sent: %s", error)  # the service reports the outage

    await lead_forever(events, PULSE, lead, on_error=failed, also_on=(DatabaseDownError,))
