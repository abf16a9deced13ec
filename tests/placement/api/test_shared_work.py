"""Streams that are alike share their assessment, and totals are kept. Both give what assessing each stream gives."""

import random
from collections import Counter

import pytest

from headend.eventlog.log import Record
from headend.model.layout import Role
from headend.placement.api import totals as totals_module
from headend.placement.api.assessing import assessor_now, totals_of
from headend.placement.api.conditions import Conditions, condition_of
from headend.placement.api.copies import is_short
from headend.placement.api.health import Assessor
from headend.placement.api.tallies import tally_of
from headend.placement.api.view import View
from headend.placement.planner.queries.shared_zones import shared_zones
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.health_pb2 import HEALTH_STATE_LIVE
from tests.placement.records import deleted, stream, streamer
from tests.placement.scheduler.test_scheduler import Bench

KINDS = dict.fromkeys("abc", "UNSPECIFIED") | {"d1": "DVR", "d2": "DVR", "d3": "DVR", "e": "EDGE"}
ODD = [
    {"state": "STREAM_STATE_STARTING"},
    {"state": "STREAM_STATE_STARTING"},
    {"state": "STREAM_STATE_FAILING", "error": "refused"},
    {"state": "STREAM_STATE_FAILING", "error": "full", "not_recording": True},
    {"warnings": [{"code": "copy_incomplete"}]},
    {"role": "ROLE_STANDBY"},
]


class Cluster:
    def __init__(self, *records):
        self.bench = Bench(streamer("a"))
        self.view = View(self.bench.scheduler, lambda: None)
        self.write(*records)

    def write(self, *records):
        outcome = self.bench.write(*records)
        if outcome is None:  # the startup delay
            self.bench.now += 3
            outcome = self.bench.step()
        self.view.show(outcome)

    def totals(self):
        reading = totals_of(self.view, self.bench.now)
        try:
            while True:
                next(reading)
        except StopIteration as finished:
            return finished.value


def some_stream(rng):
    name, dvr = f"cam{rng.randrange(40)}", rng.choice([None, {}, {"backups": 1}, {"backups": 2}])
    if rng.random() < 0.1:
        return deleted(name)
    return stream(name, dvr=dvr, standby=rng.random() < 0.3, disabled=rng.random() < 0.05)


def some_report(rng, planner):
    name = rng.choice(list(KINDS))
    if rng.random() < 0.05:
        return Record(f"streamer/{name}", None)
    entries, odd, missing = [], rng.choice([0, 0, 0.3]), rng.choice([0, 0, 0.3, 1])
    for cam, role in planner.roles_on(name).items() if name in planner.state.streamers else ():
        if rng.random() >= missing:
            media = {"video": {"codec": "h264", "height": rng.choice([720, 1080])}}
            entry = {"name": cam, "role": f"ROLE_{Role(role).name}", "state": "STREAM_STATE_LIVE", "media": media}
            entries.append(entry | (rng.choice(ODD) if rng.random() < odd else {}))
    connection = rng.choice(["ONLINE"] * 8 + ["SIGNAL_LOST", "OFFLINE"])
    settings = {"kind": f"KIND_{KINDS[name]}", "zone": rng.choice("xxxy"), "limits": {"streams": rng.choice([8, 40])}}
    settings["draining"] = rng.random() < 0.1
    said = entries if rng.random() < 0.9 else None
    key, value, _ = streamer(name, connection, entries=said, knows_standby=True, **settings)
    record = StreamerRecord.FromString(value)
    record.streamer.status.config_error = "no room" * (rng.random() < 0.05)
    record.streamer.status.hardware.archive_disks = int(rng.random() < 0.9)
    return Record(key, record.SerializeToString())


@pytest.mark.parametrize("seed", range(6))
def test_conditions_and_totals_are_those_of_assessing_each_stream(seed, monkeypatch):
    monkeypatch.setattr(totals_module, "_STREAMS_PER_STEP", 3)
    rng = random.Random(seed)
    cluster = Cluster(*(some_stream(rng) for _ in range(40)))
    view, bench = cluster.view, cluster.bench
    view.totals.count_tracks()
    for _ in range(100):
        bench.now += rng.choice([0, 1, 20])
        unfinished = totals_of(view, bench.now)
        for _ in range(rng.randrange(3)):
            cluster.write(some_stream(rng) if rng.random() < 0.3 else some_report(rng, view.planner))
            for _ in range(rng.randrange(8)):
                next(unfinished, None)
        state, machines, assessor = view.planner.state, view.machines, assessor_now(view, bench.now)
        conditions, tallies, together = Conditions(assessor, state, machines), {}, {}
        for name, each in state.streams.items():
            health = assessor.assess(name)
            assert conditions.of(each) == condition_of(each, health, state, machines), name
            tallies[name] = tally_of(health, assessor.standby(name), is_short(each, machines))
            if shared := shared_zones(each, state.streamers):
                together[name] = [zone[:2] for zone in shared]
        totals = cluster.totals()
        assert dict(totals.counts()) == Counter(tallies.values())
        assert totals.troubled == {name for name, tally in tallies.items() if tally.troubled}
        assert totals.unready == {name for name in tallies if (spare := assessor.standby(name)) and not spare.ready}
        assert totals.together == together


def test_totals_look_only_at_the_streams_that_may_have_changed_and_assess_alike_ones_once(monkeypatch):
    calls = Counter()
    for method in ("assess", "likeness"):
        plain = getattr(Assessor, method)
        monkeypatch.setattr(Assessor, method, lambda *given, m=method, p=plain: calls.update([m]) or p(*given))
    cluster = Cluster(streamer("b"), *(stream(f"cam{number}") for number in range(200)))

    def live(name, **more):
        return streamer(name, live=dict.fromkeys(cluster.view.planner.roles_on(name), 0), **more)

    def work_after(*records):
        cluster.write(*records)
        calls.clear()
        cluster.totals()
        return calls["likeness"], calls["assess"]

    assert work_after(live("a"), live("b")) == (200, 1)
    assert [(tally.state, count) for tally, count in cluster.totals().counts()] == [(HEALTH_STATE_LIVE, 200)]
    assert work_after(live("a", load={"cpu_percent": 7})) == (0, 0)
    assert work_after(stream("cam7", title="Door")) == (1, 1)
    assert work_after(live("a", connection="SIGNAL_LOST")) == (100, 1)
