"""Debouncing and grouping, on a made-up clock. The topic is a dict."""

import random
from collections import defaultdict
from itertools import count

import pytest

from headend.eventlog.limits import check_sizes
from headend.events.alerts import ALERT_PREFIX, PROBLEM_PREFIX, Kind, alert_in, time_text
from headend.placement.alerts.observations import Observation, Trouble, deleted
from headend.placement.alerts.problems import Timing, problem_in
from headend.placement.alerts.tracker import Tracker

VIDEO = Kind.STREAM, ""


class Run:
    def __init__(self):
        self.now, self.topic, self.tracker, self._ids = 0.0, {}, Tracker(Timing()), count()

    def see(self, name, down, **more):
        troubles = {VIDEO: Trouble("ingest_failing", "refused", "a", self.now, **more)} if down else {}
        self.tracker.observe(Observation(f"stream/{name}", self.now, troubles=troubles))

    def wait(self, seconds):
        for _ in range(int(seconds * 2)):
            self.now += 0.5
            if self.tracker.next_due() <= self.now:
                records, _ = self.tracker.take(self.now, str(next(self._ids)))
                check_sizes(records)
                self.topic.update(record[:2] for record in records)

    def outage(self, name, seconds, then):
        self.see(name, down=True)
        self.wait(seconds)
        self.see(name, down=False)
        self.wait(then)

    def values(self, prefix):
        return [value for key, value in self.topic.items() if value and key.startswith(prefix)]

    def take_over(self):
        self.tracker = Tracker(Timing(), map(problem_in, self.values(PROBLEM_PREFIX)))

    @property
    def alerts(self):
        return list(map(alert_in, self.values(ALERT_PREFIX)))

    @property
    def told(self):
        return [(alert.time, alert.type.removeprefix("alert.stream."), len(alert.items)) for alert in self.alerts]


@pytest.fixture
def run():
    return Run()


def test_an_outage_of_14_s_is_told_and_one_of_4_s_is_not(run):
    run.outage("blip", 4, then=96)
    run.outage("cam", 14, then=100)
    assert run.told == [(108, "down", 1), (147, "up", 1)]
    down, up = run.alerts
    assert (down.subject, down.summary()) == ("cam", "1 stream down: cam: refused")
    assert [up.items[0][key] for key in ("seconds", "times", "resolution")] == [14, 1, "recovered"]
    assert not run.values(PROBLEM_PREFIX)
    assert not run.tracker.subjects


@pytest.mark.parametrize(("down", "up"), [(2, 3), (10, 20)])
def test_a_flapping_camera_is_one_alert_and_one_more_when_it_has_settled(run, down, up):
    for _ in range(50):
        run.outage("cam", down, then=up)
    assert [kind for _, kind, _ in run.told] == ["down"]
    run.wait(40)
    assert [run.alerts[1].items[0][key] for key in ("seconds", "times")] == [50 * down, 50]


def test_a_camera_that_flaps_slowly_must_stay_up_for_ever_longer(run):
    for _ in range(20):
        run.outage("cam", 10, then=200)
    assert [kind for _, kind, _ in run.told] == ["down", "up", "down", "up", "down"]


def test_a_rack_that_fails_over_some_seconds_is_one_alert(run):
    for machine in range(10):
        for number in range(100):
            run.see(f"{machine}/{number}", down=True)
        run.wait(0.5)
    run.wait(20)
    (alert,) = run.alerts
    assert alert.summary() == "1,000 streams down: 0/0, 0/1, 0/10, 0/11, 0/12 and 995 more: refused"
    assert "subject" not in alert.cloud_event()


def test_a_group_too_large_for_a_record_goes_out_as_several_at_once(run):
    for number in range(3000):
        run.see(f"{number:0200}", down=True)
    run.wait(9)
    assert [time for time, _, _ in run.told] == [8, 8.5]
    assert len({item["name"] for alert in run.alerts for item in alert.items}) == 3000


def test_a_new_stream_is_given_time_to_start_and_writes_nothing_meanwhile(run):
    for name in ("slow", "never"):
        run.see(name, down=True, starting=True, was_working=False)
    run.wait(25)
    assert not run.topic
    run.see("slow", down=False)
    run.wait(10)
    assert [(alert.time, alert.subject) for alert in run.alerts] == [(33, "never")]


def test_what_is_not_known_ends_nothing_and_a_deletion_ends_it_at_once(run):
    run.see("cam", down=True)
    run.tracker.observe(Observation("stream/cam", 1, unknown=[VIDEO]))
    run.wait(100)
    run.tracker.observe(deleted("stream/cam", run.now))
    run.wait(4)
    assert run.told == [(8, "down", 1), (103.5, "up", 1)]
    assert run.alerts[1].summary() == "1 stream deleted or no longer called for: cam"


@pytest.mark.parametrize("seed", range(4))
def test_through_any_takeovers_beginnings_and_ends_alternate_and_cover_each_long_outage(run, seed):
    rng, since, outages = random.Random(seed), {}, []
    for _ in range(200):
        if (name := rng.choice("abcd")) in since:
            outages.append((name, since.pop(name), run.now))
        else:
            since[name] = run.now
        run.see(name, name in since)
        run.wait(rng.choice([0.5, 2, 6, 50]))
        if rng.random() < 0.3:
            run.take_over()
    for name in since:
        run.see(name, down=False)
    run.wait(600)
    told = defaultdict(list)
    for alert in run.alerts:
        for item in alert.items:
            told[item["name"]].append((alert.type, item))
    for own in told.values():
        assert [kind for kind, _ in own] == ["alert.stream.down", "alert.stream.up"] * (len(own) // 2)
    for name, start, end in outages:
        ends = [item for kind, item in told[name] if kind == "alert.stream.up"]
        assert end - start < 5 or any(i["since"] <= time_text(start) and time_text(end) <= i["until"] for i in ends)
    assert not run.values(PROBLEM_PREFIX)


@pytest.mark.parametrize("value", [b"\xff", b"[]", b"{}", b'{"data": {"items": []}}', b'{"subject": 1}'])
def test_a_record_of_another_shape_is_refused(value):
    for read in (problem_in, alert_in):
        with pytest.raises(ValueError):  # noqa: PT011
            read(value)
