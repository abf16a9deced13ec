"""The flags that say where the event log and the tables are, which the servers and `headend migrate` share."""

from dataclasses import dataclass
from typing import Annotated

from headend.cli.flags.kafka import KafkaFlags
from headend.cli.flags.options import address_option, option


@dataclass(frozen=True)
class StorageFlags(KafkaFlags):
    """The flags that locate the database and the event log."""

    database: Annotated[str, option("database", "The tables are in postgresql://USER@HOST/NAME.", "URL")] = ""
    kafka: Annotated[str | None, address_option("kafka", "The event log is on these brokers.", several=True)] = None
    kafka_prefix: Annotated[str, option("kafka-prefix", "Goes before topic names, to share a broker.", "TEXT")] = ""
