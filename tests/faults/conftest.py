import pytest


@pytest.fixture
def backends(kafka, kafka_prefix, postgres_url):
    """The flags for the shared Kafka and PostgreSQL."""
    return "--kafka", kafka.address, "--kafka-prefix", kafka_prefix, "--database", postgres_url
