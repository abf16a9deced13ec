"""`headend migrate`: the topics and tables that a release needs, made before any of its services starts."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson
from headend.cli.flags.kafka import kafka_security, refuse_unused
from headend.cli.flags.options import duration_option, with_flags
from headend.cli.flags.storage import StorageFlags
from headend.cli.terminal.output import print_json, say, warn

_RETRY_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class MigrateFlags(StorageFlags):
    """The flags of `headend migrate`."""

    timeout: Annotated[timedelta, duration_option("timeout", "How long to wait for each server.", "1m")] = timedelta(
        minutes=1
    )
    as_json: AsJson = False


@with_flags(MigrateFlags)
def migrate(migration: MigrateFlags) -> None:
    """Make or update the topics and tables. Safe to repeat.

    It may run while the previous release serves. `headend up` needs none of this.
    """
    import asyncio

    if not migration.kafka:
        refuse_unused(migration)
        if not migration.database:
            raise CommandError("give --database URL, --kafka HOST:PORT, or both", BAD_INPUT)
    formats = asyncio.run(_migrate_tables(migration)) if migration.database else {}
    topics = asyncio.run(_make_topics(migration, migration.kafka)) if migration.kafka else []
    if migration.as_json:
        print_json({"formats": formats, "topics": topics})
        return
    for service, version in formats.items():
        say(f"the {service} tables have format {version}")
    for topic in topics:
        say(f"the topic {topic} is ready")


async def _migrate_tables(migration: MigrateFlags) -> dict[str, int]:
    from contextlib import closing

    from headend.inventory.storage.store import SCHEMA as INVENTORY
    from headend.operations.storage.tables import SCHEMA as OPERATIONS
    from headend.sql.database import Database
    from headend.sql.errors import DatabaseDownError, UnusableDatabaseError
    from headend.tasks.retries import retry

    schemas, warned = (INVENTORY, OPERATIONS), False

    async def migrate_all() -> None:
        for schema in schemas:
            await database.write(schema.migrate)

    def warn_once(error: Exception) -> None:
        nonlocal warned
        if not warned:
            warn(f"waiting: {error}")
        warned = True

    limit = migration.timeout.total_seconds()
    try:
        with closing(Database(migration.database)) as database:
            await retry(
                migrate_all, on=DatabaseDownError, pause=_RETRY_SECONDS, give_up_after=limit, on_error=warn_once
            )
    except DatabaseDownError as error:
        raise CommandError(str(error)) from None
    except UnusableDatabaseError as error:
        raise CommandError(str(error), BAD_INPUT) from None
    return {schema.service: schema.version for schema in schemas}


async def _make_topics(migration: MigrateFlags, brokers: str) -> list[str]:
    from headend.eventlog.kafka import KafkaLog
    from headend.eventlog.log import LogError
    from headend.events.topics import (
        ALERT_STATE,
        ASSIGNMENTS,
        CLUSTER_CHANGES,
        OPERATION_REQUESTS,
        PULSE,
        UNCOMPACTED_TOPICS,
        UPTIME,
    )

    prefix, timeout = migration.kafka_prefix, migration.timeout.total_seconds()
    events = KafkaLog(
        brokers, prefix=prefix, timeout=timeout, security=kafka_security(migration), uncompacted=UNCOMPACTED_TOPICS
    )
    topics = (CLUSTER_CHANGES, ASSIGNMENTS, ALERT_STATE, UPTIME, PULSE, *UNCOMPACTED_TOPICS)
    try:
        for topic in topics:
            await events.ensure(topic)
            if topic != OPERATION_REQUESTS:  # the only one that may have several partitions
                await events.last(topic)  # refuses one that was made by hand with more
    except LogError as error:
        raise CommandError(events.refusal or str(error)) from None
    finally:
        await events.close()
    return [prefix + topic for topic in topics]
