from headend.v1.events_pb2 import StreamRecord
from tests.renderer.records import WEEK_OF_DVR, cluster, layout, merged, stream, streamer
from tests.renderer.test_entries import cam, rendered


def former(fleet, holder):
    return [(each.name, [peer.url for peer in each.peers]) for each in cam(fleet, holder).former_archives]


def test_machines_that_serve_viewers_follow_where_the_recordings_of_a_former_name_are():
    renamed = StreamRecord(stream={"name": "old"}, delete_time={"seconds": 5}, renamed_to="cam").SerializeToString()
    settings = merged(cluster(), stream("cam", dvr=WEEK_OF_DVR), {"stream/old": renamed}, streamer("a"), streamer("x"))
    layouts = layout("cam", a="ingest", e="edge") | layout("old", x="dvr_cleanup")
    fleet = rendered(settings, layouts)
    assert former(fleet, "a") == former(fleet, "e") == [("old", ["rtsp://x.test"])]

    moved = streamer("x", private_url="rtsp://moved.test")
    rendered(moved, {}, fleet)
    assert former(fleet, "e") == [("old", ["rtsp://moved.test"])]
    assert fleet.config("e").version == rendered(settings | moved, layouts).config("e").version

    rendered({}, {"stream/old": None}, fleet)
    assert former(fleet, "a") == former(fleet, "e") == []
