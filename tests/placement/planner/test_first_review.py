"""A first plan asks about one stream of each kind, and must find those that it would by asking about each."""

import random

from headend.placement.planner.state.edits import EditBatch
from headend.placement.planner.state.layout import Layout
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.review import all_that_need_review, needs_review
from tests.placement.planner.plain import cluster_of, plan


def similar_streams(rng):
    """Placed streams with few settings, whose streamers then lose a label, fail or go."""
    streamers = [
        {"name": f"node-{n}", "labels": ["a"], "status": {"archive_disks": 1, "knows_standby": True}} for n in range(12)
    ]
    settings = ({}, {"dvr": {}}, {"dvr": {"backups": 1}}, {"standby": True})
    common = {"sources": ["rtsp://camera"], "labels": ["required_a"]}
    streams = [{"name": f"cam-{n}", **common, **rng.choice(settings)} for n in range(60)]
    cluster = {"streamers": streamers, "streams": streams}
    cluster["assignments"] = plan(cluster)["assignments"]
    for assignment in rng.sample(cluster["assignments"], 5):
        assignment["role"] = "standby"
    del streamers[rng.randrange(len(streamers))]
    for streamer in streamers:
        streamer["labels"] = rng.choice((["a"], ["a"], []))
        troubles = {}, {}, {"archive_failing": True}, {"connection": "offline"}, {"connection": "signal_lost"}
        streamer["status"] |= rng.choice(troubles)
    for stream in rng.sample(streams, 15):
        stream |= rng.choice((*settings, {"disabled": True}, {"standby": False}))
    return cluster_of(cluster)


def test_streams_are_judged_alike_only_if_their_demands_roles_and_holders_are():
    verdicts = set()
    for seed in range(30):
        cluster = similar_streams(random.Random(seed))
        state = State(Layout(cluster.assignments))
        streamers = {each.name: (each, cluster.statuses[each.name]) for each in cluster.streamers}
        EditBatch(state).apply(streamers, {each.name: each for each in cluster.streams})
        each = {name: needs_review(state, name) for name in state.streams}
        assert list(all_that_need_review(state)) == [name for name, verdict in each.items() if verdict], seed
        verdicts.update(each.values())
    assert verdicts == {False, True}
