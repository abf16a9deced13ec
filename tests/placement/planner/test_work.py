"""One change costs what it touches. Work is counted in lines of Python run, which no busy machine can disturb."""

import sys
from dataclasses import replace

import pytest

from headend.model.stream import Stream
from headend.model.streamer import Connection
from tests.placement.planner.plain import Follower, plan, status_of, streamer_of
from tests.support import clusters


def roomy(streamers):
    return clusters.flat(streamers, 10 * streamers)


def with_limits(streamers, limits, status, settings):
    cluster = roomy(streamers)
    for streamer in cluster["streamers"]:
        streamer |= {"limits": limits, "status": status | {"running": {}}}
    for stream in cluster["streams"]:
        stream |= settings
    return cluster


def short_of_slots(streamers):
    return with_limits(streamers, {"streams": 5}, {}, {})


def short_of_network(streamers):
    return with_limits(streamers, {"network_kbps": 22_000}, {"network_kbps": 1000}, {})


def short_of_cpu(streamers):
    return with_limits(streamers, {}, {"cpu_percent": 50}, {"transcode": {}})


def add_a_stream(planner, streamer, status):
    planner.put_stream(Stream(f"new-for-{streamer.name}", sources=("publish://",)))


def remove_a_stream(planner, streamer, status):
    planner.remove_stream(min(planner.roles_on(streamer.name)))


def report_less_load(planner, streamer, status):
    planner.put_streamer(streamer, replace(status, cpu_percent=1, network_kbps=1))


def lose_a_streamer(planner, streamer, status):
    planner.put_streamer(streamer, replace(status, connection=Connection.OFFLINE))


def lines_run(cluster, change):
    follower, row = Follower(), cluster["streamers"][3]
    follower.plan(cluster)
    # The ranking is lazy: the first change of a kind may pay, once, for what the cold plan put off.
    warm_up = cluster["streamers"][5]
    change(follower.planner, streamer_of(warm_up), status_of(warm_up))
    follower.planner.plan()
    change(follower.planner, streamer_of(row), status_of(row))
    return lines_of(follower.planner.plan)


def lines_of(work):
    lines = 0

    def count(frame, event, arg):
        nonlocal lines
        lines += event == "line"
        return count

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(tracer)
    return lines


@pytest.mark.parametrize("change", [add_a_stream, remove_a_stream, report_less_load, lose_a_streamer])
@pytest.mark.parametrize("cluster", [roomy, short_of_slots, short_of_network, short_of_cpu])
def test_one_change_takes_no_more_work_in_a_cluster_ten_times_the_size(cluster, change):
    assert lines_run(cluster(200), change) < 2 * lines_run(cluster(20), change)


@pytest.mark.parametrize("zones", [1, 3, 50])
def test_with_zones_and_fill_a_stream_takes_little_more_work_in_a_cluster_ten_times_the_size(zones):
    small, large = (clusters.zoned(streamers, 3 * streamers, zones=zones) for streamers in (20, 200))
    assert lines_of(lambda: plan(large)) / 10 < 2 * lines_of(lambda: plan(small))


def alternating(streamers, statuses):
    cluster = clusters.flat(streamers, 3 * streamers)
    for i, machine in enumerate(cluster["streamers"]):
        machine |= {
            "zone": f"rack-{int(i > streamers * 0.7)}",
            "limits": {},
            "status": statuses[i % 2] | {"archive_disks": 1},
        }
    for stream in cluster["streams"]:
        stream |= {"labels": [], "dvr": {"retention": "10d", "backups": 1}}
    return cluster


@pytest.mark.parametrize(
    "statuses",
    [
        ({"archive_gb": 3000}, {"archive_gb": 3000, "cpu_percent": 85}),
        ({"cpu_percent": 91}, {"cpu_percent": 40, "dvr_percent": 80}),
    ],
    ids=["disk", "CPU"],
)
def test_a_search_does_not_visit_every_lightly_loaded_streamer_that_is_short_of_room(statuses):
    small, large = (alternating(streamers, statuses) for streamers in (30, 300))
    assert lines_of(lambda: plan(large)) / 10 < 2 * lines_of(lambda: plan(small))
