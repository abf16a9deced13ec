from google.protobuf.timestamp_pb2 import Timestamp

from headend.eventlog.limits import check_sizes
from headend.eventlog.log import Record
from headend.model import bounds
from headend.model.cluster import Cluster
from headend.model.stream import Dvr, Stream
from headend.model.streamer import Kind, Status, Streamer
from headend.placement.planner import plan_cluster
from headend.placement.scheduler.layouts import changed


def names(start, count):
    return [f"{start}{n}".ljust(bounds.MAX_NAME_LENGTH, "x") for n in range(count)]


def test_the_largest_layout_that_a_stream_can_get_fits_in_one_record():
    [name], holders = names("s", 1), names("m", 2 * bounds.MAX_REMNANTS)
    edges = [Streamer(edge, Kind.EDGE) for edge in names("e", bounds.MAX_EDGES)]
    cluster = Cluster(
        streamers=[*edges, *(Streamer(holder, private_url="rtsp://m") for holder in holders)],
        streams=[Stream(name, sources=("rtsp://h",), dvr=Dvr(backups=bounds.MAX_BACKUPS))],
        statuses=dict.fromkeys(holders, Status(archive_disks=1, archives=frozenset([name]))),
    )
    layout = changed(name, None, plan_cluster(cluster).changes, Timestamp(seconds=2**32, nanos=999_999_999))
    assert len(layout.assignments) == 1 + bounds.MAX_BACKUPS + bounds.MAX_EDGES + bounds.MAX_REMNANTS
    check_sizes([Record(f"stream/{name}", layout.SerializeToString())])
