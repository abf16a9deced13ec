"""Records as inventory writes them."""

from headend.eventlog.log import Record
from headend.events.commits import checkpoint_record
from headend.events.topics import FORMAT
from headend.v1.events_pb2 import Checkpoint, StreamerRecord, StreamRecord

NOW = 1_800_000_000


def stream(name, **settings):
    record = StreamRecord(stream={"name": name, "sources": ["rtsp://user:hunter2@camera/main"], **settings})
    return Record(f"stream/{name}", record.SerializeToString())


def deleted(name):
    return Record(
        f"stream/{name}", StreamRecord(stream={"name": name}, delete_time={"seconds": NOW}).SerializeToString()
    )


def streamer(name, connection="ONLINE", *, heard=NOW, archives=(), live=None, entries=None, load=None, **settings):
    """`live` maps the streams that it ingests to their measured bitrates."""
    status = {
        "connection": f"CONNECTION_{connection}",
        "report_time": {"seconds": int(heard)},
        "hardware": {"archive_disks": 1},
        "archives": {"names": archives},
        "load": load,
    }
    status["hardware"]["knows_standby"] = settings.pop("knows_standby", False)
    if entries is not None:
        status["streams"] = {"entries": entries}
    if live is not None:
        entry = {"role": "ROLE_INGEST", "state": "STREAM_STATE_LIVE"}
        status["streams"] = {"entries": [{"name": cam, "bitrate_kbps": kbps, **entry} for cam, kbps in live.items()]}
    record = StreamerRecord(streamer={"name": name, "status": status, **settings})
    return Record(f"streamer/{name}", record.SerializeToString())


def checkpoint(revision, cluster_id="one", headers=None):
    return checkpoint_record(Checkpoint(format=FORMAT, cluster_id=cluster_id, revision=revision), headers)
