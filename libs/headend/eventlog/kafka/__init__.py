"""The event log on Apache Kafka, through aiokafka's producer, consumer and admin client.

Only the package `internals` may reach below those three.
"""

from headend.eventlog.kafka.log import KafkaLog

__all__ = ["KafkaLog"]
