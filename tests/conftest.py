"""Real servers for every test. Each starts when a test first asks for it."""

import signal
import uuid

import pytest

from tests.support.kafka import running_kafka
from tests.support.postgres import running_postgres
from tests.support.programs import extend_path

extend_path()
# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.faults.rig")


@pytest.fixture(scope="session")
def kafka():
    """The shared broker, at `.address`. Use it with `kafka_prefix`, and never stop it."""
    with running_kafka(secure=True) as broker:
        yield broker


@pytest.fixture
def kafka_prefix():
    return f"test-{uuid.uuid4().hex[:12]}."


@pytest.fixture
def private_kafka():
    """A running broker that this test may `stop()` and `start()`. Both block: call them with `asyncio.to_thread`."""
    with running_kafka() as broker:
        yield broker


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database on the shared server."""
    return postgres.new_database()


@pytest.fixture
def private_postgres():
    """A running server that this test may `stop()` and `start()`. `new_database()` gives a URL."""
    with running_postgres() as server:
        yield server
