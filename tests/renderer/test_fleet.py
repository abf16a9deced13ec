import hashlib
import random
from datetime import timedelta

import pytest

from headend.renderer import config as config_module
from headend.renderer import fleet as fleet_module
from headend.renderer import layouts as layouts_module
from headend.renderer import records as records_module
from headend.renderer.fleet import Fleet
from headend.renderer.pairing import Step
from headend.v1.renderer_pb2 import WatchConfigResponse
from tests.renderer import random_steps
from tests.renderer.records import WEEK_OF_DVR, cluster, deleted, handover, layout, merged, stream, streamer

STREAMS = [f"cam/{n}" for n in range(8)]
STREAMERS = "abcdef"


def applied(settings, layouts, fleet=None, whole=False):
    fleet = fleet or Fleet(timedelta(days=1))
    list(fleet.apply(Step(settings, layouts, "one", 1, whole)))
    for name in fleet.machines:
        fleet.config(name)
    return fleet


def random_settings(rng):
    name, machine, namespace = rng.choice(STREAMS), rng.choice(STREAMERS), rng.choice(["", "east"])
    status = {"archives": rng.sample(STREAMS, rng.randrange(5)), "reported": rng.choice(["", "rtsp://own"])}
    kind, url = rng.choice(["KIND_STREAMER", "KIND_DVR", "KIND_EDGE"]), rng.choice(["", f"rtsp://{machine}"])
    status["cleanup_approve_time"] = {"seconds": rng.choice([0, 5])}
    live = [{"name": each, "role": "ROLE_DVR_RECORD", "state": "STREAM_STATE_LIVE"} for each in rng.sample(STREAMS, 4)]
    status["told"] = {"hardware": {"archive_disks": rng.randrange(3)}, "streams": {"entries": live}}
    choices = {
        1.5: cluster(rng.choice([b"one", b"two"]), rng.choice([None, 3, 7])),
        5: stream(name, namespace=namespace, dvr={"retention": {"seconds": rng.randrange(1, 3)}}),
        3: stream(name, namespace=namespace, stopped=rng.randrange(1, 3), sources=rng.choice([[], ["publish://"]])),
        2: rng.choice([deleted(name, rng.randrange(1, 9)), {f"stream/{name}": None}]),
        8: streamer(machine, kind=kind, namespace=namespace, approved=rng.random() < 0.8, private_url=url, **status),
        1: {f"streamer/{machine}": None},
    }
    return rng.choices(list(choices.values()), list(choices))[0]


def random_layout(rng):
    name = rng.choice(STREAMS)
    roles = ["ingest", "dvr_record", "dvr_backup", "edge", "edge", "dvr_parts", "dvr_cleanup"]
    held = dict(zip(rng.sample(STREAMERS, 6), rng.sample(roles, rng.randrange(7)), strict=False))
    moves = [handover(rng.choice(roles[:3]), rng.choice(STREAMERS), "", rng.random() < 0.5)] * rng.randrange(2)
    return layout(name, at=rng.randrange(1, 9), handovers=moves, **held) if held else {f"stream/{name}": None}


def shuffled(rng, values):
    live = [item for item in values.items() if item[1] is not None]
    return dict(rng.sample(live, len(live)))


def state(fleet):
    return {s: (dict(fleet.config(s).entries), fleet.config(s).version, fleet.knows(s)) for s in STREAMERS}


@pytest.mark.parametrize("seed", range(12))
def test_rendering_step_by_step_equals_rendering_from_scratch_and_every_client_converges(seed):
    rng, fleet, settings, layouts = random.Random(seed), applied({}, {}), {}, {}
    clients = dict.fromkeys(STREAMERS, ("", {}))
    for _ in range(100):
        new_settings = merged(*(random_settings(rng) for _ in range(rng.randrange(4))))
        new_layouts = merged(*(random_layout(rng) for _ in range(rng.randrange(3))))
        settings |= new_settings
        layouts |= new_layouts
        before = state(fleet)
        unrendered = {s for s in STREAMERS if not fleet.is_rendered(s)}
        if rng.random() < 0.1:
            applied(shuffled(rng, settings), shuffled(rng, layouts), fleet, whole=True)
        else:
            applied(new_settings, new_layouts, fleet)
        assert state(fleet) == state(applied(shuffled(rng, settings), shuffled(rng, layouts)))
        differing = {s for s in STREAMERS if before[s][1] != fleet.config(s).version}
        assert differing <= set(fleet.changed) <= differing | unrendered
        if "cluster" not in new_settings:
            assert differing == {s for s in STREAMERS if before[s][0] != fleet.config(s).entries}

        holder = rng.choice(STREAMERS)
        version, held = clients[holder]
        update = fleet.config(holder).since(version)
        held = {} if update.snapshot else {name: held[name] for name in held.keys() - update.removed}
        held |= {WatchConfigResponse.FromString(entry).streams[0].name: entry for entry in update.entries}
        assert held == fleet.config(holder).entries
        clients[holder] = update.version, held


