"""A real Apache Kafka broker. `start` and `stop` block, and keep the broker's address and data."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import trustme
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from deploy.kafka import broker
from tests.support.ports import free_port
from tests.support.programs import docker_answers, require, spawn
from tests.support.waiting import block_until

_SETTINGS = {"log.cleaner.backoff.ms": "200", "group.min.session.timeout.ms": "1000"}
# Not verifying the classes of Kafka makes each start cheaper.
_JVM_FLAGS = ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]


class SecurePort:
    """A second listener, which asks for TLS, a client certificate and a SASL login."""

    username = "headend"
    password = "MARKER kafka p@ss"
    mechanisms = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

    def __init__(self, folder):
        self.address = f"127.0.0.1:{free_port()}"
        self.ca, self.cert, self.key, self._own = (folder / f"{name}.pem" for name in ("ca", "cert", "key", "broker"))
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        client = authority.issue_cert("headend.example")
        client.cert_chain_pems[0].write_to_path(self.cert)
        client.private_key_pem.write_to_path(self.key)
        own = authority.issue_cert("127.0.0.1")
        # Kafka reads keys in PKCS #8 only.
        key = load_pem_private_key(own.private_key_pem.bytes(), None)
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        self._own.write_bytes(pem + own.cert_chain_pems[0].bytes())
        self.scram_users = [f'{name}=[name={self.username},password="{self.password}"]' for name in self.mechanisms[1:]]

    def settings(self, port, controller_port):
        listeners = f"PLAINTEXT://127.0.0.1:{port},SECURE://{self.address},CONTROLLER://127.0.0.1:{controller_port}"
        modules = "org.apache.kafka.common.security"
        own = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._own,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca,
            "ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(self.mechanisms),
            "plain.sasl.jaas.config": f'{modules}.plain.PlainLoginModule required user_headend="{self.password}";',
            "scram-sha-256.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
            "scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        }
        return {
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
            **{f"listener.name.secure.{name}": value for name, value in own.items()},
        }


class LocalKafka:
    def __init__(self, folder, secure):
        self._port = free_port()
        self._output = folder / "output.log"
        self.secure = SecurePort(folder) if secure else None
        ports = (self._port, free_port())
        settings, users = (self.secure.settings(*ports), self.secure.scram_users) if secure else ({}, ())
        self._command = broker.prepare(folder, *ports, _SETTINGS | settings, users)
        self._command[1:1] = _JVM_FLAGS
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
    secure = None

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
def running_kafka(*, secure=False, local=False):
    """Only a local broker can have a `secure` port."""
    with _container() if not local and docker_answers() else _local(secure) as kafka:
        kafka.start()
        yield kafka


@contextmanager
def _local(secure):
    require("java")
    if not broker.JARS.exists():
        require("mvn")
        broker.fetch()
    with tempfile.TemporaryDirectory(prefix="headend-kafka-") as folder:
        kafka = LocalKafka(Path(folder), secure)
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
