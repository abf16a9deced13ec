"""Stands in for Kafka: the contract of `headend.eventlog.log`, with elections, fencing and compaction."""

import asyncio
from bisect import bisect_left
from contextlib import asynccontextmanager

from headend.eventlog.log import Batch, DeposedError, LogError
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from tests.simulation.clock import settle

SESSION_SECONDS = 3.0


class Topic:
    """One topic's records, readers and election."""

    def __init__(self, name):
        self.name = name
        self.offsets, self.records, self.end = [], [], 0
        self.leader, self.candidates = None, []
        self.writer = None  # whoever was elected last: the rest are fenced
        self.readers = []

    def admits(self, writer):
        return writer is self.writer

    def compact(self):
        newest = {record.key: place for place, record in enumerate(self.records)}
        kept = sorted(newest.values())
        self.offsets, self.records = [self.offsets[i] for i in kept], [self.records[i] for i in kept]


class Broker:
    """Stores both topics, and elects a writer for each."""

    def __init__(self, network, on_append, topic_type):
        self.network, self.clock, self._on_append = network, network.clock, on_append
        self.topics = {name: topic_type(name) for name in (CLUSTER_CHANGES, ASSIGNMENTS)}

    def store(self, topic, records):
        topic.offsets += range(topic.end, topic.end + len(records))
        topic.records += records
        topic.end += len(records)
        self._on_append(topic.name, records)
        self._wake(topic)

    def _wake(self, topic):
        readers, topic.readers = topic.readers, []
        for name, reader in readers:
            if not reader.done():
                self.clock.after(self.network.latency(f"log to {name}"), settle, reader)

    def review(self):
        """Call it when a process or a link has failed or come back."""
        for topic in self.topics.values():
            self._wake(topic)
            self.elect(topic)

    def elect(self, topic):
        clock = self.clock
        if leader := topic.leader:
            if leader.is_heard():
                leader.silent_since = None
            elif leader.silent_since is None:
                leader.silent_since = clock.now
                clock.after(SESSION_SECONDS + 0.01, self.elect, topic)
            elif clock.now - leader.silent_since >= SESSION_SECONDS:
                topic.leader = None
                leader.process.call_later(clock.rng.random(), leader.learn_of_loss)
        if topic.leader is None and (elected := next((w for w in topic.candidates if w.is_heard()), None)):
            if topic.writer and topic.writer.process.name != elected.process.name:
                clock.counts["takeovers"] += 1
            topic.candidates.remove(elected)
            topic.leader = topic.writer = elected
            clock.log(elected.process.name, f"leads {topic.name}")
            settle(elected.elected)


class Connection:
    """One process's `EventLog`."""

    refusal = ""

    def __init__(self, broker, process):
        self._broker, self._process = broker, process

    @property
    def reachable(self):
        return self._broker.network.joins(self._process.name, "log")

    async def read(self, name):
        topic, network, position, caught_up = self._broker.topics[name], self._broker.network, 0, False
        end = topic.end
        while True:
            if not self.reachable or (caught_up and position == topic.end):
                woken = self._process.create_future()
                topic.readers.append((self._process.name, woken))
                await woken
                continue
            first, last = bisect_left(topic.offsets, position), len(topic.records)
            split = last - first > 1 and network.inject("split batch", f"log to {self._process.name}")
            if split:
                last = network.clock.rng.randrange(first + 1, last)
            position = topic.offsets[last] if split else topic.end
            caught_up = caught_up or position >= end
            yield Batch(topic.records[first:last], caught_up)
            if split:
                await asyncio.sleep(network.clock.rng.random())

    async def last(self, name):
        if not self.reachable:
            raise LogError("the log does not answer")
        return next(reversed(self._broker.topics[name].records), None)

    @asynccontextmanager
    async def lead(self, name):
        broker, topic = self._broker, self._broker.topics[name]
        writer = _Writer(broker, topic, self._process)
        topic.candidates.append(writer)
        broker.elect(topic)
        try:
            await writer.elected
            yield writer
        finally:
            if self._process.alive and topic.leader is writer:
                topic.leader = None
                broker.elect(topic)


class _Writer:
    def __init__(self, broker, topic, process):
        self._broker, self._topic, self.process = broker, topic, process
        self.elected, self._lost = process.create_future(), process.create_future()
        self.silent_since = None

    def is_heard(self):
        return self.process.alive and not self.process.paused and self._broker.network.joins(self.process.name, "log")

    def learn_of_loss(self):
        """Not at once, so that a leader that wakes up has time to try a write."""
        self.process.call_later(self._broker.clock.rng.random(), settle, self._lost)

    async def deposed(self):
        await self._lost

    async def append(self, records):
        """Once sent it reaches the broker, whatever becomes of the sender."""
        done = self.process.create_future()
        self._broker.clock.after(self._broker.network.latency(f"{self.process.name} to log"), self._land, records, done)
        await done

    def _land(self, records, done):
        broker, name = self._broker, self.process.name
        if not broker.network.joins(name, "log"):
            settle(done, LogError("the log does not answer"))
        elif not self._topic.admits(self):
            broker.clock.counts["fenced writes"] += 1
            broker.clock.log(name, "is fenced")
            settle(done, DeposedError("fenced"))
        else:
            broker.store(self._topic, records)
            settle(done, LogError("no answer") if broker.network.inject("append in doubt", name) else None)
