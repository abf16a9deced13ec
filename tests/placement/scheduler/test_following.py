"""A scheduler that has followed the topics, or has led and lost a write, decides as a new one does."""

import random

import pytest

from headend.eventlog.log import Record
from headend.placement.planner import planner as planner_module
from headend.placement.scheduler.flap_backoff import _flaps_in
from headend.placement.scheduler.scheduler import Scheduler
from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from headend.v1.layout_pb2 import StreamLayout
from tests.placement.records import NOW, checkpoint, deleted, stream, streamer
from tests.placement.scheduler.test_scheduler import GARBAGE, _commit, _compact

KINDS = {**dict.fromkeys("abcde", "STREAMER"), "r1": "DVR", "r2": "DVR", "e1": "EDGE"}


def new_scheduler(stored=None):
    return Scheduler(stored, startup_delay_seconds=0, moves_in_flight=2)


class World:
    """Two topics, and random edits of a small and crowded cluster."""

    def __init__(self, seed):
        self.rng, self.now = random.Random(seed), float(NOW)
        self.inputs, self.outputs, self.history, self.created = {}, {}, [], {}

    def edit(self):
        rng = self.rng
        self.now += rng.choice([0.5, 2, 40, 400])
        edits = [rng.choice([self._stream, self._streamer])() for _ in range(rng.randint(1, 3 if self.history else 40))]
        self.history.append([*edits, checkpoint(len(self.history) + 1)])
        _compact(self.inputs, self.history[-1])

    def stored(self):
        return _commit(self.outputs.values())

    def _stream(self):
        rng, name = self.rng, f"cam{self.rng.randrange(14)}"
        layout = self.outputs.get(f"stream/{name}")
        # The flaps of a deleted stream still count for its streamers, but only in memory.
        if rng.random() < 0.2 and not (layout and any(_flaps_in(layout.value))):
            if rng.random() < 0.3:
                former = StreamRecord(stream={"name": name}, delete_time={"seconds": NOW}, renamed_to="cam0")
                return Record(f"stream/{name}", former.SerializeToString())
            return deleted(name)
        return stream(
            name,
            dvr=rng.choice([None, {}, {"backups": 1}]),
            standby=rng.random() < 0.2,
            disabled=rng.random() < 0.1,
            priority=rng.randrange(3),
            preemption=rng.choice([0, 0, "PREEMPTION_STOP"]),
            labels=rng.choice([[], [], ["required_x"], ["preferred_x"]]),
            bitrate_kbps=rng.choice([1000, 4000]),
            cpu_percent=rng.choice([1, 15]),
        )

    def _streamer(self):
        rng, name = self.rng, self.rng.choice(list(KINDS))
        if rng.random() < 0.08:
            self.created.pop(name, None)
            return Record(f"streamer/{name}", None)
        layouts = (StreamLayout.FromString(r.value) for key, r in self.outputs.items() if key.startswith("stream/"))
        entries = [
            {"name": held.stream, "role": held.role, "state": "STREAM_STATE_LIVE", "bitrate_kbps": rng.choice([0, 900])}
            for layout in layouts
            for held in layout.assignments
            if held.streamer == name and rng.random() < 0.8
        ]
        record = streamer(
            name,
            rng.choice(["ONLINE"] * 5 + ["OFFLINE", "OFFLINE", "SIGNAL_LOST"]),
            heard=self.now,
            kind=f"KIND_{KINDS[name]}",
            entries=rng.choice([entries, entries, None]),
            load=rng.choice([None, {"cpu_percent": rng.choice([10, 50, 97])}]),
            archives=[f"cam{number}" for number in range(16) if rng.random() < 0.1],
            limits={"streams": rng.randint(1, 7), "network_kbps": rng.choice([15_000, 200_000])},
            labels=rng.choice([[], ["x"]]),
            zone=rng.choice(["", "east", "west"]),
            draining=rng.random() < 0.12,
            cordoned=rng.random() < 0.05,
            knows_standby=True,
            private_url=f"rtsp://{name}:8554",
        )
        message = StreamerRecord.FromString(record.value)
        message.streamer.create_time.FromMilliseconds(int(self.created.setdefault(name, self.now) * 1000))
        return record._replace(value=message.SerializeToString())


