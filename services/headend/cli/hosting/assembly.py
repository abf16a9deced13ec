"""Makes services, with their databases and their log, from the flags."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, cast

from headend.access.keyring import Keyring
from headend.audit.sender import AuditSender, Send
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.kafka import kafka_security, refuse_unused
from headend.cli.flags.serving import Hosting, ServiceName
from headend.encryption.key_file import NO_KEY_FILE, KeyFile
from headend.eventlog.log import Broker, EventLog
from headend.events.topics import UNCOMPACTED_TOPICS
from headend.rpc.upstream import Upstream
from headend.serving.service import Service

if TYPE_CHECKING:
    from headend.sql.database import Database


def open_log(hosting: Hosting, stack: AsyncExitStack) -> EventLog:
    """Open Kafka if the flags name brokers, and otherwise the SQLite log in the data folder."""
    events: EventLog
    if hosting.kafka:
        from headend.eventlog.kafka import KafkaLog

        events = KafkaLog(
            hosting.kafka,
            prefix=hosting.kafka_prefix,
            session_timeout=hosting.kafka_session_timeout.total_seconds(),
            security=kafka_security(hosting),
            uncompacted=UNCOMPACTED_TOPICS,
            compression=None if hosting.kafka_compression == "none" else hosting.kafka_compression,
        )
    else:
        from headend.eventlog.sqlite import SqliteLog

        refuse_unused(hosting)
        events = SqliteLog(_data_file(hosting, "events.db"))
    stack.push_async_callback(events.close)
    return events


def open_database(hosting: Hosting, service: ServiceName, key_file: KeyFile, stack: AsyncExitStack) -> "Database":
    """Open a service's database, with its own connections and threads so that it never waits behind another's."""
    from headend.sql.database import Database

    database = Database(hosting.database or _data_file(hosting, f"{service}.db"), key_file)
    stack.callback(database.close)
    return database


def inventory(
    hosting: Hosting, events: EventLog, keyring: Keyring, stack: AsyncExitStack, key_file: KeyFile = NO_KEY_FILE
) -> Service:
    from headend.inventory.heartbeats.liveness import Timeouts
    from headend.inventory.service import Inventory

    silences = (hosting.signal_lost_after, hosting.offline_after, hosting.mass_offline_after)
    timeouts = Timeouts(*(silence.total_seconds() for silence in silences))
    database = open_database(hosting, ServiceName.INVENTORY, key_file, stack)
    return Inventory(
        database,
        events,
        timeouts,
        restored=hosting.restored,
        keyring=keyring,
        archive_grace=hosting.archive_grace,
        audit_retention=hosting.audit_retention,
    )


def placement(hosting: Hosting, events: EventLog, keyring: Keyring, audit: AuditSender | None = None) -> Service:
    from headend.placement.alerts.problems import Timing
    from headend.placement.service import Placement

    handover_seconds = hosting.handover_timeout.total_seconds()
    return Placement(
        events,
        handover_seconds=handover_seconds,
        moves_in_flight=hosting.moves_in_flight,
        alerts=Timing(hosting.alert_after.total_seconds(), hosting.alert_clear_after.total_seconds()),
        audit=audit,
        tokens_loaded=lambda: keyring.loaded,
    )


def renderer(
    hosting: Hosting,
    events: EventLog,
    keyring: Keyring,
    web_url: str = "",
    key_file: KeyFile = NO_KEY_FILE,
    audit: AuditSender | None = None,
) -> Service:
    from headend.renderer.service import Renderer

    web_url = (hosting.public_url or web_url).rstrip("/")
    return Renderer(
        events,
        archive_grace=hosting.archive_grace,
        web_url=web_url,
        audit=audit,
        key_file=key_file,
        keyring=keyring,
        tokens_loaded=lambda: keyring.loaded,
    )


def operations(
    hosting: Hosting,
    events: EventLog,
    cluster: Upstream,
    web_url: str,
    stack: AsyncExitStack,
    key_file: KeyFile = NO_KEY_FILE,
    send_audit: Send | None = None,
) -> Service:
    from headend.operations.blobstores.registry import StoresFileError, open_stores
    from headend.operations.engine.worker import Capacity
    from headend.operations.media import presets
    from headend.operations.media.transforms_file import TransformsFileError, read_transforms
    from headend.operations.service import Operations

    database = open_database(hosting, ServiceName.OPERATIONS, key_file, stack)
    public_url = (hosting.public_url or web_url).rstrip("/")
    try:
        stores = open_stores(hosting.stores, hosting.data.resolve() / "store", public_url)
        presets.configure(read_transforms(hosting.transforms) if hosting.transforms else {})
    except (StoresFileError, TransformsFileError) as error:
        raise CommandError(str(error), BAD_INPUT) from None
    seconds = hosting.lease.total_seconds(), hosting.finish_within.total_seconds()
    return Operations(
        database,
        cast(Broker, events) if hosting.kafka else None,
        cluster,
        stores,
        scratch=hosting.data / "scratch",
        public_url=public_url,
        capacity=Capacity(hosting.encodes, hosting.transfers, *seconds),
        trace_url=hosting.trace_url,
        alerts_from=events,
        send_audit=send_audit,
    )


def _data_file(hosting: Hosting, name: str) -> Path:
    # The files hold camera passwords.
    hosting.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = hosting.data.resolve() / name
    path.touch(mode=0o600)
    return path
