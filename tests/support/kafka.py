"""A real Apache Kafka broker. `start` and `stop` block, and keep the broker's address and data."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from deploy.kafka import broker
from tests.support.ports import free_port
from tests.support.programs import docker_answers, require, spawn
from tests.support.waiting import block_until

_SETTINGS = {"log.cleaner.backoff.ms": "200"}


class LocalKafka:
    def __init__(self, folder):
        self._port = free_port()
        self._output = folder / "output.log"
        self._command = broker.prepare(folder, self._port, free_port(), _SETTINGS)
        self._process = None
        self.address = f"127.0.0.1:{self._port}"

    def start(self):
        with self._output.open("a") as output:
            self._process = spawn(self._command, stdout=output, stderr=subprocess.STDOUT)
        block_until(self._ready, timeout=120)

    def stop(self):
        """Crash the broker."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _ready(self):
        assert self._process.poll() is None, f"Kafka ended:\n{self._output.read_text()}"
        return broker.answers(self._port)


class ContainerKafka:
    def __init__(self, container, port):
        self._container = container
        self._port = port
        self.address = f"127.0.0.1:{port}"

    def start(self):
        self._container.start()
        block_until(lambda: broker.answers(self._port), timeout=120)

    def stop(self):
        self._container.stop(timeout=0)


@contextmanager
def running_kafka():
    with _container() if docker_answers() else _local() as kafka:
        kafka.start()
        yield kafka


@contextmanager
def _local():
    require("java")
    if not broker.JARS.exists():
        require("mvn")
        broker.fetch()
    with tempfile.TemporaryDirectory(prefix="headend-kafka-") as folder:
        kafka = LocalKafka(Path(folder))
        try:
            yield kafka
        finally:
            kafka.stop()


@contextmanager
def _container():
    from testcontainers.core.container import DockerContainer

    port = free_port()
    version = ElementTree.parse(broker.POM).findtext("{*}properties/{*}kafka.version")
    # The broker reaches itself at its advertised address, so the port is the same inside and out.
    container = DockerContainer(f"apache/kafka:{version}").with_bind_ports(port, ("127.0.0.1", port))
    settings = {
        **broker.ONE_SMALL_BROKER,
        **_SETTINGS,
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://:9093",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.quorum.voters": "1@localhost:9093",
    }
    for name, value in settings.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
    with container:
        yield ContainerKafka(container.get_wrapped_container(), port)
