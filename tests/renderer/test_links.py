"""What streamers are told of links and private streams, and the links that the renderer makes."""

from datetime import UTC, datetime, timedelta

import pytest

from headend.agent.control.wire import desired_stream_from_proto
from headend.agent.reconcile import access
from headend.links import Scope, signing_key
from headend.renderer import links
from headend.renderer.keys import Keys
from headend.rpc.refusal import RefusalError
from headend.v1.events_pb2 import StreamRecord
from headend.v1.renderer_pb2 import CreateLinkRequest
from headend.v1.stream_pb2 import Stream
from tests.renderer.records import WEEK_OF_DVR, cluster, deleted, layout, merged, stream, streamer
from tests.renderer.test_entries import cam, rendered
from tests.renderer.test_holds import fleet_with, hold

SECRET, NOW = b"the secret", datetime(2030, 1, 1, tzinfo=UTC)


def link(**request):
    return links.create_link(CreateLinkRequest(name="cam", **request), Keys(SECRET), "https://tv.test", NOW)


def fleet(*records, **settings):
    machines = merged(*map(streamer, "ae"), streamer("r", kind="KIND_DVR"))
    roles = layout("cam", a="ingest", e="edge", r="dvr_record")
    return rendered(merged(*records, stream("cam", **settings), machines), roles)


def refused(config, token, wanted=Scope.LIVE):
    return access.viewer_refusal(desired_stream_from_proto(config, None), token, wanted, NOW) is not None


def test_a_private_stream_is_closed_by_a_play_token_that_a_released_agent_knows_and_a_link_opens_it():
    configs = [cam(fleet(cluster(), private=True, dvr=WEEK_OF_DVR), name) for name in "aer"]
    assert len(configs[0].play_token) == 24
    assert configs[0].play_token == configs[1].play_token != configs[0].peer_key
    for config in configs:
        assert config.link_keys == [signing_key(SECRET).public]
        assert (refused(config, ""), refused(config, link().token)) == (True, False)


def test_the_play_token_of_a_private_stream_opens_live_video_and_not_the_archive():
    edge = cam(fleet(cluster(), private=True, play_token="t", dvr=WEEK_OF_DVR), "e")
    assert (refused(edge, "t"), refused(edge, "t", Scope.ARCHIVE)) == (False, True)


def test_the_archive_of_an_open_stream_needs_a_link():
    edge = cam(fleet(cluster(), dvr=WEEK_OF_DVR), "e")
    tokens = ("", link().token, link(archive=True).token)
    assert [refused(edge, token, Scope.ARCHIVE) for token in tokens] == [True, True, False]


def test_a_private_stream_does_not_run_without_a_secret_to_guard_it():
    assert [cam(fleet(private=True), name) for name in "ae"] == [None, None]


def test_a_stranger_cannot_tell_a_private_stream_from_none():
    for token in ("", "guess", link().token):
        private, absent = (
            links.viewer_refusal("x", found, Keys(SECRET), token, Scope.LIVE, NOW)
            for found in (Stream(name="x", private=True), None)
        )
        assert private == absent is not None


def test_a_streamer_tells_the_holder_of_another_streams_link_nothing_of_a_private_stream():
    private = desired_stream_from_proto(cam(fleet(cluster(), private=True, dvr=WEEK_OF_DVR), "e"), None)
    other = links.create_link(CreateLinkRequest(name="other"), Keys(SECRET), "", NOW).token
    forged = links.create_link(CreateLinkRequest(name="cam"), Keys(b"a guess"), "", NOW).token
    for token in ("", "guess", other, forged):
        for wanted in Scope:
            here, absent = (access.viewer_refusal(found, token, wanted, NOW) for found in (private, None))
            assert here == absent is not None


def test_no_link_opens_the_held_archive_of_a_name_that_no_stream_has():
    former = StreamRecord(stream={"name": "cam"}, delete_time={"seconds": 5}, renamed_to="door")
    renamed = {"stream/cam": former.SerializeToString()}
    for record, opens in [
        (stream("cam", dvr=WEEK_OF_DVR, disabled=True), True),
        (deleted("cam", 100), False),
        (merged(renamed, stream("door", dvr=WEEK_OF_DVR)), False),
    ]:
        config = cam(fleet_with(merged(record, hold()), "dvr_cleanup"), "a")
        assert config.serve_archive
        assert refused(config, link(archive=True).token, Scope.ARCHIVE) is not opens


def test_the_addresses_of_a_range_link_name_the_range():
    made = link(start_time=NOW - timedelta(hours=1), end_time=NOW, lifetime=timedelta(days=1))
    query = f"from=2029-12-31T23:00:00Z&to=2030-01-01T00:00:00Z&token={made.token}"
    assert (made.play_url, made.expire_time.ToJsonString()) == (
        f"https://tv.test/play/cam?{query}",
        "2030-01-02T00:00:00Z",
    )


@pytest.mark.parametrize(
    ("asked", "says"),
    [
        ({"lifetime": {}}, "must last"),
        ({"lifetime": {"seconds": 2**60}}, "must last"),
        ({"start_time": NOW}, "both a start and an end"),
        ({"start_time": {}, "end_time": NOW, "archive": True}, "not both"),
        ({"start_time": NOW, "end_time": {}}, "reversed"),
        ({"start_time": {}, "end_time": {"seconds": 2**60}}, "between the years"),
        ({"start_time": {"nanos": -1}, "end_time": NOW}, "Nanos"),
    ],
)
def test_a_link_that_makes_no_sense_is_refused(asked, says):
    with pytest.raises(RefusalError, match=says):
        link(**asked)
