"""Where a stream is watched, where it is pushed, and where its archive lies."""

from collections.abc import Container, Iterator, Mapping

from headend.model.stream import PUBLISH_SOURCE
from headend.model.unreadable import NOT_ASSIGNED, machine_obstacles, stream_obstacles
from headend.renderer.entries import RenderContext, archive_peers, publish_key
from headend.renderer.inputs import UNKNOWN_MACHINE, Layout, Machine
from headend.renderer.keys import Purpose, derive_key
from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_DVR_PARTS, ROLE_DVR_RECORD, ROLE_INGEST, UnreadableArchive
from headend.v1.renderer_pb2 import LocateArchiveResponse, LocateStreamResponse
from headend.v1.stream_pb2 import Stream
from headend.wire.streams import stream_from_proto
from headend.wire.unreadable import unreadable_to_proto


def is_pushed(stream: Stream) -> bool:
    return PUBLISH_SOURCE in stream.sources


def locate_viewer(stream: Stream, layout: Layout, context: RenderContext, turn: int) -> LocateStreamResponse | None:
    """Returns where to watch: an edge, chosen round robin by `turn`, else the ingest.

    None if none is online and has applied the stream. Edges have nothing to pull from an ingest that has not.
    """
    edges = [edge for edge, machine in _online(layout.edges, context) if _can_serve(machine, stream.name)]
    ingests = _online((layout.ingest, *_ingests(layout)), context)
    applied = [name for name, machine in ingests if _has_applied(machine, stream.name)]
    if edges and (applied or not ingests):
        streamer = edges[turn % len(edges)]
    elif applied:
        streamer = applied[0]
    else:
        return None
    location = _location(stream.name, streamer, context, "read")
    if hls := context.machines[streamer].public.hls:
        location.hls_url = f"{hls}/{stream.name}/index.m3u8"
    return location


def online_ingest(layout: Layout, context: RenderContext) -> str:
    """Returns the name of an ingest that is online, or "" if there is none."""
    return next((name for name, _ in _online(tuple(_ingests(layout)), context)), "")


def locate_encoder(stream: Stream, layout: Layout, context: RenderContext) -> LocateStreamResponse | None:
    """Returns where to push. That is never a machine that is handing over, which would soon drop the encoder."""
    ingests = _online(tuple(name for name in _ingests(layout) if name not in layout.leaving), context)
    if not ingests:
        return None
    # The stream's own path is then ffmpeg's to publish.
    converted = stream.HasField("transcode") or stream.name in ingests[0][1].converting
    path = f"{stream.name}/_in" if converted else stream.name
    location = _location(path, ingests[0][0], context, "publish")
    location.publish_key = publish_key(stream, context.secret)
    return location


def locate_archive(stream: Stream, layout: Layout, context: RenderContext) -> LocateArchiveResponse:
    """Returns the machines that serve the archive, most complete first, and those that are not online."""
    roles = {streamer: role for streamer, role, _ in layout.holders}
    best_first = [ROLE_DVR_RECORD, ROLE_INGEST, ROLE_DVR_BACKUP, ROLE_DVR_PARTS]
    if stream.namespace in context.dvr_namespaces:  # the ingest holds only what it wrote earlier
        best_first[1:3] = ROLE_DVR_BACKUP, ROLE_INGEST
    serving = archive_peers(stream, layout, context)
    peers, machines = serving.values(), context.machines.items() if stream.HasField("dvr") else ()
    absent = (name for name, machine in machines if not machine.online and stream.name in machine.archives)
    return LocateArchiveResponse(
        peers=sorted(peers, key=lambda peer: (best_first.index(roles[peer.streamer]), peer.streamer in layout.leaving)),
        archive_key=derive_key(context.secret, Purpose.ARCHIVE, stream.name),
        absent_streamers=sorted(name for name in absent if name not in serving),
    )


def unreadable_archives(
    name: str, stream: Stream | None, machines: Mapping[str, Machine], serving: Container[str], *, held: bool
) -> Iterator[UnreadableArchive]:
    """Yields the machines that hold part of the archive and are not `serving` it, each with the causes."""
    settings = stream and stream_from_proto(stream)
    records = held or bool(
        settings and settings.dvr
    )  # or else a disk's unnamed streams are no reason to expect footage
    for streamer in sorted(each for each, machine in machines.items() if machine.may_hold(name)):
        machine = machines[streamer]
        disks = [disk for disk in machine.lost_disks if name in disk.streams or (records and disk.may_hold(name))]
        if streamer not in serving and (disks or name in machine.archives):
            obstacles = [] if held else [*stream_obstacles(name, settings, machine.streamer)]
            obstacles += machine_obstacles(machine.streamer, machine.status)
            obstacles += (disk.obstacle(name) for disk in disks)
            yield unreadable_to_proto(streamer, obstacles or [NOT_ASSIGNED])


def _ingests(layout: Layout) -> list[str]:
    return [streamer for streamer, role, _ in layout.holders if role == ROLE_INGEST]


def _can_serve(edge: Machine, name: str) -> bool:
    return any(edge.public) and name not in edge.failing and _has_applied(edge, name)


def _has_applied(machine: Machine, name: str) -> bool:
    return machine.applied is None or name in machine.applied


def _online(streamers: tuple[str, ...], context: RenderContext) -> list[tuple[str, Machine]]:
    machines = ((streamer, context.machines.get(streamer, UNKNOWN_MACHINE)) for streamer in streamers)
    return [(streamer, machine) for streamer, machine in machines if machine.online]


def _location(name: str, streamer: str, context: RenderContext, action: str) -> LocateStreamResponse:
    rtsp, _, rtmp, srt = context.machines[streamer].public
    return LocateStreamResponse(
        streamer=streamer,
        rtsp_url=rtsp and f"{rtsp}/{name}",
        rtmp_url=rtmp and f"{rtmp}/{name}",
        srt_url=srt and f"{srt}?streamid={action}:{name}",
    )
