"""Zones and predicted fill in a long-lived planner, and the questions that it answers about them."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from headend.model.layout import Assignment, Move, Reason, Role
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Dvr, Stream
from headend.model.streamer import Connection, Status, Streamer
from headend.placement.planner import Planner
from headend.placement.planner.queries.balance import Balance
from headend.placement.planner.queries.fill import predicted_fill, shortfall
from headend.placement.planner.queries.shared_zones import SharedZone, shared_zones
from headend.placement.planner.queries.verdicts import verdicts
from headend.placement.planner.rules.load import refusal
from headend.placement.planner.rules.ranking import rank
from headend.placement.planner.rules.zones import zone_counts
from tests.placement.planner.plain import Follower
from tests.placement.planner.test_properties import change_choices, with_choices
from tests.support import clusters


def recorded(name, days=10, backups=0, **settings):
    """A stream that writes 43.2 GB a day."""
    return Stream(name, sources=("rtsp://127.0.0.1:9/source",), dvr=Dvr(timedelta(days=days), backups), **settings)


def disk(gb=0, **status):
    return Status(archive_disks=1, archive_gb=gb, **status)


def planned(streamers, streams, *before):
    planner = Planner(Assignment(stream, on, Role(role)) for stream, role, on in map(str.split, before))
    for streamer, status in streamers:
        planner.put_streamer(streamer, status)
    for stream in streams:
        planner.put_stream(stream)
    planner.plan()
    return planner


def in_zones(**zones):
    return [(Streamer(name, zone=zone), disk()) for name, zone in zones.items()]


def proposed(planner):
    return [proposal.move for proposal in Balance(planner.state).proposals()]


def test_a_new_zone_moves_nothing_and_counts_for_the_next_stream():
    planner = planned(in_zones(a="r1", b="r1", c="r2"), [recorded("one", backups=1)], "one ingest a")
    planner.put_streamer(Streamer("c", zone="r1"), disk())
    planner.put_streamer(Streamer("b", zone="r2"), disk(dvr_percent=50))
    assert planner.plan() == []
    planner.put_stream(recorded("two", backups=1))
    planner.plan()
    assert planner.layout_of("two") == {"a": Role.INGEST, "b": Role.DVR_BACKUP}


def test_a_disk_size_that_is_reported_later_moves_nothing_and_counts_what_is_there():
    planner = planned([(Streamer("a"), disk()), (Streamer("b"), disk(dvr_percent=80))], [recorded("one")])
    assert predicted_fill(planner.state.streamers["a"]) is None
    planner.put_streamer(Streamer("a"), disk(216))
    assert planner.plan() == []
    assert predicted_fill(planner.state.streamers["a"]) == 200
    planner.put_stream(recorded("two", days=1))
    planner.plan()
    assert planner.layout_of("two") == {"b": Role.INGEST}


def test_predicted_fill_follows_a_streams_settings_and_leaves_out_a_standby():
    streamers = [(Streamer("a"), disk(864)), (Streamer("b"), disk(864))]
    planner, fills = planned(streamers, [tv := recorded("tv", standby=True)]), []
    state = planner.state
    assert predicted_fill(state.streamers["b"], state.streams["tv"], Role.INGEST) == 50
    for edited in (tv, replace(tv, bitrate_kbps=2000), recorded("tv", days=30), replace(tv, dvr=None)):
        planner.put_stream(edited)
        planner.plan()
        fills.append([predicted_fill(state.streamers[name]) for name in "ab"])
    assert fills == [[50, 0], [25, 0], [150, 0], [0, 0]]


@pytest.mark.parametrize(
    ("gb", "expected"),
    [(1056, None), (480, (198, 8, 20)), (96, (990, 1, 20))],
    ids=["both fit", "the shorter is kept whole", "neither is"],
)
def test_a_streamer_says_how_many_days_it_can_keep(gb, expected):
    state = planned([(Streamer("a"), disk(gb))], [recorded("short", days=2), recorded("long", days=20)]).state
    assert shortfall(state.streamers["a"], state.streams) == (expected and pytest.approx(expected))


def test_shared_zones_names_each_group_of_online_copies():
    streamers, stream = in_zones(a="r1", b="r1", c="r1", d=""), recorded("tv", backups=2, standby=True)
    planner = planned(streamers, [stream], "tv ingest a", "tv standby b", "tv dvr_backup c", "tv dvr_backup d")
    state = planner.state
    sources = SharedZone("r1", False, (("a", Role.INGEST), ("b", Role.STANDBY)))
    archives = SharedZone("r1", True, (("a", Role.INGEST), ("c", Role.DVR_BACKUP)))
    assert shared_zones(state.streams["tv"], state.streamers) == [sources, archives]
    planner.put_streamer(Streamer("c", zone="r1"), disk(connection=Connection.SIGNAL_LOST))
    planner.plan()
    assert shared_zones(state.streams["tv"], state.streamers) == [sources]


def test_verdicts_say_why_a_streamer_ranks_low_and_put_the_standby_first():
    streamers = [*in_zones(a="r1", b="r2", c="r1", d="r3"), (Streamer("e"), disk(1, knows_standby=False))]
    stream = recorded("tv", backups=1, standby=True)
    state = planned(streamers, [stream], "tv ingest a", "tv standby b", "tv dvr_backup d").state

    def judged(role):
        return {v.streamer.name: v.reason or v[3:] for v in verdicts(state, state.streams["tv"], role)}

    held = dict.fromkeys("ab", Reason.ALREADY_ASSIGNED)
    assert judged(Role.DVR_BACKUP) == held | {"d": (1, False, 0), "c": (2, False, 1), "e": (3, True, 0)}
    assert judged(Role.STANDBY)["e"] is Reason.OLD_AGENT
    assert judged(Role.INGEST)["b"] == (1, False, 0)


def test_a_rebalance_parts_copies_by_moving_the_lesser_role():
    streams = [recorded("cam", backups=1), recorded("tv", standby=True)]
    before = "cam ingest a", "cam dvr_backup b", "tv ingest a", "tv standby b"
    planner = planned([*in_zones(a="r1", b="r1"), (Streamer("c", zone="r2"), disk(cpu_percent=50))], streams, *before)
    assert proposed(planner)[:2] == [Move("cam", Role.DVR_BACKUP, "b", "c"), Move("tv", Role.STANDBY, "b", "c")]


def test_a_rebalance_neither_joins_copies_nor_overfills_a_disk_nor_cuts_off_an_encoder():
    busy, idle = disk(cpu_percent=60), (Streamer("idle", zone="r1"), disk())
    apart = [(Streamer("a", zone="r1"), disk()), (Streamer("b", zone="r2"), busy), idle]
    assert proposed(planned(apart, [recorded("cam", backups=1)], "cam ingest a", "cam dvr_backup b")) == []
    small = [(Streamer("a"), busy), (Streamer("small"), disk(100))]
    assert proposed(planned(small, [recorded("cam")], "cam ingest a")) == []
    pushed = Stream("tv", sources=("publish://",), standby=True)
    assert proposed(planned(in_zones(a="r1", b="r1", c="r2"), [pushed], "tv ingest a", "tv standby b")) == []


def naive_winner(state, stream, role, spare_cpu_only, leaving):
    zones = zone_counts(stream, role, state.streamers, leaving)
    able = [
        streamer
        for streamer in state.streamers.values()
        if streamer.name not in stream.holders
        and refusal(stream, role, streamer) is None
        and not (spare_cpu_only and (streamer.flapping or stream.cost(role)[1] > streamer.cpu_room))
    ]
    return min(able, key=lambda streamer: rank(stream, role, streamer, zones), default=None)


@pytest.mark.parametrize("start", [with_choices, lambda rng: clusters.zoned(25, 50, rng.random())])
def test_the_indexes_find_the_winner_that_a_look_at_every_streamer_would(start):
    for seed in range(5):
        rng, follower = random.Random(seed), Follower()
        cluster, state = start(rng), follower.planner.state
        for step in range(6):
            cluster["assignments"] = follower.plan(cluster)["assignments"]
            for stream in state.streams.values():
                for leaving, role in stream.holders.items():
                    asked = stream, role, rng.random() < 0.5, leaving
                    assert state.ranking.winner(*asked) is naive_winner(state, *asked), (seed, step)
            for streamer in state.streamers.values():
                held = [(state.streams[name], role) for name, role in streamer.held.items() if role in COUNTED_ROLES]
                assert streamer.fill_kbit == sum(stream.fill(role) for stream, role in held), (seed, step)
            for row in cluster["streamers"]:
                row["status"] = {"connection": "online", "archives": []} | row["status"]
                follower.planner.mark_flapping(row["name"], rng.random() < 0.1)
            change_choices(rng, cluster)
