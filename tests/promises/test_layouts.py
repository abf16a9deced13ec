"""A cluster that uses no standby, zone, pre-emption or disk size gets exactly the layouts that version 1 gave it.

Each digest is of the layouts that `headend plan` of version 1 printed. After a change to the seeded clusters, take
them from that version again, by passing `digest` a function that runs it.
"""

import hashlib
import random

import pytest

from tests.placement.planner.plain import plan
from tests.support import clusters


def small_histories(plan):
    for seed in range(30):
        rng = random.Random(seed)
        cluster = clusters.small(rng)
        for _ in range(5):
            cluster["assignments"] = plan(cluster)["assignments"]
            yield cluster["assignments"]
            clusters.disturb(rng, cluster)


def large_fleets(plan):
    for make in (clusters.flat, clusters.mixed, clusters.tight):
        cluster = make(40, 400)
        cluster["assignments"] = plan(cluster)["assignments"]
        yield cluster["assignments"]
        for streamer in cluster["streamers"][::7]:
            streamer["status"] = streamer.get("status", {}) | {"connection": "offline"}
        yield plan(cluster)["assignments"]


def digest(layouts, plan):
    rows = [sorted("{stream} {role} {streamer}".format(**row) for row in layout) for layout in layouts(plan)]
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("layouts", "released"), [(small_histories, "9e1317f5ac93cd7e"), (large_fleets, "205d0443b839528d")]
)
def test_a_cluster_without_the_later_fields_gets_the_released_layouts(layouts, released):
    assert digest(layouts, plan) == released
