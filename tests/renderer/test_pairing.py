from headend.events.commits import Commit
from headend.renderer.pairing import MAX_HELD_COMMITS, Pairing
from tests.renderer.records import checkpoint


def commit(revision, cluster_id="one"):
    return Commit({f"k{revision}": b""}, checkpoint(revision, cluster_id), {})


def fed(settings=(), layouts=(), pairing=None):
    pairing = pairing or Pairing()
    for revision in settings:
        pairing.add_settings(commit(revision))
    for revision in layouts:
        pairing.add_layouts(commit(revision))
    return pairing


def test_settings_are_released_only_as_far_as_they_were_planned():
    pairing = fed([1, 2, 3], [2])
    step = pairing.take("", 0)
    assert (list(step.settings), step.revision, step.whole) == (["k1", "k2"], 2, True)
    assert pairing.take("one", 2, exact=False) is None


def test_a_layout_waits_for_its_settings_and_an_earlier_one_does_not():
    pairing = fed([1], [1, 2])
    assert list(pairing.take("", 0).layouts) == ["k1"]
    assert pairing.take("one", 1, exact=False) is None
    assert fed([2], [], pairing).take("one", 1).revision == 2


def test_a_second_layout_under_the_same_revision_is_released():
    pairing = fed([1, 2], [1])
    pairing.take("", 0)
    step = fed([], [1], pairing).take("one", 1)
    assert (step.settings, list(step.layouts), step.whole) == ({}, ["k1"], False)


def test_a_layout_whose_settings_were_merged_with_later_ones_goes_with_the_nearest_on_request():
    pairing = fed([1, 4, 5], [2])
    assert pairing.take("", 0) is None
    assert pairing.has_inexact_pair("", 0)
    step = pairing.take("", 0, exact=False)
    assert (list(step.settings), step.revision) == (["k1", "k4"], 2)
    step = fed([], [3], pairing).take("one", 2, exact=False)
    assert (step.settings, step.revision) == ({}, 3)
    assert fed([], [4], pairing).take("one", 3).revision == 4


def test_topics_of_two_clusters_never_pair():
    pairing = fed([], [1])
    pairing.add_settings(commit(5, "two"))
    assert pairing.take("", 0, exact=False) is None
    pairing.add_layouts(commit(5, "two"))
    assert pairing.take("one", 9).cluster_id == "two"


def test_a_replay_does_not_step_back_behind_what_is_served():
    pairing = fed([3], [3])
    assert pairing.take("one", 4, exact=False) is None
    step = fed([4], [4], pairing).take("one", 4)
    assert (list(step.settings), step.whole) == (["k3", "k4"], True)


def test_the_oldest_settings_are_merged_while_placement_is_down_and_none_is_lost():
    last = MAX_HELD_COMMITS + 50
    pairing = fed(range(1, last + 1), [10])
    assert pairing.take("", 0) is None
    assert len(fed([], [last], pairing).take("", 0).settings) == last
