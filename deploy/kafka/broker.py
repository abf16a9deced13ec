"""Run a throwaway Apache Kafka broker on loopback, from its jars on Maven Central. Needs Java 17+ and Maven."""

import argparse
import base64
import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

POM = Path(__file__).resolve().with_name("pom.xml")
JARS = POM.parents[2] / ".tools" / "kafka" / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]

ONE_SMALL_BROKER = {
    "node.id": "1",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.coordinator.append.linger.ms": "0",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),
    # After a crash the broker cannot register again until its old session has run out.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "3000",
}

REPLICATED = {
    "default.replication.factor": "3",
    "offsets.topic.num.partitions": "3",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.num.partitions": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "inter.broker.listener.name": "DIRECT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,DIRECT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    # Kafka's defaults, since they decide how long a failover takes.
    "broker.heartbeat.interval.ms": "2000",
    "broker.session.timeout.ms": "9000",
}

_JVM_FLAGS = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]


class Ports(NamedTuple):
    """The ports of one broker in a cluster."""

    client: int
    advertised: int  # where clients are told to connect: `client`, or a proxy in front of it
    direct: int  # for the other brokers, and for a client that must get past the proxy
    controller: int


def fetch() -> None:
    """Download the jars, once, even when several processes ask together."""
    JARS.parent.mkdir(parents=True, exist_ok=True)
    with (JARS.parent / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not JARS.exists():
            partial = JARS.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", str(POM), *goal], check=True)
            partial.rename(JARS)


def prepare(
    folder: Path, port: int, controller_port: int, settings: Mapping[str, str], scram_users: Sequence[str] = ()
) -> list[str]:
    """Format a new broker's storage in the folder, and return the command that runs it."""
    listeners = f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}"
    properties = {
        **ONE_SMALL_BROKER,
        "listeners": listeners,
        "advertised.listeners": listeners,
        "controller.quorum.bootstrap.servers": f"127.0.0.1:{controller_port}",
        "log.dirs": str(folder / "data"),
        **settings,
    }
    storage = ["--standalone", f"--cluster-id={new_cluster_id()}", *(f"--add-scram={user}" for user in scram_users)]
    return _format(folder, properties, storage, heap="512m")


def prepare_member(
    folder: Path, cluster_id: str, members: Sequence[Ports], index: int, settings: Mapping[str, str]
) -> list[str]:
    """`prepare` for one of three brokers, each of which is also a controller."""
    own = members[index]
    others = f"DIRECT://127.0.0.1:{own.direct},CONTROLLER://127.0.0.1:{own.controller}"
    voters = [f"{node}@127.0.0.1:{ports.controller}" for node, ports in enumerate(members, 1)]
    properties = {
        **ONE_SMALL_BROKER,
        **REPLICATED,
        "node.id": str(index + 1),
        "listeners": f"PLAINTEXT://127.0.0.1:{own.client},{others}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{own.advertised},{others}",
        "controller.quorum.voters": ",".join(voters),
        "log.dirs": str(folder / "data"),
        **settings,
    }
    return _format(folder, properties, [f"--cluster-id={cluster_id}"], heap="256m")


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _format(folder: Path, properties: Mapping[str, str], storage: Sequence[str], heap: str) -> list[str]:
    file = folder / "server.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    java = ["java", f"-Xmx{heap}", *_JVM_FLAGS, "-cp", f"{JARS}/*"]
    command = [*java, "kafka.tools.StorageTool", "format", f"--config={file}", *storage]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return [*java, "kafka.Kafka", str(file)]


def answers(port: int) -> bool:
    """Whether the broker serves requests. Its port opens some time before that."""
    api_versions_request = bytes.fromhex("0000000a 0012 0000 00000001 ffff")
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=1) as connection:
            connection.sendall(api_versions_request)
            return bool(connection.recv(1))
    except OSError:
        return False


def _bindable(port: int) -> int:
    with socket.create_server(("127.0.0.1", port)) as probe:
        return int(probe.getsockname()[1])


def _run(port: int) -> None:
    parent = os.getppid()
    with tempfile.TemporaryDirectory(prefix="headend-kafka-") as folder:
        broker = subprocess.Popen(prepare(Path(folder), port, _bindable(0), {}))
        try:
            ready = False
            while os.getppid() == parent:
                if broker.poll() is not None:
                    sys.exit(f"Kafka ended with status {broker.returncode}")
                if not ready and (ready := answers(port)):
                    print(f"Kafka is ready on 127.0.0.1:{port}. Ctrl-C stops it and deletes its data.", flush=True)
                time.sleep(0.2)
        finally:
            broker.kill()
            broker.wait()


def _stop(*_: object) -> None:
    # One signal can arrive twice, from the terminal and from make, and the second must not cut the cleaning short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if not 0 < port < 65536:
        parser.error("the port must be between 1 and 65535")
    for program in ["java"] if JARS.exists() else ["java", "mvn"]:
        if not shutil.which(program):
            sys.exit(f"{program} is missing: install OpenJDK 17 or later and Maven, or run `make tools`")
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    try:
        _bindable(port)
        fetch()
        _run(port)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot run Kafka on port {port}: {error}")


if __name__ == "__main__":
    main()
