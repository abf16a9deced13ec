"""Seeded clusters that are nearly full, as plain data, and the failures that they suffer."""

import random

STREAMERS, ZONES = 15, 5
TAGS = ("studio", "satellite", "north", "south", "secure")
BITRATES = (1000, 2000, 2000, 4000, 4000, 6000, 8000, 12_000)
PRIORITIES = (0, 0, 0, 1, 1, 2)


def fleet(limit, percent, seed, count=STREAMERS):
    """A cluster with no layout yet, whose streams take `percent` of its stream or network limits.

    Each streamer is filled to the brim with streams that it could hold, and then some are dropped at random. So a
    layout that places every stream exists, even at 100%. The planner and the solver are not told of it.
    """
    rng, streamers, streams = random.Random(f"{limit} {percent} {seed}"), [], []
    for i in range(count):
        labels, slots = rng.sample(TAGS, rng.randint(1, 2)), rng.choice((8, 12, 16))
        size = left = slots if limit == "streams" else slots * 5000
        # With nothing measured and nothing running, the projected traffic is that of the roles assigned.
        streamers.append(
            {"name": f"node-{i:02}", "zone": f"zone-{i % ZONES}", "labels": labels, "limits": {limit: size}}
            | {"status": {"running": {}}}
        )
        while left:
            kbps = rng.choice([rate for rate in BITRATES if limit == "streams" or rate <= left])
            left -= 1 if limit == "streams" else kbps
            needs = rng.sample(labels, min(len(labels), rng.choice((0, 0, 1, 1, 1, 2))))
            streams.append(
                {"labels": [f"required_{tag}" for tag in needs], "bitrate_kbps": kbps}
                | {"priority": rng.choice(PRIORITIES), "sources": ["rtsp://127.0.0.1:9/source"]}
            )
    kept = rng.sample(streams, round(len(streams) * percent / 100))
    return {"streamers": streamers, "streams": [stream | {"name": f"cam-{i:03}"} for i, stream in enumerate(kept)]}


def asking(cluster, preemption):
    return cluster | {"streams": [stream | {"preemption": preemption} for stream in cluster["streams"]]}


def losing(cluster, layout, key):
    """The cluster with this layout, once the first streamer is offline with all that share its `name` or `zone`."""
    lost = cluster["streamers"][0][key]
    streamers = [
        each | {"status": each["status"] | {"connection": "offline"}} if each[key] == lost else each
        for each in cluster["streamers"]
    ]
    return cluster | {"streamers": streamers, "assignments": layout}
