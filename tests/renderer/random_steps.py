"""Seeded steps in which every input of an entry has a chance to matter."""

from headend.v1.events_pb2 import ClusterRecord, HoldRecord, StreamRecord
from headend.v1.layout_pb2 import StreamLayout
from tests.renderer.records import handover, layout, merged, streamer

# Some names occur within others, and within the streamers'.
STREAMS = ["cam/1", "cam/2", "cam/3", "cam/10", "a", "b", "1", "x" * 150]
STREAMERS = ["a", "b", "c", "d", "e", "f1"]
ROLES = ["ingest", "standby", "dvr_record", "dvr_backup", "edge", "edge", "edge", "dvr_parts", "dvr_cleanup"]
GARBAGE = [b"\xff", b"\x78\x01"]


def some(rng, share, **fields):
    return {name: value for name, value in fields.items() if rng.random() < share}


def _versions(rng):
    return some(rng, 0.5, current=rng.randrange(3), next=4, expiring=[{"version": rng.randrange(3)}])


def _stream(rng, name):
    sources = [[], ["publish://"], ["rtsp://ü/" + "y" * rng.choice([1, 120, 3_000]), "publish://"]]
    settings = some(
        rng,
        rng.choice([0, 0.3]),
        sources=rng.choice(sources),
        title=rng.choice(["Tür", "Lobby", "z" * 200]),
        labels=["dc1", "required_gpu"],
        bitrate_kbps=rng.randrange(1, 20_000),
        namespace="east",
        priority=rng.randrange(-1, 2),
        transcode=some(rng, 0.5, height=720, renditions=[{"height": 360, "video_kbps": rng.randrange(2)}]),
        source_options=some(rng, 0.5, referer="r", program=0),
        play_token="tök",
        publish_key="own",
        private=True,
    )
    dvr = some(rng, 0.6, retention={"seconds": rng.randrange(3)}, backups=1, when_full="WHEN_FULL_OVERWRITE")
    settings |= some(rng, 0.5, dvr=dvr) | some(rng, 0.4, standby=True)
    rest = some(
        rng,
        0.5,
        recording_stop_time={"seconds": rng.randrange(9)},
        earlier_retentions=[{"retention": {"seconds": rng.randrange(5), "nanos": 5_000}}],
        key_versions=some(rng, 0.5, first=rng.randrange(3), archive=_versions(rng), publish=_versions(rng)),
    )
    return StreamRecord(stream={"name": name, "sources": [f"rtsp://{rng.randrange(2)}/{name}"], **settings}, **rest)


def _gone(rng, name):
    renamed = some(rng, 0.6, renamed_to=rng.choice([other for other in STREAMS if other != name]))
    versions = some(rng, 0.5, key_versions={"first": 7, "archive": _versions(rng)})
    return StreamRecord(stream={"name": name}, delete_time={"seconds": rng.randrange(1, 9)}, **renamed, **versions)


def _streamer(rng, name):
    live = [{"name": each, "role": "ROLE_DVR_RECORD", "state": "STREAM_STATE_LIVE"} for each in rng.sample(STREAMS, 3)]
    told = {"hardware": {"archive_disks": rng.randrange(3), "knows_standby": rng.random() < 0.8}}
    told |= some(rng, 0.6, streams={"entries": live}, endpoints={"hls_url": "http://h:2", "archive_url": "http://h:5"})
    settings = some(
        rng,
        0.25,
        namespace="east",
        approved=False,
        draining=True,
        private_url="",
        limits={"dvr_percent": rng.choice([0, 50])},
        cleanup_approve_time={"seconds": 5},
        create_time={"seconds": 4},
    )
    kind = rng.choice(["KIND_STREAMER", "KIND_STREAMER", "KIND_DVR", "KIND_EDGE"])
    told |= some(rng, 0.1, connection="CONNECTION_OFFLINE")
    return streamer(name, kind=kind, archives=rng.sample(STREAMS, rng.randrange(5)), told=told, **settings)


def _setting(rng):
    name, machine = rng.choice(STREAMS), rng.choice(STREAMERS)
    kind = rng.choices(["stream", "gone", "streamer", "cluster", "hold", "removal"], [10, 2, 8, 1, 1, 2])[0]
    if kind == "streamer":
        return _streamer(rng, machine)
    if kind == "removal":
        key = rng.choice([f"stream/{name}", f"streamer/{machine}", f"hold/{name}/h"])
        return {key: rng.choice([None, None, *GARBAGE])}
    if kind == "cluster":
        rest = some(rng, 0.3, restore_time={"seconds": rng.choice([3, 7])}, link_key=_versions(rng))
        return {"cluster": ClusterRecord(secret=rng.choice([b"one", b"two"]), **rest).SerializeToString()}
    if kind == "hold":
        hold = {"id": "h", "start_time": {"seconds": 1}, "end_time": {"seconds": rng.randrange(2, 4)}}
        return {f"hold/{name}/h": HoldRecord(hold=hold).SerializeToString()}
    return {f"stream/{name}": (_stream if kind == "stream" else _gone)(rng, name).SerializeToString()}


def _layouts(rng, before):
    """One layout for up to three streams, or a change of one stream's edges alone."""
    names = rng.sample(STREAMS, rng.randint(1, 3))
    key = f"stream/{names[0]}"
    if rng.random() < 0.1:
        return {key: rng.choice([None, None, *GARBAGE])}
    if rng.random() < 0.3 and before.get(key) not in (None, *GARBAGE):
        message = StreamLayout.FromString(before[key])
        edge = rng.choice(STREAMERS)
        if others := [index for index, each in enumerate(message.assignments) if each.streamer == edge]:
            del message.assignments[others[0]]
        else:
            message.assignments.add(stream=names[0], streamer=edge, role="ROLE_EDGE")
        return {key: message.SerializeToString()}
    roles = ["ingest"] * (rng.random() < 0.7) + rng.sample(ROLES[1:], rng.choice([0, 0, 2, 4, 5]))
    held, at = dict(zip(rng.sample(STREAMERS, 6), roles, strict=False)), rng.randrange(1, 9)
    moves = [handover(rng.choice(ROLES[:4]), rng.choice(STREAMERS), "", rng.random() < 0.5)] * (rng.random() < 0.2)
    return merged(*(layout(name, at=at, handovers=moves, **held) for name in names))


def random_steps(rng, count):
    """Yields the settings and the layouts of each step, and whether it is a whole state."""
    settings, layouts = {}, {}
    for _ in range(count):
        new_settings = merged(*(_setting(rng) for _ in range(rng.randrange(4))))
        new_layouts = merged(*(_layouts(rng, layouts) for _ in range(rng.randrange(3))))
        settings |= new_settings
        layouts |= new_layouts
        if rng.random() < 0.05:
            yield *({k: v for k, v in values.items() if v is not None} for values in (settings, layouts)), True
        else:
            yield new_settings, new_layouts, False
