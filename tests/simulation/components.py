"""The classes from which a run is built. A test plants a bug by replacing one with a faulty subclass."""

from collections.abc import Callable
from dataclasses import dataclass

from headend.agent.archive.clock import AgeingClock
from headend.agent.archive.retention import may_go
from headend.inventory.heartbeats.liveness import Liveness
from headend.inventory.outbox.relay import Relay
from headend.placement.scheduler.scheduler import Scheduler
from headend.renderer.fleet import Fleet
from headend.serving.progress import Progress
from tests.simulation.log import Topic
from tests.simulation.network import Channel


@dataclass(frozen=True)
class Components:
    liveness: type = Liveness
    relay: type = Relay
    scheduler: type = Scheduler
    renderer_fleet: type = Fleet
    renderer_progress: type = Progress
    topic: type = Topic
    channel: type = Channel
    ageing_clock: type = AgeingClock
    may_go: Callable = may_go


CORRECT = Components()
