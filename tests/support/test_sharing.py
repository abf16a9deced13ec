from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.programs import needs_a_process
from tests.support.sharing import SharedServers, shared_server


def test_workers_that_ask_together_get_one_server_which_ends_with_the_run():
    needs_a_process()
    owner, worker = SharedServers(), SimpleNamespace(workerinput={})
    owner.pytest_configure_node(worker)

    def use(_):
        with shared_server(worker, "postgres") as server:
            return server.port, server.new_database()

    try:
        with ThreadPoolExecutor() as threads:
            (port, url), (same_port, _) = threads.map(use, range(2))
        assert port == same_port
        psycopg.connect(url).close()
    finally:
        owner.pytest_unconfigure()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
