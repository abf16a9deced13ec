"""Real Apache Kafka brokers, one or three. `start` and `stop` block, and keep a broker's address and data."""

import asyncio
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import trustme
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from deploy.kafka import broker
from tests.support.ports import free_port
from tests.support.programs import docker_answers, require, spawn
from tests.support.waiting import block_until

_SETTINGS = {
    "log.cleaner.backoff.ms": "200",
    "log.retention.check.interval.ms": "500",
    "log.initial.task.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
}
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
            "sasl.enabled.mechanisms": ",".join([*self.mechanisms, "OAUTHBEARER"]),
            # With no key to check them by, the broker takes unsigned tokens, and checks their claims.
            "oauthbearer.sasl.jaas.config": f"{modules}.oauthbearer.OAuthBearerLoginModule required;",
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


class BrokerProcess:
    def __init__(self, folder, command, port):
        self.port = port
        self._output = folder / "output.log"
        self._command = [command[0], *_JVM_FLAGS, *command[1:]]
        self._process = None

    def start(self):
        with self._output.open("a") as output:
            self._process = spawn(self._command, stdout=output, stderr=subprocess.STDOUT)
        block_until(self._ready, timeout=120)

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        """Crash the broker."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def shut_down(self):
        """Stop it as an operator does: it first hands its partitions to the other brokers."""
        self._process.terminate()
        self._process.wait(120)

    def freeze(self):
        """Its ports still accept connections, and nothing answers."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _ready(self):
        assert self._process.poll() is None, f"Kafka ended:\n{self._output.read_text()}"
        return broker.answers(self.port)


class LocalKafka(BrokerProcess):
    def __init__(self, folder, secure, settings):
        self.secure = SecurePort(folder) if secure else None
        ports = (free_port(), free_port())
        secured, users = (self.secure.settings(*ports), self.secure.scram_users) if secure else ({}, ())
        super().__init__(folder, broker.prepare(folder, *ports, _SETTINGS | secured | settings, users), ports[0])
        self.address = f"127.0.0.1:{self.port}"


class KafkaCluster:
    """Three `brokers`, with the node ids 1 to 3. `direct_address` reaches them past any proxies."""

    secure = None

    def __init__(self, folder, advertised_ports, settings):
        clients = [free_port() for _ in range(3)]
        members = [
            broker.Ports(client, advertised, free_port(), free_port())
            for client, advertised in zip(clients, advertised_ports or clients, strict=True)
        ]
        self.address = ",".join(f"127.0.0.1:{ports.advertised}" for ports in members)
        self.direct_address = ",".join(f"127.0.0.1:{ports.direct}" for ports in members)
        cluster_id = broker.new_cluster_id()

        def prepare(index):
            (own := folder / f"broker-{index + 1}").mkdir()
            command = broker.prepare_member(own, cluster_id, members, index, settings)
            return BrokerProcess(own, command, clients[index])

        with ThreadPoolExecutor() as threads:
            self.brokers = list(threads.map(prepare, range(3)))

    def start(self):
        with ThreadPoolExecutor() as threads:  # none answers until two of them run
            list(threads.map(BrokerProcess.start, self.brokers))
        self.settle()

    def stop(self):
        for member in self.brokers:
            member.stop()

    def settle(self, without=None):
        """Block until exactly the brokers other than `without` are in the cluster and in sync on every partition."""
        members = enumerate(zip(self.brokers, self.direct_address.split(","), strict=True), 1)
        settle({node: address for node, (member, address) in members if member is not without})


def settle(live):
    """Block until each of these brokers says that exactly they are alive and in sync. `live` has addresses by id."""
    nodes, addresses = set(live), live.values()

    async def settled(address):
        admin = AIOKafkaAdminClient(bootstrap_servers=address, request_timeout_ms=1000)
        try:
            await admin.start()
            listed = {member["node_id"] for member in (await admin.describe_cluster())["brokers"]}
            partitions = [each for topic in await admin.describe_topics() for each in topic["partitions"]]
            return listed == nodes and all(set(each["isr"]) == nodes & {*each["replicas"]} for each in partitions)
        except (KafkaError, OSError):
            return False
        finally:
            await admin.close()

    with ThreadPoolExecutor(1) as thread:  # the caller's thread may have an event loop
        block_until(lambda: all(thread.submit(asyncio.run, settled(each)).result() for each in addresses), 120)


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
def running_kafka(*, secure=False, local=False, settings=None):
    """Only a local broker can have a `secure` port, or `settings`."""
    with _container() if not local and docker_answers() else _local(LocalKafka, secure, settings or {}) as kafka:
        kafka.start()
        yield kafka


@contextmanager
def running_cluster(*, advertised_ports=None, settings=None):
    """Three brokers. With `advertised_ports`, the caller forwards each of them to the `port` of its broker."""
    with _local(KafkaCluster, advertised_ports, settings or {}) as cluster:
        cluster.start()
        yield cluster


@contextmanager
def _local(kind, *arguments):
    require("java")
    if not broker.JARS.exists():
        require("mvn")
        broker.fetch()
    with tempfile.TemporaryDirectory(prefix="headend-kafka-") as folder:
        kafka = kind(Path(folder), *arguments)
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
