"""Whole fleets in which a planner that knows no zones and no disk sizes goes wrong, each with and without them."""

from collections import Counter, defaultdict

from tests.placement.planner.plain import plan
from tests.support.rules import violations


def cameras(count, **dvr):
    return [{"name": f"cam-{i}", "sources": ["rtsp://127.0.0.1:9/source"], "dvr": dvr} for i in range(count)]


def checked_plan(cluster):
    answer = plan(cluster)
    assert (violations(cluster, answer), answer["unmet"]) == ([], [])
    return answer


def three_racks(with_zones):
    """Names start with the rack, as they usually do, so that equal machines of one rack are taken in a row."""
    streamers = [
        {"name": f"{rack}-{i}", "zone": rack if with_zones else "", "status": {"archive_disks": 1}}
        for rack in "abc"
        for i in range(4)
    ]
    return {"streamers": streamers, "streams": cameras(240, retention="7d", backups=1)}


def streams_in_one_rack(answer):
    racks = defaultdict(set)
    for row in answer["assignments"]:
        racks[row["stream"]].add(row["streamer"][0])
    return sum(len(each) == 1 for each in racks.values())


def test_zones_part_the_copies_of_240_streams_that_all_shared_a_rack():
    assert streams_in_one_rack(checked_plan(three_racks(with_zones=False))) == 240
    answer = checked_plan(three_racks(with_zones=True))
    assert streams_in_one_rack(answer) == 0
    held = Counter(row["streamer"] for row in answer["assignments"])
    assert len(held) == 12
    assert max(held.values()) - min(held.values()) <= 2


def test_after_a_rack_fails_the_copies_are_in_the_other_two_and_nothing_else_has_moved():
    cluster = three_racks(with_zones=True)
    cluster["assignments"] = plan(cluster)["assignments"]
    for streamer in cluster["streamers"][:4]:
        streamer["status"]["connection"] = "offline"
    answer = checked_plan(cluster)
    assert streams_in_one_rack(answer) == 0
    assert {change["streamer"][0] for change in answer["changes"] if change["action"] == "remove"} == {"a"}


def recordings_on_a_new_disk(with_sizes):
    """Each of 60 recordings needs 432 GB. The new disk can keep 4 of them, and each old one 83."""
    disks = {"old-1": (40_000, 60), "old-2": (40_000, 60), "new": (2000, 0)}
    streamers = [
        {"name": name, "status": {"archive_disks": 1, "archive_gb": gb if with_sizes else 0, "dvr_percent": used}}
        for name, (gb, used) in disks.items()
    ]
    answer = checked_plan({"streamers": streamers, "streams": cameras(60, retention="10d")})
    return Counter(row["streamer"] for row in answer["assignments"])["new"]


def test_a_new_small_disk_draws_only_the_recordings_that_it_can_keep():
    assert recordings_on_a_new_disk(with_sizes=False) == 60
    assert 1 <= recordings_on_a_new_disk(with_sizes=True) <= 4
