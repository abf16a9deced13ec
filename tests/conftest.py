"""Real servers for every test. Each starts when a test first asks for it."""

import gc
import os
import signal
import uuid

import pytest

from tests.support.forks import fork_server
from tests.support.kafka import running_kafka
from tests.support.postgres import local_postgres, running_postgres
from tests.support.programs import ROOT, extend_path, forbid_processes
from tests.support.sharing import SharedServers, shared_server

extend_path()
os.environ["PYTHONPATH"] = str(ROOT / "tests/support/steady_cpu")
# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.faults.rig", "tests.video.sources")
# Collecting makes millions of objects that stay, and with the default Python would walk them again and again.
gc.set_threshold(50_000, 20, 100)

# These go first, in this order, so that the run ends on short tests and no worker is left to finish alone.
_LONGEST = ("deploy", "chaos", "simulation", "faults", "video", "packaging", "test_demo.py", "system")
_LONGEST += ("operations", "archive", "console", "eventlog", "limits", "docs", "cli", "access", "telemetry")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip the tests that start a process or are marked slow.")
    parser.addoption("--builds", action="store_true", help="Run the tests that are marked build, and no others.")
    parser.addoption("--long", action="store_true", help="Run the tests that are marked long, and no others.")
    parser.addoption("--all-sources", action="store_true", help="Try every kind of source, not a sample.")


def pytest_configure(config):
    if config.getoption("quick"):
        forbid_processes()
    if config.getoption("numprocesses") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(SharedServers())


def pytest_collection_modifyitems(config, items):
    def rank(item):
        return next((n for n, name in enumerate(_LONGEST) if item.nodeid.startswith(f"tests/{name}")), len(_LONGEST))

    def wanted(item):
        apart = {"build": "builds", "long": "long"}  # each marker, and the option that selects it
        return all(bool(item.get_closest_marker(mark)) == config.getoption(option) for mark, option in apart.items())

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = sorted(filter(wanted, items), key=rank)
    gc.freeze()


def pytest_runtest_setup(item):
    if item.config.getoption("quick") and item.get_closest_marker("slow"):
        pytest.skip("it is slow, so --quick leaves it out")


@pytest.fixture(scope="session", autouse=True)
def _forked_commands():
    fork_server.enable()


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    """The shared broker, at `.address`. Use it with `kafka_prefix`, and never stop it."""
    with shared_server(pytestconfig, "kafka") as broker:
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
def postgres(pytestconfig):
    with shared_server(pytestconfig, "postgres") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database on the shared server."""
    return postgres.new_database()


@pytest.fixture
def freezable_postgres():
    """Like `private_postgres`, but never in a container, so that it has `frozen()`."""
    with local_postgres() as server:
        server.start()
        yield server


@pytest.fixture
def private_postgres():
    """A running server that this test may `stop()` and `start()`. `new_database()` gives a URL."""
    with running_postgres() as server:
        yield server
