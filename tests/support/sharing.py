"""One Kafka broker and one PostgreSQL server for a whole run, however many workers it has.

The process that controls the workers owns the servers, since it outlives them all. It starts each server when a worker
first asks for it.
"""

import contextlib
import threading
from multiprocessing.connection import Client, Listener
from types import SimpleNamespace

import pytest

from tests.support.kafka import running_kafka
from tests.support.postgres import Postgres, running_postgres
from tests.support.programs import needs_a_process


@contextlib.contextmanager
def _kafka():
    with running_kafka(secure=True) as broker:
        yield SimpleNamespace(address=broker.address, secure=broker.secure)


@contextlib.contextmanager
def _postgres():
    with running_postgres() as server:
        yield Postgres(server.port)


# What each yields can be pickled, and cannot stop the server.
_SERVERS = {"kafka": _kafka, "postgres": _postgres}
_ADDRESS = "shared_servers"


class SharedServers:
    """A pytest plugin for the controlling process, which tells each worker where to ask for the servers."""

    def __init__(self):
        self._running = contextlib.ExitStack()
        self._listener = self._running.enter_context(Listener(family="AF_UNIX", backlog=64))
        self._servers = {}
        self._locks = {name: threading.Lock() for name in _SERVERS}
        threading.Thread(target=self._accept, daemon=True).start()

    def pytest_configure_node(self, node):
        node.workerinput[_ADDRESS] = self._listener.address

    def pytest_unconfigure(self):
        self._running.close()

    def _accept(self):
        with contextlib.suppress(OSError):  # the listener is closed
            while True:
                threading.Thread(target=self._answer, args=[self._listener.accept()], daemon=True).start()

    def _answer(self, worker):
        with worker:
            name = worker.recv()
            with self._locks[name]:
                if name not in self._servers:
                    self._servers[name] = None
                    with contextlib.suppress(Exception, pytest.skip.Exception, pytest.fail.Exception):
                        self._servers[name] = self._running.enter_context(_SERVERS[name]())
            worker.send(self._servers[name])


def shared_server(config, name):
    """A context manager for the run's server.

    If that one could not start, the worker starts its own, so that the skip or the failure shows in the test.
    """
    needs_a_process()
    if address := getattr(config, "workerinput", {}).get(_ADDRESS):
        with Client(address) as owner:
            owner.send(name)
            if server := owner.recv():
                return contextlib.nullcontext(server)
    return _SERVERS[name]()
