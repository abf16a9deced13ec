"""The faults: a schedule that depends on the seed alone, and how each fault is made and ended."""

import asyncio
import itertools
import random
from typing import NamedTuple

from tests.chaos.database import NAMES as DATABASES
from tests.chaos.network import BLACKHOLE, CUT

LEADER = "leading placement"
# One round strikes a group at most once, so that a majority of brokers and one of each pair is left.
GROUPS = {
    "broker": ("broker-1", "broker-2", "broker-3"),
    "database": ("primary", "primary", "replica"),
    "inventory": ("inventory-1", "inventory-2"),
    "placement": (LEADER, LEADER, "placement-1", "placement-2"),
    "renderer": ("renderer-1", "renderer-2"),
    "operations or console": ("operations-1", "operations-2", "operations-1", "operations-2", "console-1", "console-2"),
    "streamer": ("streamer-1", "streamer-2", "streamer-3"),
}
ON_PROCESSES = ("kill", "restart", "freeze")
ON_LINKS = ("cut", "delay", "blackhole in", "blackhole out")
PROMOTIONS = ("kill and promote", "freeze and promote")
KAFKA_OUTAGE = "blackhole Kafka"


class Fault(NamedTuple):
    action: str
    target: str
    seconds: float
    after: float = 0  # from the start of its round
    peers: float | None = None  # from 0 to 1, to choose one kind of peer for a fault on links; None means all

    def __str__(self):
        return f"{self.action} {self.target} for {self.seconds:.0f} s"


def schedule(seed, *, longest=40):
    """Yield rounds of one to three faults for ever. They are drawn from a list of every kind until it is used up."""
    rng = random.Random(seed)
    kinds = [*itertools.product(ON_PROCESSES + ON_LINKS, GROUPS), (KAFKA_OUTAGE, "broker")]
    kinds += [(action, "database") for action in PROMOTIONS] * 2
    kinds += [(action, "streamer") for action in ("kill", "freeze", "cut")] * 2  # so that streams do fail over
    left = []
    while True:
        struck = {}
        for _ in range(rng.choice((1, 2, 2, 3))):
            left = left or rng.sample(kinds, len(kinds))
            action, group = left[-1]
            if group not in struck:
                left.pop()
                seconds = rng.uniform(0.6, 1) * longest if rng.random() < 0.5 else rng.uniform(0.02, 0.3) * longest
                after, peers = rng.uniform(0, longest / 8) * bool(struck), rng.choice((None, rng.random()))
                struck[group] = Fault(action, rng.choice(GROUPS[group]), seconds, after, peers)
        yield list(struck.values())


async def inflict(fault, cluster, say):
    """Return once the fault has ended and its process runs again."""
    await asyncio.sleep(fault.after)
    action, network, node = fault.action, cluster.network, await _node(fault, cluster)
    if action == KAFKA_OUTAGE:
        say(f"{action} for {fault.seconds:.0f} s")
        directions = itertools.product([each.name for each in cluster.services], GROUPS["broker"])
        with network.disturbed(BLACKHOLE, directions):
            await asyncio.sleep(fault.seconds)
    elif action in ON_LINKS:
        peers = _peers(fault, network.peers(node.name))
        if action.startswith("blackhole") and peers == list(DATABASES) and getattr(node, "released", False):
            action = "cut"  # the release waits for a silent database for ever, and goes on answering heartbeats
        say(f"{fault._replace(action=action, target=node.name)}: {', '.join(peers)}")
        inward = [(peer, node.name) for peer in peers] * (action != "blackhole out")
        outward = [(node.name, peer) for peer in peers] * (action != "blackhole in")
        with network.disturbed({"cut": CUT, "delay": 0.1}.get(action, BLACKHOLE), inward + outward):
            await asyncio.sleep(fault.seconds)
    else:
        say(str(fault._replace(target=node.name)))
        await _strike_process(fault, node, cluster)
    say(f"ended: {action}" if action == KAFKA_OUTAGE else f"ended: {action} {node.name}")


async def _strike_process(fault, node, cluster):
    if fault.action.startswith("freeze"):
        node.freeze()
    else:
        await (node.stop() if fault.action == "restart" else node.kill())
    await asyncio.sleep(fault.seconds)
    if fault.action in PROMOTIONS:
        await cluster.database.promote()
    elif fault.action == "freeze":
        node.thaw()
    else:
        await node.start()


async def _node(fault, cluster):
    if fault.action in PROMOTIONS or fault.target == "primary":
        return cluster.database.primary
    if fault.target == "replica":
        return cluster.database.replica
    if fault.target == LEADER:
        return await cluster.leading_placement() or cluster.nodes["placement-1"]
    return cluster.nodes[fault.target]


def _peers(fault, peers):
    if fault.peers is None:
        return peers
    kinds = sorted({peer.partition("-")[0] for peer in peers} - {"clients", "console"})  # nothing needs those
    return [peer for peer in peers if peer.partition("-")[0] == kinds[int(fault.peers * len(kinds))]]
