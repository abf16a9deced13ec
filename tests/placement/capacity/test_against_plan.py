"""Each answer is checked by doing what it says to the cluster, and planning that as `headend plan` does."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement

import pytest

from headend.model.cluster import Cluster
from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Preemption, Stream
from headend.model.streamer import Connection, Kind, Limits, Status, Streamer
from headend.placement.api.capacity.answer import answer
from headend.placement.planner import plan_cluster
from headend.placement.planner.capacity.baseline import Baseline
from headend.placement.planner.capacity.losses import LossTrials
from headend.placement.planner.capacity.room import room_for
from headend.v1.capacity_pb2 import GetCapacityRequest
from tests.placement.planner.plain import cluster_of
from tests.support.clusters import small

SEEDS = [range(20), pytest.param(range(20, 400), marks=pytest.mark.long)]


def any_cluster(rng):
    """A planned cluster with zones, standbys and pre-emption, in which every streamer has a stream limit."""
    cluster = cluster_of(small(rng))
    streamers = [
        replace(each, zone=rng.choice(("", "x", "y", "z")), limits=replace(each.limits, streams=rng.choice((2, 4, 9))))
        for each in cluster.streamers
    ]
    streams = [
        replace(each, standby=rng.random() < 0.2, preemption=rng.choices(list(Preemption), (4, 1, 1))[0])
        for each in cluster.streams
    ]
    return planned(replace(cluster, streamers=streamers, streams=streams))[0]


def planned(cluster):
    """Returns the cluster with its plan as its assignments, and what is missing of each counted demand."""
    plan = plan_cluster(cluster)
    missing = Counter({(each.stream, each.role): each.missing for each in plan.unmet if each.role in COUNTED_ROLES})
    return replace(cluster, assignments=plan.assignments), missing


def service(cluster):
    """Returns the streams that are on the air, and those of them whose archive some working disk writes."""
    up = [each for each in cluster.assignments if cluster.statuses[each.streamer].connection is not Connection.OFFLINE]
    on_air = {each.stream for each in up if each.role is Role.INGEST}
    written = {
        each.stream
        for each in up
        if each.role in (Role.INGEST, Role.DVR_RECORD, Role.DVR_BACKUP)
        and cluster.statuses[each.streamer].archive_disks
    }
    return on_air, on_air & written & {stream.name for stream in cluster.streams if stream.dvr}


def harm(cluster, lost):
    cluster, before = planned(cluster)
    offline = {name: replace(cluster.statuses[name], connection=Connection.OFFLINE) for name in lost}
    after, missing = planned(replace(cluster, statuses=cluster.statuses | offline))
    (was_on_air, was_recorded), (on_air, recorded) = service(cluster), service(after)
    off_air = was_on_air - on_air
    unrecorded = was_recorded - recorded - off_air
    short = {name for name, _ in missing - before} & was_on_air - off_air - unrecorded
    return sorted(off_air), sorted(unrecorded), sorted(short)


def outages(cluster, of_zones):
    groups = {}
    for each in cluster.streamers:
        if (
            each.approved
            and each.kind is not Kind.EDGE
            and cluster.statuses[each.name].connection is not Connection.OFFLINE
        ):
            groups.setdefault((each.zone, "") if of_zones and each.zone else ("", each.name), []).append(each.name)
    return groups


@pytest.mark.parametrize("seeds", SEEDS)
def test_each_loss_costs_what_planning_it_afresh_costs(seeds):
    seen = Counter()
    for seed in seeds:
        cluster = any_cluster(random.Random(seed))
        trials = LossTrials(Baseline(cluster), every_role=False)
        for of_zones in (False, True):
            expected = {outage: harm(cluster, lost) for outage, lost in outages(cluster, of_zones).items()}
            losses = map(trials.loss, trials.outages(of_zones))
            assert {x.outage: (x.off_air, x.unrecorded, x.short_of_roles) for x in losses} == expected, seed
            seen.update(kind for harms in expected.values() for kind, names in enumerate(harms) if names)
    assert len(seen) == 3


def fits(cluster, stream, count):
    pattern = replace(stream, disabled=False, sources=stream.sources or ("publish://",))
    copies = [replace(pattern, name=f"{stream.name}+{index:05}") for index in range(count)]
    before, after = planned(cluster)[1], planned(replace(cluster, streams=[*cluster.streams, *copies]))[1]
    return not [name for name, _ in after - before if (name, Role.INGEST) not in before]


@pytest.mark.parametrize("seeds", SEEDS)
def test_so_many_copies_fit_and_one_more_does_not(seeds):
    counts = set()
    for seed in seeds:
        cluster = any_cluster(random.Random(seed))
        for stream in cluster.streams[:3]:
            count = room_for(Baseline(cluster), stream.name).fit
            assert (fits(cluster, stream, count), fits(cluster, stream, count + 1)) == (True, False), seed
            counts.add(count)
    assert len(counts) > 5


def failures(cluster, like, zones, of_zones, every_role):
    """Returns how many streams each loss fails, after adding a copy of a machine in each of these zones."""
    status = cluster.statuses[like.name]
    added = [
        replace(like, name=f"{like.name}+{number}", zone=zone, approved=True, cordoned=False)
        for number, zone in enumerate(zones, 1)
    ]
    idle = {each.name: Status(gpus=status.gpus, archive_disks=status.archive_disks, running={}) for each in added}
    cluster = replace(cluster, streamers=[*cluster.streamers, *added], statuses=cluster.statuses | idle)
    harms = {outage: harm(cluster, lost) for outage, lost in outages(cluster, of_zones).items()}
    return +Counter({outage: sum(map(len, each[: 2 + every_role])) for outage, each in harms.items()})


@pytest.mark.long
def test_so_many_machines_do_all_that_can_be_done_and_one_fewer_does_not():
    seen = set()
    for seed in range(120):
        rng = random.Random(seed)
        cluster, every_role = any_cluster(rng), seed % 2 == 0
        like = cluster.streamers[0]
        if seed % 3:  # one that can help with most streams
            like = replace(like, kind=Kind.STREAMER, namespace="", labels=("dc1", "dc2", "fast"), limits=Limits(2))
            statuses = cluster.statuses | {like.name: Status(gpus=1, archive_disks=1, running={})}
            cluster = planned(replace(cluster, streamers=[like, *cluster.streamers[1:]], statuses=statuses))[0]
        found = answer(cluster, GetCapacityRequest(like_streamer=like.name, zones=["new"], every_role=every_role))
        for of_zones, survival in ((False, found.streamers), (True, found.zones)):
            if not survival.tried:
                continue
            additions = survival.additions
            left = failures(cluster, like, ["new"] * additions.count, of_zones, every_role)
            assert (not left, len(left)) == (additions.suffices, additions.unhelped_count), seed
            if additions.count:
                assert failures(cluster, like, ["new"] * (additions.count - 1), of_zones, every_role) - left, seed
            if left:
                assert failures(cluster, like, ["new"] * (additions.count + 6), of_zones, every_role), seed
            seen.add((additions.suffices, additions.count > 0))
    assert len(seen) >= 3


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.long)])
def test_no_fewer_machines_survive_the_loss_of_a_zone_wherever_they_stand(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        streamers = [
            Streamer(f"{zone}{index}", zone=zone, limits=Limits(rng.choice((2, 3, 8))))
            for zone in "xyz"
            for index in range(rng.randint(1, 3))
        ]
        slots = sum(each.limits.streams for each in streamers)
        streams = [Stream(f"cam{index}", sources=("publish://",)) for index in range(slots * rng.randint(6, 9) // 10)]
        cluster, like = (
            planned(Cluster(streamers, streams, {each.name: Status() for each in streamers}))[0],
            streamers[0],
        )
        additions = answer(cluster, GetCapacityRequest(like_streamer=like.name)).zones.additions
        assert not failures(cluster, like, list(Counter(additions.zones).elements()), True, False), seed
        for fewer in combinations_with_replacement("xyz", additions.count - 1) if additions.count else ():
            assert failures(cluster, like, fewer, True, False), (seed, fewer)
