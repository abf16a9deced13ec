from dataclasses import replace

from headend.agent.reconcile.desired import DesiredStream, Recording
from headend.agent.reconcile.paths import Observations
from headend.agent.reconcile.reconciler import Reconciler
from headend.model.layout import Role

OFF = DesiredStream(name="cam", role=Role.INGEST, sources=("publish://",))
RELIEVED = replace(OFF, recorded_elsewhere=True)
WRITING = replace(RELIEVED, recording=Recording("/disk", 60))


def records(*steps):
    reconciler = Reconciler()
    return [bool(reconciler.plan({"cam": told}, Observations(), now).paths["cam"].recording) for now, told in steps]


def test_an_ingest_writes_without_a_break_until_a_recorder_has_lasted_15_seconds():
    steps = (0, WRITING), (1, RELIEVED), (9, WRITING), (10, RELIEVED), (23, RELIEVED), (25, RELIEVED)
    assert records(*steps) == [True] * 5 + [False]


def test_recording_that_is_switched_off_ends_at_once():
    assert records((0, WRITING), (1, OFF), (2, RELIEVED)) == [True, False, False]
