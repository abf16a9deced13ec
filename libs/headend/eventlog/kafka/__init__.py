"""The event log on Apache Kafka.

It is built on aiokafka's connections, requests and record codecs, not on its consumer and producer. Those reconnect and
retry out of sight, so they cannot say that a topic was replaced, they hang while the broker is down, and the consumer
fails on a transactional topic that has been compacted. Only topics that others write are read with that consumer.
"""

from headend.eventlog.kafka.log import KafkaLog

__all__ = ["KafkaLog"]
