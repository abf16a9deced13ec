"""What the configs and the locations say of a stream with a standby."""

from datetime import UTC, datetime

import pytest

from headend.access.keyring import Keyring
from headend.access.redaction import redacted
from headend.client.config import Config
from headend.renderer import locating
from headend.renderer.clients import Clients
from headend.rpc.refusal import RefusalError
from headend.v1.clients_pb2 import CLIENT_PURPOSE_LIVE, CLIENT_PURPOSE_PUBLISH, LocateClientRequest
from headend.v1.health_pb2 import HEALTH_STATE_LIVE
from headend.v1.layout_pb2 import ROLE_INGEST, ROLE_STANDBY
from tests.renderer.records import WEEK_OF_DVR, cluster, endpoints, handover, layout, merged, stream, streamer
from tests.renderer.rig import open_topics, running_renderer
from tests.renderer.test_entries import WEEK, cam, rendered
from tests.renderer.test_service import watch, whole
from tests.support.waiting import eventually

KINDS = {"e": "KIND_EDGE", "f": "KIND_EDGE", "r": "KIND_DVR"}
ROLES = {"a": "ingest", "b": "standby", "c": "dvr_backup", "e": "edge"}


def machine(name, role="", state="LIVE", *, connection="ONLINE", knows=True, **more):
    told = {
        "endpoints": endpoints(name),
        "connection": f"CONNECTION_{connection}",
        "hardware": {"archive_disks": 1, "knows_standby": knows},
    }
    if role:
        entry = {"name": "cam", "role": f"ROLE_{role.upper()}", "state": f"STREAM_STATE_{state}"}
        told["streams"] = {"entries": [entry]}
    return streamer(name, told=told, private_url="", kind=KINDS.get(name, "KIND_STREAMER"), **more)


def fleet_with(*machines, roles=ROLES, **settings):
    settings = {"standby": True, "dvr": WEEK_OF_DVR} | settings
    everything = merged(cluster(), stream("cam", **settings), *map(machine, "abcde"), *machines)
    return rendered(everything, layout("cam", **roles))


def offered(fleet, holder):
    config = cam(fleet, holder)
    return config.ingest.streamer, config.standby.streamer


def test_a_standby_is_told_all_that_the_ingest_is_and_writes_only_when_it_stands_in():
    fleet = fleet_with(sources=["publish://"], transcode={"height": 360}, private=True)
    ingest, standby = cam(fleet, "a"), cam(fleet, "b")

    assert (standby.role, standby.record, standby.record_when_standing_in) == (ROLE_STANDBY, False, True)
    assert standby.ingest.rtsp_url == "rtsp://a:1"
    assert (standby.retention, standby.serve_archive) == (WEEK, True)
    assert standby.publish_key
    assert standby.play_token
    for field in ("role", "record", "record_when_standing_in", "ingest", "archive_peers"):
        ingest.ClearField(field)
        standby.ClearField(field)
    assert standby == ingest


def test_those_who_pull_are_told_of_both_and_read_the_standbys_archive():
    fleet = fleet_with(transcode={"renditions": [{"height": 360, "video_kbps": 700}]})

    for holder in "ce":
        assert offered(fleet, holder) == ("a", "b")
        assert "b" in [peer.streamer for peer in cam(fleet, holder).archive_peers]
    peer = cam(fleet, "e").standby
    assert (peer.rtsp_url, peer.hls_url, peer.archive_url) == ("rtsp://b:1", "http://b:2", "http://b:5")
    assert [peer.streamer for peer in locating.locate_archive(*fleet.stream("cam")).peers] == [*"acb"]


def test_beside_a_recorder_a_standby_does_not_write_but_serves_and_ages_what_it_once_wrote():
    fleet = fleet_with(machine("r", "dvr_record"), roles={"a": "ingest", "b": "standby", "r": "dvr_record"})
    config = cam(fleet, "b")
    assert (config.record_when_standing_in, config.serve_archive, config.HasField("retention")) == (False,) * 3

    rendered(machine("b", archives=["cam"]), {}, fleet)
    config = cam(fleet, "b")
    assert (config.record_when_standing_in, config.serve_archive, config.retention) == (False, True, WEEK)
    assert [peer.streamer for peer in cam(fleet, "r").archive_peers] == ["b"]


def test_a_promotion_changes_no_key_and_the_edges_go_on_expecting_a_standby():
    fleet = fleet_with(sources=["publish://"], private=True)
    before = cam(fleet, "b")
    rendered({}, layout("cam", b="ingest", c="dvr_backup", e="edge"), fleet)
    after = cam(fleet, "b")

    assert (after.role, after.record) == (ROLE_INGEST, True)
    for field in ("sources", "publish_key", "peer_key", "play_token", "archive_key", "link_keys", "standby_wanted"):
        assert getattr(after, field) == getattr(before, field)
    assert offered(fleet, "e") == ("b", "")
    assert cam(fleet, "e").standby_wanted


@pytest.mark.parametrize(
    ("roles", "move", "told"),
    [
        ({"b": "ingest", "d": "standby"}, handover("ingest", "a", "b"), ("a", "d")),
        ({"b": "ingest", "d": "standby"}, handover("ingest", "a", "b", turning=True), ("b", "d")),
        ({"b": "ingest", "a": "standby"}, handover("ingest", "a", "b", turning=True), ("b", "")),
        ({"a": "ingest", "d": "standby"}, handover("standby", "b", "d"), ("a", "b")),
        ({"a": "ingest", "d": "standby"}, handover("standby", "b", "d", turning=True), ("a", "d")),
    ],
)
def test_the_old_side_of_a_handover_runs_on_and_is_offered_until_it_turns(roles, move, told):
    fleet = rendered({}, layout("cam", e="edge", handovers=[move], **roles), fleet_with())

    assert offered(fleet, "e") == told
    assert cam(fleet, move["from_streamer"]).sources


