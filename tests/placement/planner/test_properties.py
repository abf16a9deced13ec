"""Seeded random clusters, judged by the rules and by naive versions of the fast algorithms."""

import random

import pytest

from tests.placement.planner.plain import Follower, plan
from tests.support import clusters, rules
from tests.support.rules import violations


def crowded(rng):
    """One namespace, low limits and many backups, so that shedding, promotion and matching meet."""
    cluster = clusters.small(rng)
    for row in cluster["streamers"] + cluster["streams"]:
        row["namespace"] = ""
    for streamer in cluster["streamers"]:
        streamer["limits"]["streams"] = rng.randint(1, 6)
    return cluster


def squeeze(rng, cluster):
    clusters.disturb(rng, cluster)
    for streamer in cluster["streamers"]:
        if rng.random() < 0.2:
            streamer["limits"] = streamer.get("limits", {}) | {"streams": rng.randint(0, 6)}


def fail_disks(rng, cluster):
    rng.choice((clusters.disturb, squeeze))(rng, cluster)
    for streamer in cluster["streamers"]:
        if rng.random() < 0.4:
            streamer["status"]["archive_failing"] = rng.random() < 0.5


def with_choices(rng):
    """Standbys, zones and disks of known size, in a cluster that is crowded or has room to choose."""
    cluster = rng.choice((crowded, clusters.small))(rng)
    if rng.random() < 0.5:
        for row in cluster["streamers"] + cluster["streams"]:
            row["namespace"] = ""
    return clusters.scatter_choices(rng, cluster)


def change_choices(rng, cluster):
    rng.choice((clusters.disturb, squeeze, fail_disks))(rng, cluster)
    clusters.scatter_choices(rng, cluster, share=0.1)


def ask_for_room(rng, cluster, share):
    for stream in cluster["streams"]:
        if rng.random() < share:
            stream |= {"preemption": rng.choice(("none", "move", "stop")), "priority": rng.randrange(4)}
            if stream["sources"] and rng.random() < 0.15:
                stream["sources"] = ["publish://"]
    return cluster


def with_preemption(rng):
    return ask_for_room(rng, rng.choice((crowded, with_choices))(rng), 1)


def change_preemption(rng, cluster):
    rng.choice((clusters.disturb, squeeze, change_choices))(rng, cluster)
    ask_for_room(rng, cluster, 0.15)


HISTORIES = pytest.mark.parametrize(
    ("start", "change"),
    [
        (clusters.small, clusters.disturb),
        (crowded, squeeze),
        (crowded, fail_disks),
        (with_choices, change_choices),
        (with_preemption, change_preemption),
    ],
    ids=["varied", "crowded", "failing disks", "standbys, zones and fill", "pre-emption"],
)


@HISTORIES
def test_a_plan_from_scratch_obeys_the_rules_whatever_the_order_of_its_input(start, change):
    for seed in range(40):
        rng = random.Random(seed)
        cluster = start(rng)
        for step in range(5):
            answer = plan(cluster)
            assert violations(cluster, answer) == [], (seed, step)
            assert plan({key: rng.sample(rows, len(rows)) for key, rows in cluster.items()}) == answer, (seed, step)
            cluster |= {"assignments": answer["assignments"]}
            change(rng, cluster)


@HISTORIES
def test_incremental_planning_obeys_the_same_rules_and_a_fresh_planner_changes_nothing(start, change):
    for seed in range(100, 130):
        rng, follower = random.Random(seed), Follower()
        cluster = start(rng)
        for step in range(12):
            answer = follower.plan(cluster)
            assert violations(cluster, answer) == [], (seed, step)
            assert follower.planner.waiting() == {row["stream"] for row in answer["unmet"]}, (seed, step)
            cluster |= {"assignments": answer["assignments"]}
            assert plan(cluster) == answer | {"changes": []}, (seed, step)
            change(rng, cluster)


@pytest.mark.parametrize("seed", range(5))
def test_a_cluster_with_exactly_enough_slots_places_every_stream(seed):
    answer = plan(clusters.tight(40, 400, seed))
    assert (len(answer["assignments"]), answer["unmet"]) == (400, [])


def priorities_of_a_naive_matching(cluster):
    judge, seated = rules.Cluster(cluster), {}
    slots = [(m["name"], i) for m in cluster["streamers"] for i in range(m["limits"]["streams"])]

    def seat(stream, tried):
        for slot in slots:
            if slot not in tried and not judge.misfit(stream, judge.streamers[slot[0]], "ingest"):
                tried.add(slot)
                if slot not in seated or seat(seated[slot], tried):
                    seated[slot] = stream
                    return True
        return False

    streams = sorted(judge.streams.values(), key=lambda stream: -stream["priority"])
    return [stream["priority"] for stream in streams if seat(stream, set())]


def test_short_of_slots_as_many_streams_of_each_priority_go_on_the_air_as_can():
    for seed in range(40):
        rng, cluster = random.Random(seed), clusters.tight(12, 36, seed)
        for streamer in cluster["streamers"]:
            streamer["limits"]["streams"] = rng.randint(1, 4)
        for stream in cluster["streams"]:
            stream["priority"] = rng.randrange(3)
        priority = {stream["name"]: stream["priority"] for stream in cluster["streams"]}
        placed = sorted((priority[a["stream"]] for a in plan(cluster)["assignments"]), reverse=True)
        assert placed == priorities_of_a_naive_matching(cluster), seed


def naive_winner(cluster, name):
    judge = rules.Cluster(cluster)
    stream = judge.streams[name]

    def rank(streamer):
        held, kbps, cpu = judge.load(streamer)
        busy = "cpu_percent" in judge.over(streamer, {name: "ingest"})
        load = cpu / 100 + kbps / (streamer["limits"]["network_kbps"] or 1_000_000)
        return busy, -rules.preference(stream, streamer), round(load, 9), held, streamer["name"]

    able = [streamer for streamer in judge.streamers.values() if not judge.refusal(stream, streamer, "ingest")]
    return min(able, key=rank)["name"] if able else None


def test_a_long_lived_planner_picks_the_winner_that_a_look_at_every_streamer_would():
    for seed in range(6):
        rng, follower, cluster = random.Random(seed), Follower(), clusters.flat(8, 0)
        for streamer in cluster["streamers"]:
            streamer["limits"] = {"network_kbps": rng.choice((30_000, 90_000)), "streams": 9}
        for step in range(60):
            load = {"cpu_percent": rng.uniform(40, 95), "network_kbps": rng.uniform(0, 20_000), "running": {}}
            rng.choice(cluster["streamers"])["status"] = load
            for streamer in cluster["streamers"]:
                streamer.setdefault("status", load)
            cluster["assignments"] = follower.plan(cluster)["assignments"]
            name = f"cam-{step}"
            costs = {"bitrate_kbps": rng.randrange(500, 9000), "cpu_percent": rng.choice((0.1, 3, 10))}
            labels = rng.choice(([], ["preferred_gpu"], ["required_dc1"]))
            cluster["streams"].append({"name": name, "sources": ["publish://"], "labels": labels} | costs)
            expected = naive_winner(cluster, name)
            follower.planner.pin(name, True)
            follower.plan(cluster)
            assert next(iter(follower.planner.layout_of(name)), None) == expected, (seed, step)
