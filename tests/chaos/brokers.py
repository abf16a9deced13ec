"""Three Kafka brokers, whose every link passes a proxy of its own.

Kafka tells a client the addresses of the listener on which it asked. So each client gets a listener of its own on every
broker, advertised at that client's proxy, and so does each broker for replication and for the controllers' quorum.
"""

import asyncio

from deploy.kafka import broker
from tests.chaos.nodes import Node, together
from tests.support.ports import free_port
from tests.support.programs import require

NAMES = ("broker-1", "broker-2", "broker-3")
_SETTINGS = {
    "min.insync.replicas": 2,
    "num.network.threads": 1,  # for each listener
    "num.io.threads": 2,
    "group.min.session.timeout.ms": 1000,
}
_JVM_FLAGS = ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]


class Broker(Node):
    def __init__(self, name, folder):
        super().__init__(name, folder)
        self.folder = folder / name
        self.port = free_port()  # for the checks, which pass no proxy
        self.listeners = {"PLAINTEXT": (self.port, self.port)}  # the port of each, and the one that it advertises
        self.command = []

    def launch(self, output):
        return self.spawn([self.command[0], *_JVM_FLAGS, *self.command[1:]], output)

    async def answers(self):
        return await asyncio.to_thread(broker.answers, self.port)


class Brokers:
    def __init__(self, folder):
        require("java")
        if not broker.JARS.exists():
            require("mvn")
            broker.fetch()
        self.nodes = [Broker(name, folder) for name in NAMES]

    def address_for(self, client=None):
        listener = _listener(client) if client else "PLAINTEXT"
        return ",".join(f"127.0.0.1:{node.listeners[listener][1]}" for node in self.nodes)

    async def connect(self, network, clients):
        callers = {_listener(name): name for name in (*clients, *NAMES)} | {_controller(name): name for name in NAMES}
        for node in self.nodes:
            for listener, caller in callers.items():
                port = free_port()
                node.listeners[listener] = port, await network.link(caller, node.name, port)

    async def start(self):
        cluster_id = broker.new_cluster_id()
        await together(*(self._start(index, cluster_id) for index in range(len(NAMES))))

    async def _start(self, index, cluster_id):
        node = self.nodes[index]
        node.folder.mkdir()
        own = _controller(node.name)  # a controller calls the others on the first of its listeners
        voters = (f"{number}@127.0.0.1:{other.listeners[own][1]}" for number, other in enumerate(self.nodes, 1))
        listeners = node.listeners.items()
        settings = _SETTINGS | {
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, (port, _) in listeners),
            "advertised.listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, (_, port) in listeners),
            "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in node.listeners),
            "inter.broker.listener.name": _listener(node.name),
            "controller.listener.names": ",".join(dict.fromkeys([own, *map(_controller, NAMES)])),
            "controller.quorum.voters": ",".join(voters),
        }
        replaced = [broker.Ports(0, 0, 0, 0)] * len(NAMES)
        node.command = await asyncio.to_thread(
            broker.prepare_member, node.folder, cluster_id, replaced, index, settings
        )
        await node.start()


def _listener(caller):
    return caller.upper().replace("-", "_")


def _controller(caller):
    return f"CONTROLLER_{_listener(caller)}"
