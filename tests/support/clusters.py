"""Clusters as plain data, for tests and benchmarks.

To print one: python -m tests.support.clusters flat|mixed|tight|zoned STREAMERS STREAMS [SEED]
"""

import json
import random
import sys

from tests.support.rules import COUNTED

WORDS = ("dc1", "dc2", "fast")


def flat(streamers, streams, seed=0):
    """The workload that peers are measured on: two sites, 30% of streams tied to one, 10% preferring a GPU."""
    limit = -(-streams * 10 // (streamers * 6))
    machines = [
        {"name": f"node-{i}", "labels": [f"dc{i % 2 + 1}"] + ["gpu"] * (i // 2 % 10 == 0), "limits": {"streams": limit}}
        for i in range(streamers)
    ]
    rng = random.Random(seed)
    feeds = []
    for i in range(streams):
        roll = rng.random()
        labels = [f"required_dc{i % 2 + 1}"] if roll < 0.3 else ["preferred_gpu"] if roll < 0.4 else []
        feeds.append({"name": f"cam-{i}", "sources": [f"rtsp://127.0.0.1:9/cam-{i}"], "labels": labels})
    return {"streamers": machines, "streams": feeds}


def mixed(streamers, streams, seed=0):
    """Every role at once: of each 20 machines one is an edge and four are DVR streamers; bitrates all differ."""
    rng = random.Random(seed)
    cluster = flat(streamers, streams, seed)
    for i, machine in enumerate(cluster["streamers"]):
        slot = i // 2 % 20
        machine["kind"] = "edge" if slot == 19 else "dvr" if 15 <= slot < 19 else "streamer"
        machine["private_url"] = f"rtsp://127.0.0.1:9/{machine['name']}"
        machine["limits"] = {"streams": 6 * streams // streamers, "network_kbps": 10_000_000}
        load = {
            "cpu_percent": rng.randrange(40),
            "network_kbps": rng.randrange(500_000),
            "dvr_percent": rng.randrange(60),
        }
        machine["status"] = load | {"archive_disks": int(machine["kind"] == "dvr")}
    for stream in cluster["streams"]:
        stream["bitrate_kbps"] = rng.randrange(500, 8000)
        if rng.random() < 0.5:
            stream["dvr"] = {"retention": "7d", "backups": int(rng.random() < 0.4)}
    return cluster


def tight(streamers, streams, seed=0):
    """As many slots as streams, and overlapping requirements: a careless order strands streams that had a place."""
    rng = random.Random(seed)
    tags = [f"t{i}" for i in range(8)]
    machines = [
        {
            "name": f"node-{i}",
            "labels": rng.sample(tags, rng.randint(1, 3)),
            "limits": {"streams": streams // streamers},
        }
        for i in range(streamers)
    ]
    feeds = []
    for i in range(streams):
        needs = machines[i % streamers]["labels"]
        labels = [f"required_{tag}" for tag in rng.sample(needs, min(len(needs), rng.choice((1, 1, 1, 2))))]
        feeds.append({"name": f"cam-{i}", "sources": [f"rtsp://127.0.0.1:9/cam-{i}"], "labels": labels})
    rng.shuffle(feeds)
    return {"streamers": machines, "streams": feeds}


def zoned(streamers, streams, seed=0, zones=3):
    """Standbys, backups and disks that differ, with most machines in the first zone, so that its share runs short."""
    rng = random.Random(seed)
    cluster = flat(streamers, streams, seed)
    for machine in cluster["streamers"]:
        gb = rng.choice((100, 400, 1200)) * streams // streamers
        zone = f"zone-{rng.choice((0, rng.randrange(zones)))}"
        machine |= {"zone": zone, "limits": {}, "status": {"archive_disks": 1, "archive_gb": gb}}
    for stream in cluster["streams"]:
        dvr = {"retention": rng.choice(("1d", "7d", "30d")), "backups": rng.randrange(2)}
        stream |= {"bitrate_kbps": rng.randrange(500, 8000), "standby": rng.random() < 0.5, "dvr": dvr}
    return cluster


def _labels(rng, required):
    forms = rng.choices(("", "required_", "preferred_"), (6, required, 2), k=len(WORDS))
    return [form + word for form, word in zip(forms, WORDS, strict=True) if rng.random() < 0.5]


def _connection(rng):
    return rng.choices(("online", "signal_lost", "offline"), (6, 1, 1))[0]


def _streamer(rng, name):
    limits = {"streams": rng.choice((0, 2, 4, 8, 20)), "network_kbps": rng.choice((20_000, 60_000)), "dvr_percent": 70}
    machine = {
        "name": name,
        "kind": rng.choices(("streamer", "dvr", "edge"), (8, 1, 1))[0],
        "namespace": rng.choice(("", "", "", "east")),
        "labels": _labels(rng, 0.4),
        "approved": rng.random() < 0.95,
        "cordoned": rng.random() < 0.05,
        "limits": {key: value for key, value in limits.items() if rng.random() < 0.5},
        "status": {
            "connection": _connection(rng),
            "gpus": int(rng.random() < 0.4),
            "archive_disks": int(rng.random() < 0.8),
        },
    }
    machine["status"] |= _load(rng) | {"archives": [], "running": {}}
    return machine | ({"private_url": f"rtsp://127.0.0.1:9/{name}"} if rng.random() < 0.8 else {})


def _load(rng):
    network = rng.choice((0, 5000, 15_000, 30_000, 70_000))
    return {
        "cpu_percent": rng.choice((5, 20, 50, 85, 97)),
        "network_kbps": network,
        "dvr_percent": rng.choice((0, 30, 75, 95)),
    }


def _stream(rng, name):
    stream = {
        "name": name,
        "namespace": rng.choice(("", "", "", "east")),
        "labels": _labels(rng, 2),
        "sources": [f"rtsp://127.0.0.1:9/{name}"] * (rng.random() < 0.95),
        "disabled": rng.random() < 0.07,
        "priority": rng.choice((0, 0, 0, 5)),
        "bitrate_kbps": rng.choice((1000, 2500, 4000, 9000)),
    }
    if rng.random() < 0.25:
        stream["transcode"] = {"device": rng.choice(("cpu", "gpu"))}
    if rng.random() < 0.6:
        stream["dvr"] = {"retention": "3d", "backups": rng.choice((0, 0, 1, 2))}
    return stream


def small(rng):
    """A small cluster in which every rule has a chance to matter."""
    return {
        "streamers": [_streamer(rng, f"node-{i}") for i in range(rng.randint(2, 12))],
        "streams": [_stream(rng, f"cam-{i}") for i in range(rng.randint(3, 30))],
    }


def scatter_choices(rng, cluster, share=1.0):
    """Give this share of the machines a new zone, disk size and agent, and of the streams a standby or none."""
    for machine in cluster["streamers"]:
        if rng.random() < share:
            machine["zone"] = rng.choice(("", "north", "north", "south", "west"))
            machine["status"] |= {"archive_gb": rng.choice((0, 100, 400, 2000)), "knows_standby": rng.random() < 0.85}
    for stream in cluster["streams"]:
        if rng.random() < share:
            stream["standby"] = rng.random() < 0.5
            if "dvr" in stream:
                stream["dvr"] = stream["dvr"] | {"retention": rng.choice(("1d", "3d", "10d"))}
    return cluster


def disturb(rng, cluster):
    """Let some machines report what they now run and record, then change a few things."""
    recording = {s["name"] for s in cluster["streams"] if "dvr" in s}
    for machine in cluster["streamers"]:
        status = machine["status"]
        if status["connection"] == "online" and rng.random() < 0.7:
            mine = [a for a in cluster["assignments"] if a["streamer"] == machine["name"] and a["role"] in COUNTED]
            status["running"] = {a["stream"]: a["role"] for a in mine}
            written = status["running"].keys() & recording if status["archive_disks"] else set()
            status["archives"] = sorted(written | {name for name in status["archives"] if rng.random() < 0.9})
    for _ in range(rng.randint(1, 4)):
        kind, make = rng.choice((("streamers", _streamer), ("streamers", _streamer), ("streams", _stream)))
        items, roll = cluster[kind], rng.random()
        if roll < 0.15 or not items:
            items.append(make(rng, f"{kind[:-1]}-{rng.randrange(10**9)}"))
            continue
        item = rng.choice(items)
        if roll < 0.25:
            items.remove(item)
        elif kind == "streamers" and roll < 0.5:
            item["status"]["connection"] = rng.choice(("online", "signal_lost", "offline"))
        elif kind == "streamers" and roll < 0.65:
            item["status"] |= _load(rng)
        else:
            fresh = make(rng, item["name"])
            for field in rng.sample(sorted((fresh.keys() | item.keys()) - {"name", "status"}), 2):
                item.pop(field, None)
                item |= {field: fresh[field]} if field in fresh else {}


if __name__ == "__main__":
    make = {"flat": flat, "mixed": mixed, "tight": tight, "zoned": zoned}[sys.argv[1]]
    json.dump(make(*map(int, sys.argv[2:])), sys.stdout)
