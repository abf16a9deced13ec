"""A machine with many streams makes fewer passes, but not while a time-out is near."""

import pytest

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.pace import pass_interval
from headend.agent.reconcile.paths import MediaPath, Observations, ObservedPath, State, Video
from headend.agent.reconcile.reconciler import Plan, Status
from headend.model.layout import Role


def interval(count=500, state=State.LIVE, sources=1, **video):
    """All streams but one are live."""
    names = [f"cam{number}" for number in range(count)]
    streams = {name: DesiredStream(name, Role.INGEST, ("rtsp://camera",) * sources) for name in names}
    statuses = dict.fromkeys(names, Status(Role.INGEST, State.LIVE)) | {"cam0": Status(Role.INGEST, state)}
    paths = {"cam0": ObservedPath(MediaPath(), ready=state is State.LIVE, video=Video(1.0, **video))}
    return pass_interval(streams, Observations(paths), Plan(statuses=statuses))


@pytest.mark.parametrize(
    ("case", "seconds"),
    [
        ({"count": 250}, 1),
        ({}, 2),
        ({"count": 2000}, 2),
        ({"silent_seconds": 3, "unwritten_seconds": 3}, 2),
        ({"silent_seconds": 5}, 1),
        ({"unwritten_seconds": 5}, 1),
        ({"state": State.STARTING}, 1),
        ({"state": State.FAILING}, 2),
        ({"state": State.FAILING, "sources": 2}, 1),
    ],
)
def test_the_interval(case, seconds):
    assert interval(**case) == seconds
