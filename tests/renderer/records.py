"""The records of the two topics, as inventory and placement write them. Each function gives {key: value}."""

from headend.v1.events_pb2 import Checkpoint, ClusterRecord, StreamerRecord, StreamRecord
from headend.v1.layout_pb2 import Role, StreamLayout

DAY = 86_400
SOURCE = "rtsp://admin:s3cret@camera.test/main"
WEEK_OF_DVR = {"retention": {"seconds": 7 * DAY}}


def stream(name, *, stopped=None, sources=(SOURCE,), **settings):
    record = StreamRecord(stream={"name": name, "sources": sources, **settings})
    if stopped:
        record.recording_stop_time.seconds = stopped
    return {f"stream/{name}": record.SerializeToString()}


def deleted(name, at):
    return {f"stream/{name}": StreamRecord(stream={"name": name}, delete_time={"seconds": at}).SerializeToString()}


def cluster(secret=b"the secret", restored=None):
    return {
        "cluster": ClusterRecord(secret=secret, restore_time=restored and {"seconds": restored}).SerializeToString()
    }


def endpoints(host):
    ports = {
        "rtsp_url": "rtsp:1",
        "hls_url": "http:2",
        "rtmp_url": "rtmp:3",
        "srt_url": "srt:4",
        "archive_url": "http:5",
    }
    return {field: value.replace(":", f"://{host}:") for field, value in ports.items()}


def streamer(name, *, archives=(), cpu=0, reported="", told=None, **settings):
    status = {"archives": {"names": archives}, "load": {"cpu_percent": cpu}, "endpoints": {"rtsp_url": reported}}
    status |= {"connection": "CONNECTION_ONLINE", **(told or {})}
    settings = {"name": name, "private_url": f"rtsp://{name}.test", "approved": True, "status": status} | settings
    return {f"streamer/{name}": StreamerRecord(streamer=settings).SerializeToString()}


def layout(name, *, at=1, handovers=(), **roles):
    assignments = [
        {"stream": name, "streamer": holder, "role": Role.Value(f"ROLE_{role.upper()}"), "assign_time": {"seconds": at}}
        for holder, role in sorted(roles.items())
    ]
    message = StreamLayout(stream=name, assignments=assignments, handovers=handovers)
    return {f"stream/{name}": message.SerializeToString()}


def handover(role, old, new, turning=False):
    return {"role": f"ROLE_{role.upper()}", "from_streamer": old, "to_streamer": new, "turning": turning}


def merged(*records):
    return {key: value for record in records for key, value in record.items()}


def checkpoint(revision, cluster_id="one"):
    return Checkpoint(format=1, cluster_id=cluster_id, revision=revision, write_id=f"w{revision}")
