"""Holding back the streams that start changes no alert and no record."""

import random

import pytest

from headend.model.stream import Stream
from headend.placement.alerts.intake import Intake
from headend.placement.alerts.observations import of_stream, of_streams
from headend.placement.alerts.problems import Timing
from headend.placement.alerts.tracker import Tracker
from headend.placement.api.conditions import NOT_WANTED, WORKS, Answer, Cause, Condition, Finding
from headend.placement.health_feed import StreamChange

STARTING = Finding(Answer.NO, Cause.STARTING, "a has no video yet", "a")
CONDITIONS = [
    *[None, Condition(STARTING, NOT_WANTED), Condition(WORKS, WORKS)] * 2,
    Condition(STARTING, STARTING._replace(cause=Cause.NO_VIDEO)),
    Condition(WORKS, STARTING),
    Condition(WORKS, WORKS, short_of_copies=True),
    Condition(NOT_WANTED, NOT_WANTED),
    Condition(Finding(Answer.NO, Cause.INGEST_FAILING, "refused", "a"), NOT_WANTED),
    Condition(Finding(Answer.UNKNOWN, Cause.SIGNAL_LOST, "lost", "a"), NOT_WANTED),
]


def change(names, time, condition, before=None):
    streams = {name: condition and Stream(name, labels=(f"at-{time}",)) for name in names}
    return StreamChange(streams, time, condition, before, time - 1)


@pytest.mark.parametrize("seed", range(10))
def test_the_writes_are_those_of_a_tracker_that_sees_every_stream(seed):
    rng, plain, intake = random.Random(seed), Tracker(Timing()), Intake(Tracker(Timing()), Timing())
    known, alerts = dict.fromkeys("abcdefgh"), 0
    for now in range(1500):
        before, condition = rng.choice(list(known.values())), rng.choice(CONDITIONS)
        if rng.random() < 0.15 and condition != before:
            names = [name for name, was in known.items() if was == before and rng.random() < 0.6]
            known.update(dict.fromkeys(names, condition))
            intake.observe(told := change(names, now, condition, before))
            for name, settings in told.streams.items():
                plain.observe(of_stream(of_streams(told), name, settings))
        records, alert = plain.take(now, str(now))
        held = intake.take(now, str(now)) if intake.next_due() <= now else ([], None)
        assert (sorted(held[0]), held[1]) == (sorted(records), alert), now
        alerts += alert is not None
    assert alerts > 20


def test_streams_that_start_in_time_never_reach_the_tracker():
    intake, names, starting = Intake(Tracker(Timing()), Timing()), ["a", "b", "slow"], Condition(STARTING, NOT_WANTED)
    intake.observe(change(names, 0, starting))
    intake.observe(change(names[:2], 29, Condition(WORKS, NOT_WANTED), starting))
    assert (intake.tracker.subjects, intake.next_due()) == ({}, 30)
    intake.take(30, "1")
    assert list(intake.tracker.subjects) == ["stream/slow"]
