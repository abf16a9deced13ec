"""A sample is all that one release stored for a small cluster, and what that cluster answered."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from headend.v1.inventory_pb2 import GetClusterRequest, ListStreamersRequest, ListStreamsRequest
from headend.v1.placement_pb2 import ListHistoryRequest
from headend.v1.renderer_pb2 import GetConfigRequest

SAMPLES = Path(__file__).with_name("samples")
SOURCE = "rtsp://127.0.0.1:9/cam"


def unpack(sample, folder):
    shutil.copytree(sample, folder, dirs_exist_ok=True)
    shutil.unpack_archive(folder / "data/store.tar", folder / "data", filter="data")
    for dump in folder.glob("data/*.sql"):
        with closing(sqlite3.connect(dump.with_suffix(""))) as sql:
            sql.executescript(dump.read_text())


async def answers_of(server):
    """Those that time does not change."""
    cluster = await server.inventory.GetCluster(GetClusterRequest())
    streamers = await server.inventory.ListStreamers(ListStreamersRequest())
    for streamer in streamers.streamers:
        streamer.ClearField("status")
    planned = {"min_revision": cluster.revision}
    lists = {
        "streams": (await server.inventory.ListStreams(ListStreamsRequest())).streams,
        "streamers": streamers.streamers,
        "history": (await server.placement.ListHistory(ListHistoryRequest(stream="gate/cam", **planned))).changes,
        "config": (await server.renderer.GetConfig(GetConfigRequest(streamer="a", **planned))).streams,
    }
    return {"cluster_id": cluster.cluster_id} | {name: list(map(MessageToDict, rows)) for name, rows in lists.items()}
