"""After the database was restored from a backup."""

import pytest

from headend.v1.renderer_pb2 import Retention
from tests.renderer.records import DAY, WEEK_OF_DVR, cluster, deleted, layout, merged, stream, streamer
from tests.renderer.test_entries import WEEK, cam, rendered
from tests.renderer.test_pairing import fed

RESTORED, APPROVED = 10 * DAY, 15 * DAY
A_DAY_MORE = Retention(delete_time={"seconds": APPROVED + DAY})


def holder(name, **times):
    return streamer(name, archives=["cam"], **{field: {"seconds": time} for field, time in times.items()})


@pytest.mark.parametrize("cleared", [False, True], ids=["one approved", "all approved"])
@pytest.mark.parametrize(
    ("record", "role", "released"),
    [
        pytest.param(stream("cam", dvr=WEEK_OF_DVR), "ingest", WEEK, id="records"),
        pytest.param(stream("cam", stopped=100), "ingest", A_DAY_MORE, id="recording off"),
        pytest.param(deleted("cam", 100), "dvr_cleanup", A_DAY_MORE, id="deleted"),
        pytest.param({}, "dvr_cleanup", A_DAY_MORE, id="dropped"),
    ],
)
def test_nothing_is_deleted_until_an_approval_from_which_the_grace_is_counted(record, role, released, cleared):
    settings = merged(cluster(), record, holder("a", cleanup_approve_time=RESTORED), holder("b"))
    fleet = rendered(settings, layout("cam", at=RESTORED, a=role, b="dvr_cleanup"))
    assert all(cam(fleet, name).HasField("retention") for name in "ab")
    rendered(cluster(restored=RESTORED), {}, fleet)
    assert not any(cam(fleet, name).HasField("retention") for name in "ab")
    rendered(holder("a", cleanup_approve_time=APPROVED) | (cluster() if cleared else {}), {}, fleet)
    assert cam(fleet, "a").retention == released
    assert cam(fleet, "b").HasField("retention") == cleared


def test_a_machine_that_the_restore_dropped_gets_a_full_grace_when_it_comes_back():
    fleet = rendered(stream("cam", stopped=100) | holder("a", create_time=APPROVED), layout("cam", a="dvr_cleanup"))
    assert cam(fleet, "a").retention == A_DAY_MORE


def test_a_revision_that_leaps_is_followed():
    pairing = fed([7], [7])
    pairing.take("", 0)
    assert fed([1_000_007], [], pairing).take("one", 7, exact=False) is None
    assert fed([], [1_000_007], pairing).take("one", 7).revision == 1_000_007