class Member:
    """A scheduler, and how far it has read each topic."""

    def __init__(self, world):
        self.world, self.scheduler, self.read, self.seen = world, new_scheduler(), 0, {}

    def _input(self):
        writes, self.read = self.world.history[self.read :], len(self.world.history)
        return _commit([record for write in writes for record in write])

    def step(self):
        return self.scheduler.step(self._input(), self.world.now)

    def follow(self, *, with_input=True):
        outputs, seen = self.world.outputs, self.seen
        changed = sorted(key for key in {*outputs, *seen} - {"checkpoint"} if outputs.get(key) != seen.get(key))
        self.scheduler.follow(self._input() if with_input else None, self.world.stored(), changed, self.world.now)
        self.seen = dict(outputs)


def decided(outcome):
    return outcome and ({key: value for key, value, _ in outcome.records}, outcome.changes, outcome.machines.keys())


def check_takeovers(seed):
    """Return how many streams the first plans changed."""
    world, changed = World(seed), 0
    rng, leader, standby, cold = world.rng, Member(world), Member(world), None
    for _ in range(4):
        for _ in range(rng.randint(1, 6)):
            world.edit()
            outcome = leader.step()
            if cold:
                assert decided(outcome) == decided(cold.step())
            _compact(world.outputs, outcome.records)
            if rng.random() < 0.7:
                standby.follow(with_input=not standby.read or rng.random() < 0.7)
        for _ in range(rng.randrange(3)):
            world.edit()
            leader.step()  # and the write fails
            if rng.random() < 0.5:
                standby.follow()
        if rng.random() < 0.1 and (key := rng.choice(list(world.outputs))) != "checkpoint":
            world.outputs[key] = Record(key, GARBAGE)
        leader.follow()
        if rng.random() < 0.6:
            leader, standby = standby, leader
        leader.follow(with_input=not leader.read or rng.random() < 0.5)
        cold = Member(world)
        cold.scheduler, cold.read = new_scheduler(world.stored()), len(world.history)
        outcome = leader.step()
        assert decided(outcome) == decided(cold.scheduler.step(_commit(world.inputs.values()), world.now))
        assert sorted(map(str, leader.scheduler.planner.unmet())) == sorted(map(str, cold.scheduler.planner.unmet()))
        _compact(world.outputs, outcome.records)
        changed += len(outcome.changes)
    return changed


def test_a_takeover_decides_as_a_cold_start_does_and_goes_on_alike():
    assert sum(map(check_takeovers, [*range(10), 796])) > 30


@pytest.mark.long
@pytest.mark.parametrize("first", range(700, 1100, 100))
def test_the_same_on_many_seeds(first):
    for seed in range(first, first + 100):
        check_takeovers(seed)


def test_a_takeover_reviews_only_the_streams_that_need_it(monkeypatch):
    world = World(0)
    cams = [stream(f"cam{number}") for number in range(300)]
    world.history.append([*(streamer(f"m{number}") for number in range(100)), *cams, checkpoint(1)])
    leader, standby = Member(world), Member(world)
    _compact(world.outputs, leader.step().records)
    standby.follow()
    world.history.append([streamer("m7", "OFFLINE"), checkpoint(2)])
    standby.follow()

    reviewed, review = [], planner_module.review
    monkeypatch.setattr(planner_module, "review", lambda state, name: (reviewed.append(name), review(state, name)))
    assert sorted(standby.step().changes) == reviewed == sorted(leader.scheduler.planner.roles_on("m7"))
    assert len(reviewed) == 3
