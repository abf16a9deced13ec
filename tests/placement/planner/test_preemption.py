"""Pre-emption on nearly full clusters, beside naive searches. The scenarios hold the worked examples."""

import random
import sys
from collections import Counter
from dataclasses import replace

import pytest

from headend.model.layout import Move, Role
from headend.placement.planner import Planner
from headend.placement.planner.queries.room import moves_that_would_place
from tests.benchmarks.quality import fleets
from tests.placement.planner.plain import Follower, cluster_of, plan, status_of, streamer_of
from tests.placement.planner.test_properties import priorities_of_a_naive_matching
from tests.support import clusters, rules

SOURCES = ["rtsp://127.0.0.1:9/source"]


def preempted(answer):
    return [row for row in answer["changes"] if (row["action"], row["cause"]) == ("remove", "preempted")]


def in_a_row(rng):
    """Streamers in a row, nearly all full, with streams that can only go to near neighbours; and one that waits."""
    streamers = [
        {"name": f"node-{i}", "labels": [f"k{i}", f"k{i + 1}", f"k{rng.randint(i, i + 3)}"], "limits": {"streams": 2}}
        for i in range(8)
    ]
    streams, layout = [], []
    for streamer in streamers:
        for _ in range(1 if rng.random() < 0.2 else 2):
            name, labels = f"cam-{len(streams)}", ["required_" + rng.choice(streamer["labels"][1:])]
            streams.append({"name": name, "sources": SOURCES, "labels": labels})
            layout.append({"stream": name, "streamer": streamer["name"], "role": "ingest"})
    streams.append({"name": "tv", "sources": SOURCES, "labels": ["required_k0"]})
    return {"streamers": streamers, "streams": streams, "assignments": layout}


def fewest_moves(cluster):
    """Widens the set of streamers that a slot could be freed for, a move at a time."""
    judge, movers = rules.Cluster(cluster), ["tv"]
    for moves in range(len(judge.streamers)):
        hosts = [
            m for m in judge.streamers.values() if any(not judge.misfit(judge.streams[s], m, "ingest") for s in movers)
        ]
        if any(len(judge.on[m["name"]]) < m["limits"]["streams"] for m in hosts):
            return moves
        movers = [name for m in hosts for name in judge.on[m["name"]]]
    return None


def test_one_stream_gets_the_shortest_chain_and_the_query_foretells_it():
    lengths = Counter()
    for seed in range(120):
        cluster, follower = in_a_row(random.Random(seed)), Follower()
        lengths[best := fewest_moves(cluster)] += 1
        answer = plan(fleets.asking(cluster, "move"))
        assert (len(preempted(answer)), len(answer["unmet"])) == (best or 0, best is None), seed

        follower.planner = Planner(cluster_of(cluster).assignments)
        follower.plan(cluster)
        state = follower.planner.state
        added = [row for row in answer["changes"] if (row["action"], row["cause"]) == ("add", "preempted")]
        made = {
            Move(a["stream"], Role.INGEST, a["streamer"], b["streamer"])
            for a, b in zip(preempted(answer), added, strict=True)
        }
        foretold = moves_that_would_place(state, state.streams["tv"])
        assert (foretold and set(foretold)) == (made or None), seed
        assert follower.plan(cluster)["changes"] == [], seed
    assert lengths.keys() >= {None, 0, 1, 2, 3}


def test_under_stream_limits_moves_place_as_many_streams_as_any_layout_could():
    moves = 0
    for seed in range(25):
        rng, cluster = random.Random(seed), clusters.tight(12, 36, seed)
        for streamer in cluster["streamers"]:
            streamer["limits"]["streams"] = rng.randint(2, 4)
        layout = plan(cluster | {"streams": cluster["streams"][:26]})["assignments"]
        answer = plan(fleets.asking(cluster, "move") | {"assignments": layout})
        assert len(answer["assignments"]) == len(priorities_of_a_naive_matching(cluster)), seed
        moves += len(preempted(answer))
    assert moves > 10


@pytest.mark.parametrize("preemption", ["move", "stop"])
def test_a_plan_is_its_own_fixed_point_where_the_search_runs_out_of_budget(preemption):
    cluster = fleets.fleet("network_kbps", 95, 1)
    cluster = fleets.asking(fleets.losing(cluster, plan(cluster)["assignments"], "zone"), preemption)
    answer = plan(cluster)
    assert preempted(answer)
    assert answer["unmet"]
    assert rules.violations(cluster, answer) == []
    assert plan(cluster | {"assignments": answer["assignments"]})["changes"] == []


def overfull(streams, limits, preemption):
    """A settled cluster in which 20 streamers hold 100 streams, and the rest wait. One more streamer fits none."""
    cluster, follower = fleets.asking(clusters.flat(21, streams), preemption), Follower()
    for i, stream in enumerate(cluster["streams"]):
        stream["bitrate_kbps"] = 4000 + i % 97
    for streamer in cluster["streamers"]:
        streamer |= {"limits": limits, "status": {"running": {}}}
    cluster["streamers"][20]["labels"] = ["required_other"]
    assert len(follower.plan(cluster)["assignments"]) == 100
    return follower.planner, cluster["streamers"][3]


def calls_after_a_report(planner, row, **load):
    calls = 0

    def count(frame, event, arg):
        nonlocal calls
        calls += event == "call" and frame.f_code.co_name in ("place", "lacks")

    planner.put_streamer(streamer_of(row), replace(status_of(row), **load))
    profiler = sys.getprofile()
    sys.setprofile(count)
    try:
        assert planner.plan() == []
    finally:
        sys.setprofile(profiler)
    return calls


@pytest.mark.parametrize("preemption", ["move", "stop"])
def test_ten_times_the_waiting_streams_take_no_more_searching(preemption):
    few, many = (overfull(count, {"network_kbps": 22_000}, preemption) for count in (200, 1100))
    assert 0 < calls_after_a_report(*many, network_kbps=1) <= 2 * calls_after_a_report(*few, network_kbps=1)


def test_a_report_that_changes_no_room_starts_no_search():
    assert calls_after_a_report(*overfull(200, {"streams": 5}, "stop"), cpu_percent=50, network_kbps=9000) == 0


def test_no_index_is_built_where_no_stream_asks():
    planner, _ = overfull(200, {"streams": 5}, "none")
    assert planner.state.roles is None