def test_a_downgraded_agent_loses_the_role_before_the_layout_changes_and_an_upgraded_one_gets_it_back():
    fleet = fleet_with()
    versions = [fleet.config(holder).version for holder in "abce"]

    rendered(machine("b", knows=False), {}, fleet)
    assert (cam(fleet, "b"), offered(fleet, "e")) == (None, ("a", ""))
    assert [peer.streamer for peer in cam(fleet, "a").archive_peers] == ["c"]

    rendered(machine("b"), {}, fleet)
    assert [fleet.config(holder).version for holder in "abce"] == versions


def test_turning_the_standby_off_leaves_no_trace_of_it_even_before_the_layout_follows():
    plain = fleet_with(roles={"a": "ingest", "c": "dvr_backup", "e": "edge"}, standby=None)
    fleet = rendered(stream("cam", dvr=WEEK_OF_DVR, standby=False), {}, fleet_with())

    for holder in "abce":
        assert fleet.config(holder).entries == plain.config(holder).entries


async def test_a_watch_that_does_not_know_the_role_never_sees_it_whatever_was_reported(tmp_path):
    async with open_topics(tmp_path / "log") as topics, running_renderer(topics.log) as renderer:
        settings = merged(stream("cam", standby=True), stream("plain"), *map(machine, "ab"))
        await topics.write(settings, merged(layout("cam", a="ingest", b="standby"), layout("plain", b="ingest")))
        await eventually(lambda: renderer.health().ready)

        async def resumed(config, **request):
            call = watch(renderer.stub, "b", version=config.version, min_revision=topics.revision, **request)
            try:
                return config.updated(await whole(call)).config
            finally:
                call.cancel()

        whole_config, partial = await resumed(Config(), knows_standby=True), await resumed(Config())
        assert (sorted(whole_config.streams), sorted(partial.streams)) == (["cam", "plain"], ["plain"])
        assert sorted((await resumed(whole_config)).streams) == ["plain"]
        assert await resumed(partial, knows_standby=True) == whole_config

        call = watch(renderer.stub, "b")
        await whole(call)
        await topics.write(stream("cam", standby=True, sources=["publish://"]), {})
        assert [config.name for chunk in await whole(call) for config in chunk.streams] == []
        call.cancel()


def located(fleet, purpose, **request):
    request = LocateClientRequest(name="cam", purpose=purpose, **request)
    return Clients(fleet, Keyring(), lambda: 0).locate(request, datetime.now(UTC))


@pytest.mark.parametrize(
    "ingest",
    [machine("a", "ingest", connection="SIGNAL_LOST"), machine("a", "ingest", "FAILING")],
    ids=["dead", "stalled"],
)
def test_viewers_go_to_a_standby_that_stands_in_or_to_an_edge_that_can_turn_to_it(ingest):
    fleet = fleet_with(machine("a", "ingest"), machine("b", "standby"), roles={"a": "ingest", "b": "standby"})
    assert located(fleet, CLIENT_PURPOSE_LIVE).streamer == "a"

    place = located(rendered(ingest, {}, fleet), CLIENT_PURPOSE_LIVE)
    assert (place.streamer, place.stream.state) == ("b", HEALTH_STATE_LIVE)

    rendered(machine("e", knows=False), layout("cam", a="ingest", b="standby", e="edge"), fleet)
    assert located(fleet, CLIENT_PURPOSE_LIVE).streamer == "b"
    assert located(rendered(machine("e"), {}, fleet), CLIENT_PURPOSE_LIVE).streamer == "e"


def test_no_viewer_is_sent_to_a_standby_that_has_no_video():
    machines = machine("a", "ingest", connection="SIGNAL_LOST"), machine("b", "standby", "FAILING")
    with pytest.raises(RefusalError, match="runs on no streamer that is online"):
        located(fleet_with(*machines, roles={"a": "ingest", "b": "standby"}), CLIENT_PURPOSE_LIVE)


def test_an_encoder_is_given_both_addresses_and_a_reader_neither_key():
    fleet = fleet_with(sources=["publish://"], transcode={"height": 360})
    first = locating.locate_encoder(*fleet.stream("cam"))

    assert (first.rtmp_url, first.standby.rtmp_url) == ("rtmp://a:3/cam/_in", "rtmp://b:3/cam/_in")
    assert first.publish_key == first.standby.publish_key == cam(fleet, "b").publish_key
    assert first.publish_key not in str(redacted("/headend.v1.RendererService/LocateStream", first))

    alone = locating.locate_encoder(*rendered(machine("a", connection="SIGNAL_LOST"), {}, fleet).stream("cam"))
    assert (alone.streamer, alone.HasField("standby")) == ("b", False)


@pytest.mark.parametrize(
    ("ingest", "standby", "places"),
    [("STARTING", "STARTING", "ab"), ("LIVE", "LIVE", "ab"), ("LIVE", "STARTING", "bb"), ("FAILING", "LIVE", "aa")],
)
def test_an_output_that_connects_goes_where_the_other_is_not(ingest, standby, places):
    fleet = fleet_with(machine("a", "ingest", ingest), machine("b", "standby", standby), sources=["publish://"])

    assert [located(fleet, CLIENT_PURPOSE_PUBLISH, second_output=n == 2).streamer for n in (1, 2)] == [*places]