def test_every_entry_is_as_the_library_serializes_it_and_no_version_differs_from_those_given_out():
    """A version that changed in an upgrade would send every streamer its whole config again."""
    digest = hashlib.sha256()
    for seed in range(8):
        fleet = applied({}, {})
        for settings, layouts, whole in random_steps.random_steps(random.Random(seed), 100):
            applied(settings, layouts, fleet, whole)
            for config in map(fleet.config, random_steps.STREAMERS):
                digest.update(config.version.encode())
                for entry in config.entries.values():
                    assert WatchConfigResponse.FromString(entry).SerializeToString() == entry
    # Made by a renderer that built each entry as a message. It changes with `random_steps`, or with what configs hold.
    assert digest.hexdigest()[:16] == "74abea1976d91a7b"


@pytest.mark.parametrize("seed", range(8))
def test_a_config_is_the_same_whenever_it_is_first_asked_for_and_however_its_layouts_are_parsed(seed, monkeypatch):
    rng, eager, lazy = random.Random(seed), applied({}, {}), Fleet(timedelta(days=1))
    for settings, layouts, whole in random_steps.random_steps(random.Random(seed + 100), 100):
        with monkeypatch.context() as patch:
            patch.setattr(layouts_module, "MAX_PATTERN_BYTES", 0)
            applied(settings, layouts, eager, whole)
        list(lazy.apply(Step(settings, layouts, "one", 1, whole)))
        for name in random_steps.STREAMERS:
            config = eager.config(name)
            assert {s: entry for s in random_steps.STREAMS if (entry := lazy.entry(name, s))} == config.entries
            if rng.random() < 0.02:
                assert (lazy.config(name).entries, lazy.config(name).version) == (config.entries, config.version)


def counted(monkeypatch, module, function, which=0):
    real, calls = getattr(module, function), []
    monkeypatch.setattr(module, function, lambda *given: calls.append(given[which]) or real(*given))
    return calls


def test_a_replay_parses_no_stream_and_a_replica_renders_only_what_its_streamers_hold(monkeypatch):
    names = {holder: [f"{holder}/{n}" for n in range(10, 30)] for holder in "ab"}
    settings = merged(*map(streamer, "ab"), *map(stream, names["a"] + names["b"]))
    layouts = merged(*(layout(name, **{holder: "ingest"}) for holder in "ab" for name in names[holder]))
    streams, plans = (counted(monkeypatch, module, "parse_record", 1) for module in (records_module, layouts_module))
    fleet = Fleet(timedelta(days=1))
    list(fleet.apply(Step(settings, layouts, "one", 1, whole=True)))
    assert (streams, plans) == ([], ["a/10", "b/10"])
    assert list(fleet.config("a").entries) == streams == names["a"]

    renders = counted(monkeypatch, fleet_module, "render")
    list(fleet.apply(Step(stream("a/10", play_token="t") | stream("b/10", play_token="t"), {}, "one", 2)))
    assert (renders, set(fleet.changed)) == (["a/10"], {"a", "b"})


def test_a_streams_edge_entry_is_rendered_and_hashed_once_for_all_its_edges(monkeypatch):
    fleet, edges = applied(merged(*map(streamer, "abcde")), {}), dict.fromkeys("abcd", "edge")
    renders, hashes = counted(monkeypatch, fleet_module, "render"), counted(monkeypatch, config_module.Edit, "add", 1)
    applied(stream("cam"), layout("cam", x="ingest", **edges), fleet)
    assert (renders, hashes) == (["cam"], ["cam"])
    applied({}, layout("cam", x="ingest", e="edge", **edges), fleet)
    assert (renders, list(fleet.changed)) == (["cam"], ["e"])

    renders.clear()
    hashes.clear()
    replayed = applied(merged(stream("cam"), *map(streamer, "abcd")), layout("cam", x="ingest", **edges), whole=True)
    assert (renders, hashes, replayed.config("d").version) == (["cam"], ["cam"], fleet.config("e").version)


def test_the_edges_that_have_a_stream_are_found_with_one_render_at_most(monkeypatch):
    fleet, edges = Fleet(timedelta(days=1)), dict.fromkeys("abcd", "edge")
    layouts = merged(layout("cam", x="ingest", **edges), layout("unfed", **edges))
    list(fleet.apply(Step(merged(stream("cam"), stream("unfed"), *map(streamer, edges)), layouts, "one", 1, True)))
    renders = counted(monkeypatch, fleet_module, "render")
    for rendered, expected in (("", ["cam", "unfed"]), ("b", ["cam", "unfed"]), ("acd", [])):
        list(map(fleet.config, rendered))
        renders.clear()
        assert (fleet.edges_with_entry("cam"), fleet.edges_with_entry("unfed")) == (set(edges), set())
        assert renders == expected


def test_an_archive_peer_that_has_no_entry_itself_is_still_named_at_its_new_address():
    settings = merged(stream("cam", dvr=WEEK_OF_DVR, private=True), streamer("a"), streamer("p"))  # and no secret
    fleet = applied(settings, layout("cam", a="ingest", p="dvr_parts"))
    applied(streamer("a", private_url="rtsp://new"), {}, fleet)
    assert not fleet.config("a").entries
    assert b"rtsp://new" in fleet.config("p").entries["cam"]


def test_a_streamers_change_renders_only_the_streams_that_it_touches(monkeypatch):
    fleet = applied(
        merged(stream("x", dvr=WEEK_OF_DVR), stream("y"), stream("z"), *map(streamer, "abe")),
        merged(layout("x", a="ingest", e="edge"), layout("y", a="ingest"), layout("z", b="ingest", e="edge")),
    )
    real, names = fleet_module.render, []
    monkeypatch.setattr(fleet_module, "render", lambda name, *rest: names.append(name) or real(name, *rest))
    for change, touched in [
        (streamer("a", cpu=50), []),
        (streamer("e", private_url="rtsp://new"), []),
        (streamer("a", archives=["y", "z"]), ["y"]),
        (streamer("b", private_url="rtsp://new"), ["z"]),
        (streamer("d", kind="KIND_DVR"), ["x"]),
        (streamer("d2", kind="KIND_DVR"), []),
    ]:
        names.clear()
        applied(change, {}, fleet)
        assert names == touched


def test_a_large_step_pauses_and_shows_nothing_until_its_end():
    fleet, names = applied(streamer("a"), {}), [f"cam{n}" for n in range(3_000)]
    step = Step(merged(*map(stream, names)), merged(*(layout(name, a="ingest") for name in names)), "one", 2)
    seen = [(len(fleet.config("a").entries), fleet.revision) for _ in fleet.apply(step)]
    assert len(seen) > 2
    assert set(seen) == {(0, 1)}
    assert (len(fleet.config("a").entries), fleet.revision) == (3_000, 2)


def test_edges_share_one_entry_also_with_one_that_joins_later():
    fleet = applied(merged(stream("cam"), *map(streamer, "def")), layout("cam", a="ingest", e="edge", f="edge"))
    applied({}, layout("cam", a="ingest", d="edge", e="edge", f="edge"), fleet)
    assert len({id(fleet.config(edge).entries["cam"]) for edge in "def"}) == 1


def test_the_history_forgets_versions_past_its_steps_and_past_its_size():
    fleet, versions = applied({}, layout("cam", a="ingest")), []
    for n in range(config_module.MAX_HISTORY_STEPS + 2):
        versions.append(applied(stream("cam", play_token=str(n)), {}, fleet).config("a").version)
    assert [fleet.config("a").since(version).snapshot for version in versions[:2]] == [True, False]

    names = [f"cam{n}" for n in range(config_module.MIN_HISTORY_NAMES + 1)]
    applied(merged(*map(stream, names)), merged(*(layout(name, a="ingest") for name in names)), fleet)
    full = fleet.config("a").version
    applied(merged(*(stream(name, play_token="t") for name in names)), {}, fleet)
    assert [fleet.config("a").since(version).snapshot for version in (versions[-1], full)] == [True, False]
